"""One run to one record: load, adapt, score. Labels are seen only after the method has answered."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tta.adapter.adapter import Adapter
from tta.data.clean import clean_set
from tta.data.images import to_input
from tta.data.streams import Batch
from tta.hardware import choose_device, choose_precision, exact_arithmetic
from tta.models.checkpoints import SourceModel
from tta.runs.behaviour import behaviour_of
from tta.runs.probes import Prober
from tta.runs.progress import Progress
from tta.runs.record import Provenance, Record, environment
from tta.runs.run import Run
from tta.runs.scoring import PixelScores, Scores, take_step
from tta.runs.workspace import Workspace

_CLEAN_IMAGES = 2000  # EATA's count
_WITHOUT_BRANCHES = ("source", "bn", "tent", "shot", "conjugate_pl", "aea")


def execute(run: Run, workspace: Workspace, deadline: float = math.inf) -> Record:
    """It continues from any saved progress, and raises `Paused` once `deadline` has passed."""
    device, source = device_of(run, workspace), workspace.load_model(run.model)
    precision = choose_precision(workspace.precision, device, source.model)
    concerns: list[str] = []
    adapter = Adapter(
        source.model.to(device),
        run.method.choice,
        run.seed,
        precision,
        source.mean,
        source.std,
        _clean_images(run, source, workspace),
        _classes(run, workspace),
        on_concern=concerns.append if run.watched else None,
        checks_images=False,  # they are made from bytes here, and a check would make a GPU wait
        may_replay=_can_be_replayed(run),
    )
    pixels = PixelScores(run.shift.facts.classes) if run.shift.facts.dense else None
    scores, diverged = Scores(run.batches_per_part, pixels), False
    prober = Prober(run, adapter, source, workspace.data_for(run.shift))

    # In bfloat16 only score matching still needs float32, and TF32 hardly turns its gradient.
    with exact_arithmetic(tf32_convolutions=precision == "bfloat16"):
        progress = Progress(workspace.progress(run.key), adapter, behaviour_of(run), scores, prober)
        done = progress.resume()
        prober.measure(done)
        for images, labels in _batches(run, workspace, skip=done):
            step = take_step(adapter, to_input(images, source.mean, source.std, device))
            if diverged := step.diverged:
                break
            if run.watched:
                step.log["warned"] = len(concerns)
            # With `classes`, logit k is for the kth of them.
            scores.add(step, np.searchsorted(run.classes, labels) if run.classes else labels)
            if not run.timed_on:  # its time or memory is that of an unbroken run
                progress.save_if_due(deadline)
            prober.measure(len(scores.rows))

    cudnn = f"deterministic, {'with' if precision == 'bfloat16' else 'without'} TF32"
    where = environment(device, precision)
    where["cudnn"] = cudnn if device.type == "cuda" else None
    return Record(
        run=run,
        diverged=diverged,
        provenance=Provenance(weights=source.weights, clean_error=source.clean_error, **where),
        batches=scores.columns,
        probed=prober.probed or None,
        probed_without=prober.without or None,
        pictures=_pictures(run, workspace, pixels) if pixels and not diverged else None,
        behaviour=progress.behaviour,
    )


def _can_be_replayed(run: Run) -> bool:
    """Whether every step launches the same kernels, and needs nothing from the CPU."""
    options, facts = run.method.options, run.shift.facts
    obstacles = (
        run.model.snapshot or run.method.snapshot,  # a user's code may do anything
        run.timed_on,  # methods whose times are compared all go the same way
        run.classes or facts.find_imagenet_classes or facts.dense,
        options.get("optimizer") in ("adam", "adamw"),  # they count their steps on the CPU
        options.get("restore_probability") or options.get("energy_target") == "source",
        options.get("step_along"),
    )
    return run.method.name in _WITHOUT_BRANCHES and not any(obstacles)


def device_of(run: Run, workspace: Workspace) -> torch.device:
    device = choose_device(workspace.device)
    return choose_device(run.timed_on) if run.timed_on and run.timed_on != device.type else device


def _classes(run: Run, workspace: Workspace) -> list[int] | None:
    facts = run.shift.facts
    if not facts.find_imagenet_classes:
        return run.classes
    outputs = facts.find_imagenet_classes(facts, workspace.data)
    return [outputs[label] for label in run.classes] if run.classes else outputs


def _clean_images(run: Run, source: SourceModel, workspace: Workspace) -> Tensor | None:
    if not run.needs_clean_images:
        return None
    clean = clean_set(run.shift.dataset, workspace.data, run.shift.facts)
    return to_input(clean.read(np.arange(len(clean))[:_CLEAN_IMAGES]), source.mean, source.std)


def _batches(run: Run, workspace: Workspace, skip: int = 0) -> Iterator[Batch]:
    if run.mixed:
        test_sets = [shift.load(workspace.data_for(shift)) for shift in run.shifts]
        yield from run.stream.mixed_batches(test_sets, run.seed, skip)
        return
    passes, skip = divmod(skip, math.ceil(run.stream.images / run.stream.batch_size))
    for shift in run.shifts[passes:]:
        yield from run.stream.batches(shift.load(workspace.data_for(shift)), run.seed, skip)
        skip = 0


def _pictures(run: Run, workspace: Workspace, pixels: PixelScores) -> dict[str, str] | None:
    if run.sequence:
        return None
    test_set = run.shift.load(workspace.data_for(run.shift))
    last = run.stream.indices(test_set.labels, run.seed)[-1]
    return pixels.pictures(test_set.read(last)[-1], test_set.labels[last[-1]])
