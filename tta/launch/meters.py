"""Measuring time and memory so that the ratios can be trusted on a busy machine."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from tta.hardware import synchronise

Name = TypeVar("Name")


def interleaved_seconds(
    contenders: Mapping[Name, Callable[[Tensor], object]], batches: Iterable[Tensor]
) -> dict[Name, list[float]]:
    """Each contender's time on each batch but the first, which warms it up.

    All take a batch before any takes the next, in alternating order, so drift hits them alike.
    """
    seconds: dict[Name, list[float]] = {name: [] for name in contenders}
    for index, batch in enumerate(batches):
        for name in reversed(seconds) if index % 2 else seconds:
            start = time.perf_counter()
            contenders[name](batch)
            synchronise(batch.device)
            seconds[name].append(round(time.perf_counter() - start, 5))
    return {name: times[1:] for name, times in seconds.items()}


def peak_bytes(work: Callable[[], object], device: torch.device) -> int:
    """The most memory that PyTorch held at once during `work`, beyond what it held before."""
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it complains that there is no GPU
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = profiler.profiler.kineto_results.events()
    changes = sorted((e for e in events if e.name() == "[memory]"), key=lambda e: e.start_ns())
    return max(itertools.accumulate((e.nbytes() for e in changes), initial=0))
