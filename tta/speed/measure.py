"""What `tta benchmark` measures. Each part is timed in one run, and stored with its machine."""

import copy
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tta.adapter.adapter import Adapter, adapt
from tta.adapter.batches import check_batch
from tta.adapter.registry import METHODS, choose
from tta.adapter.undo import Undo
from tta.data.images import to_input
from tta.errors import AdaptationWarning, InputError, require_known
from tta.files import atomic_write
from tta.hardware import choose_device, choose_precision, has_bfloat16
from tta.launch.compute import compute, prepare
from tta.launch.lab import Lab
from tta.launch.local import Local
from tta.launch.meters import interleaved_seconds, peak_bytes
from tta.layers import anatomy
from tta.runs.provenance import environment
from tta.runs.run import Run
from tta.runs.store import checkpoint_in
from tta.speed.networks import resnet_of_torchvision_blocks
from tta.speed.plain_loop import plain_adapter
from tta.speed.score_matching import time_score_matching
from tta.workers import keep_freed_memory, torch_threads

FORMAT = 1
Timings = list[dict[str, Any]]


def read_speeds(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version, parts = int(content["format"]), dict(content["parts"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} holds no benchmark. `tta benchmark` writes one where there is no file."
        ) from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade energy-tta to read it.")
    return parts


def measure(lab: Lab, parts: Sequence[str], rounds: int, output: Path) -> None:
    """Measure the named parts and store each in `output`, which keeps its other parts."""
    for name in parts:
        require_known("part", name, PARTS)
    stored = read_speeds(output) if output.exists() else {}
    keep_freed_memory()  # for the whole process, so the plain loop gains from it too
    workload = Workload(lab, rounds)
    for name in parts:
        print(f"timing: {name}", file=sys.stderr)
        # A step gets one thread, as in a worker. The sweep gets the whole machine.
        threads = torch.get_num_threads() if name == "sweep" else 1
        # Some networks here have random weights, so a warning of harm would mean nothing.
        with torch_threads(threads), warnings.catch_warnings():
            warnings.simplefilter("ignore", AdaptationWarning)
            machine = environment(workload.device, "float32") | {"bfloat16": workload.bfloat16}
            stored[name] = {"machine": machine, "rows": PARTS[name](workload)}
        with atomic_write(output) as file:
            file.write(json.dumps({"format": FORMAT, "parts": stored}).encode() + b"\n")


def _as_in_a_run(model: nn.Module, method: str, precision: str, batch: Tensor) -> Adapter:
    choice = choose(method, "ttab", {})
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
        """One TENT or AEA step: the plain loop, and the adapter in each precision."""
        rows = self._steps_of(self.network, self.model, self.batches(1 + 10 * self.rounds))
        if self.lab.scale != "smoke":
            from torchvision.models import resnet50

            others = resnet_of_torchvision_blocks().to(self.device)
            name = "ResNet-26 of torchvision's blocks"
            rows += self._steps_of(name, others, self.batches(1 + 10 * self.rounds))
            noise = torch.randn(64, 3, 224, 224, device=self.device)  # the time is the same
            model = resnet50().to(self.device)
            rows += self._steps_of("ResNet-50", model, [noise] * (1 + self.rounds))
        return rows

    def _steps_of(self, network: str, model: nn.Module, batches: list[Tensor]) -> Timings:
        contenders: dict[tuple[str, str], Callable[[Tensor], Tensor]] = {}
        for method in ("tent", "aea"):
            contenders[method, "plain"] = plain_adapter(model, method)
            if self.bfloat16:
                contenders[method, "plain, with two lines"] = plain_adapter(model, method, True)
            for precision in self.precisions:
                contenders[method, precision] = adapt(model, method, "ttab", precision=precision)
                if self.device.type == "cuda":
                    replayed = _as_in_a_run(model, method, precision, batches[0])
                    contenders[method, f"{precision}, replayed"] = replayed
        auto = choose_precision("auto", self.device, model)
        return [
            {"network": network, "method": method, "path": path, "auto": path == auto, "seconds": s}
            for (method, path), s in interleaved_seconds(contenders, batches).items()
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

    def score_matching(self) -> Timings:
        """ReTTA with every sample kept, on a network of each norm."""
        return time_score_matching(self.device, self.rounds, toys=self.lab.scale == "smoke")

    def fused_norm(self) -> Timings:
        """TENT on one network, with the kernel for norm, shortcut and ReLU and without it."""
        hooked = copy.deepcopy(self.model)
        for layer in anatomy.batch_norms(hooked):
            layer.register_forward_hook(lambda *_: None)  # the kernel leaves a hooked layer alone
        adapters = {"fused": adapt(self.model, "tent"), "in_steps": adapt(hooked, "tent")}
        seconds = interleaved_seconds(adapters, self.batches(1 + 10 * self.rounds))
        return [{"network": self.network, **seconds}]

    def checks(self) -> Timings:
        """What guards a TENT step, timed alone, and the whole step, which includes that."""
        batches, adapter = self.batches(1 + 10 * self.rounds), adapt(self.model, "tent")
        adapter(batches[0])

        def guards(images: Tensor) -> None:
            assert adapter._method
            check_batch(images, "batch")
            images.clone()
            Undo(adapter._method)

        seconds = interleaved_seconds({"step": adapter, "checks": guards}, batches)
        return [{"network": self.network, **seconds}]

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
        paths = {"plain": (seconds + more_seconds, errors + more_errors), **ours}
        corruptions = [run.shift.corruption for run in self.runs]
        return [
            {
                "network": self.network,
                "path": path,
                "images": self.runs[0].stream.images,
                "seconds": round(seconds, 2),
                "errors": {c: round(e, 2) for c, e in zip(corruptions, errors, strict=True)},
            }
            for path, (seconds, errors) in paths.items()
        ]

    def _plain_sweep(self, runs: list[Run]) -> tuple[float, list[float]]:
        start, errors = time.perf_counter(), []
        for run in runs:
            step, wrong = plain_adapter(self.model, "aea"), 0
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


PARTS: dict[str, Callable[[Workload], Timings]] = {
    "steps": Workload.steps,
    "fused_norm": Workload.fused_norm,
    "methods": Workload.methods,
    "score_matching": Workload.score_matching,
    "sweep": Workload.sweep,
    "checks": Workload.checks,
}
