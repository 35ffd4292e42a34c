"""Choosing a device and a precision, naming them in records, and measuring work on them."""

import functools
import itertools
import os
import platform
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from tta.errors import InputError, note, require_known
from tta.kernels import does_most_of

PRECISIONS = ("float32", "bfloat16", "auto")


def choose_device(name: str) -> torch.device:
    """`auto` is the first NVIDIA GPU if there is one that works, else the CPU."""
    if name == "auto":
        name = _best_device()
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {name!r}: PyTorch sees {torch.cuda.device_count()} GPUs. "
            "Use `--device cpu`, or a CUDA build of torch on a machine with a GPU."
        )
    if device.type != "cpu" and (trouble := _trouble_with(name)):
        raise InputError(f"{trouble} Or use `--device cpu`.")
    return device


@functools.cache
def _best_device() -> str:
    if not torch.cuda.device_count():  # it counts a GPU whose driver is too old, as well
        return "cpu"
    if trouble := _trouble_with("cuda"):
        note(f"Warning: using the CPU. {trouble}")
    return "cpu" if trouble else "cuda"


@functools.cache
def _trouble_with(name: str) -> str:
    """Only a kernel shows whether this build of PyTorch fits the GPU and its driver."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 2, 2, device=name)
            torch.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        return (
            f"PyTorch {torch.__version__} cannot compute on {name} ({cause}). Install a build that "
            "fits the GPU and its driver; in a clone, by `make install TORCH_INDEX=URL`."
        )
    return ""


@contextmanager
def exact_arithmetic(tf32_convolutions: bool = False) -> Iterator[None]:
    """On a GPU: true float32 in place of TF32, and only cuDNN's deterministic algorithms."""
    backends: Any = torch.backends
    cudnn, on_gpu, on_cpu = backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul
    precisions = {owner: owner.fp32_precision for owner in (on_gpu, on_cpu, cudnn.conv, cudnn.rnn)}
    before = cudnn.deterministic, cudnn.benchmark, precisions[cudnn.conv] == "tf32"
    reduced = "medium" if precisions[on_cpu] == "bf16" else "high"
    try:
        # PyTorch has older switches and newer ones, and raises an error if they disagree.
        cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32 = True, False, False
        torch.set_float32_matmul_precision("highest")
        for owner in precisions:
            owner.fp32_precision = "ieee"
        if tf32_convolutions:
            cudnn.allow_tf32 = True
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32 = before
        torch.set_float32_matmul_precision(reduced if precisions[on_gpu] == "tf32" else "highest")
        for owner, precision in precisions.items():
            owner.fp32_precision = precision


def choose_precision(name: str, device: torch.device, model: nn.Module) -> str:
    """`auto` is bfloat16 for a model of pictures, on a CPU that has instructions for it.

    Other inputs may need more than bfloat16's three digits. A narrow network stays in float32 too,
    since Winograd's convolution needs that accuracy. On a GPU, `auto` is float32.
    """
    require_known("precision", name, PRECISIONS)
    if name != "auto":
        return name
    of_pictures = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
    gains = device.type == "cpu" and has_bfloat16(device) and not does_most_of(model)
    return "bfloat16" if gains and of_pictures else "float32"


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and "avx512_bf16" in _cpu_info("flags").split()  # AMX implies it


def autocast(device: torch.device, precision: str) -> torch.autocast:
    # Without the cache of cast weights, which would go stale after an optimiser step.
    return torch.autocast(device.type, torch.bfloat16, precision == "bfloat16", cache_enabled=False)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    model = _cpu_info("model name") or platform.processor() or platform.machine()
    if device.type == "mps":
        return f"{model} (MPS)"
    return f"{model} ({torch.backends.cpu.get_cpu_capability()})"


def timed(step: Callable[[Tensor], Tensor], images: Tensor) -> tuple[Tensor, float]:
    """The step's logits on the CPU, and its seconds. Fetching them waits for a GPU's work."""
    start = time.perf_counter()
    logits = step(images).cpu()
    return logits, time.perf_counter() - start


def _cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(
        rf"^{field}\s*: (.*)$", path.read_text() if path.exists() else "", re.MULTILINE
    )
    return found[1] if found else ""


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
