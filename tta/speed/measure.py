"""What `tta benchmark` measures. Each part is timed in one run, and stored with its machine."""

import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tta.adapter.adapter import Adapter, adapt
from tta.adapter.registry import METHODS, choose
from tta.data.images import to_input
from tta.errors import AdaptationWarning, note, require_known
from tta.files import atomic_write
from tta.hardware import choose_device, choose_precision, has_bfloat16, peak_bytes, timed
from tta.launch.compute import compute, prepare
from tta.launch.lab import Lab
from tta.launch.local import Local
from tta.report.speed import FORMAT, Timings, read_speeds
from tta.runs.record import environment
from tta.runs.run import Run
from tta.runs.store import checkpoint_in
from tta.speed.plain_loop import plain_adapter
from tta.workers import keep_freed_memory, torch_threads


def measure(lab: Lab, parts: Sequence[str], rounds: int, output: Path) -> None:
    """Measure the named parts and store each in `output`, which keeps its other parts."""
    for name in parts:
        require_known("part", name, PARTS)
    if output.exists():
        read_speeds(output)  # refuses another kind of file before the work starts
    workload = Workload(lab, rounds)
    for name in parts:
        # A step gets one thread, as in a worker. The sweep gets the whole machine.
        threads = torch.get_num_threads() if name == "sweep" else 1
        with measuring(name, workload.device, output, threads) as part:
            part["rows"] = PARTS[name](workload)


@contextmanager
def measuring(
    name: str, device: torch.device, output: Path, threads: int = 1
) -> Iterator[dict[str, Any]]:
    """A part for the block to fill, which is then stored."""
    note(f"timing: {name}")
    keep_freed_memory()  # for the whole process, so the plain loop gains from it too
    # Some networks here have random weights, so a warning of harm would mean nothing.
    with (
        torch_threads(threads),
        warnings.catch_warnings(action="ignore", category=AdaptationWarning),
    ):
        part = {"machine": environment(device, "float32") | {"bfloat16": has_bfloat16(device)}}
        yield part
    parts = (read_speeds(output) if output.exists() else {}) | {name: part}
    with atomic_write(output) as file:
        file.write(json.dumps({"format": FORMAT, "parts": parts}).encode() + b"\n")


def _as_in_a_run(model: nn.Module, precision: str, batch: Tensor) -> Adapter:
    choice = choose("tent", "ttab", {})
    adapter = Adapter(
        model, choice, 0, precision, None, None, None, checks_images=False, may_replay=True
    )
    for _ in range(3):  # the third records the graph
        adapter(batch)
    return adapter


class Workload:
    """The CIFAR-10-C model and streams of a scale: what filters keep depends on real images."""

    def __init__(self, lab: Lab, rounds: int) -> None:
        self.lab, self.rounds, self.workspace = lab, rounds, lab.workspace
        benchmark = lab.benchmark("cifar10_c")
        self.runs = benchmark.replace(seeds=benchmark.seeds[:1]).runs("aea")
        self.device = choose_device(lab.device)
        prepare(self.runs, self.workspace, Local())
        self.source = self.workspace.load_model(self.runs[0].model)
        self.model = self.source.model.to(self.device)
        self.network = self.runs[0].model.source.architecture
        self.bfloat16 = has_bfloat16(self.device)
        self.precisions = ["float32", "bfloat16"] if self.bfloat16 else ["float32"]

    def batches(self, count: int) -> list[Tensor]:
        run = self.runs[0]
        test_set = run.shift.load(self.workspace.data)
        indices = run.stream.indices(test_set.labels, run.seed)
        full = [batch for batch in indices if len(batch) == len(indices[0])]
        pixels = (test_set.read(full[k % len(full)]) for k in range(count))
        return [to_input(x, self.source.mean, self.source.std, self.device) for x in pixels]

    def steps(self) -> Timings:
        """One TENT step: each plain loop, and the adapter in each precision."""
        from torchvision.models import resnet18, resnet50

        small = self.batches(1 + 10 * self.rounds)
        rows = self._steps_of(f"{self.network}, 32 px", self.model, small)
        if self.lab.scale != "smoke":
            large = [torch.randn(64, 3, 224, 224, device=self.device)] * (1 + self.rounds)
            rows += self._steps_of("ResNet-18, 32 px", resnet18().to(self.device), small)
            rows += self._steps_of("ResNet-18, 224 px", resnet18().to(self.device), large)
            rows += self._steps_of("ResNet-50, 224 px", resnet50().to(self.device), large)
        return rows

    def _steps_of(self, network: str, model: nn.Module, batches: list[Tensor]) -> Timings:
        plain = partial(plain_adapter, model, "tent")
        paths = {"plain": plain(), "plain, channels-last": plain(channels_last=True)}
        if self.bfloat16:
            paths["plain, that and bfloat16"] = plain(channels_last=True, bfloat16=True)
        if self.lab.scale != "smoke":
            paths["plain, that and compiled"] = plain(True, self.bfloat16, compiled=True)
        for precision in self.precisions:
            paths[precision] = adapt(model, "tent", "ttab", precision=precision)
            if self.device.type == "cuda":
                paths[f"{precision}, replayed"] = _as_in_a_run(model, precision, batches[0])
        auto = choose_precision("auto", self.device, model)
        return [
            {"network": network, "method": "tent", "path": path, "auto": path == auto, "seconds": s}
            for path, s in interleaved_seconds(paths, batches).items()
        ]

    def methods(self) -> Timings:
        """Each method with its `standard` defaults, in float32: time per batch, and peak memory."""
        batches = self.batches(1 + self.rounds)
        seconds = interleaved_seconds({name: adapt(self.model, name) for name in METHODS}, batches)

        def from_new(name: str) -> None:
            adapter = adapt(self.model, name)
            for batch in batches[:2]:  # the second meets the optimiser's state
                adapter(batch)

        return [
            {
                "network": self.network,
                "method": name,
                "seconds": seconds[name],
                "bytes": peak_bytes(partial(from_new, name), self.device),
            }
            for name in METHODS
        ]

    def sweep(self) -> Timings:
        """AEA on every corruption: wall time and errors. The plain loop brackets the others."""
        for run in self.runs:
            run.shift.load(self.workspace.data)  # corrupted beforehand, as the released files are
        half = len(self.runs) // 2
        seconds, errors = self._plain_sweep(self.runs[:half])
        ours = {precision: self._our_sweep(precision, Local()) for precision in self.precisions}
        if self.device.type == "cuda":
            ours["float32, one process"] = self._our_sweep("float32", Local(jobs=1))
        more_seconds, more_errors = self._plain_sweep(self.runs[half:])
        paths = {"plain, channels-last": (seconds + more_seconds, errors + more_errors), **ours}
        return [
            {
                "network": self.network,
                "path": path,
                "images": self.runs[0].stream.images,
                "errors": {
                    r.shift.corruption: round(e, 2) for r, e in zip(self.runs, errors, strict=True)
                },
                "seconds": round(seconds, 2),
            }
            for path, (seconds, errors) in paths.items()
        ]

    def _plain_sweep(self, runs: list[Run]) -> tuple[float, list[float]]:
        start, errors = time.perf_counter(), []
        for run in runs:
            step, wrong = plain_adapter(self.model, "aea", channels_last=True), 0
            for pixels, labels in run.stream.batches(run.shift.load(self.workspace.data), run.seed):
                logits = step(to_input(pixels, self.source.mean, self.source.std, self.device))
                wrong += int((logits.argmax(1).cpu().numpy() != labels).sum())
            errors.append(100 * wrong / run.stream.images)
        return time.perf_counter() - start, errors

    def _our_sweep(self, precision: str, launcher: Local) -> tuple[float, list[float]]:
        with tempfile.TemporaryDirectory() as folder:
            workspace = replace(self.workspace, results=Path(folder), precision=precision)
            name = self.runs[0].model.name
            with atomic_write(checkpoint_in(workspace.results, name)) as file:
                file.write(self.workspace.checkpoint(name).read_bytes())
            start = time.perf_counter()
            compute(self.runs, workspace, launcher, fresh=False)
            seconds = time.perf_counter() - start
            return seconds, [r.error for run in self.runs if (r := workspace.store.find(run))]


PARTS = {"steps": Workload.steps, "methods": Workload.methods, "sweep": Workload.sweep}


def interleaved_seconds(
    contenders: Mapping[str, Callable[[Tensor], Tensor]], batches: Iterable[Tensor]
) -> dict[str, list[float]]:
    """Each contender's time on each batch but the first, which warms it up.

    All take a batch before any takes the next, in alternating order, so drift hits them alike.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for index, batch in enumerate(batches):
        for name in reversed(seconds) if index % 2 else seconds:
            seconds[name].append(round(timed(contenders[name], batch)[1], 5))
    return {name: times[1:] for name, times in seconds.items()}
