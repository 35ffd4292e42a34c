"""One run to one record: load, adapt, score. Labels are seen only after the method has answered."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from tta.adapter.adapter import Adapter
from tta.data.clean import clean_set
from tta.data.images import LabelledImages, to_input
from tta.data.streams import Batch, in_stored_order
from tta.files import short_hash
from tta.hardware import choose_device, choose_precision, exact_arithmetic
from tta.methods.source import Source
from tta.models.checkpoints import SourceModel
from tta.runs.behaviour import behaviour_of
from tta.runs.online import Step, online
from tta.runs.probing import Prober
from tta.runs.progress import Progress
from tta.runs.provenance import environment
from tta.runs.record import Provenance, Record
from tta.runs.run import Run
from tta.runs.scoring import Tally, image_scores, score
from tta.runs.segmentation import PixelScores
from tta.runs.source_logits import reordered
from tta.runs.workspace import Workspace

_CLEAN_IMAGES = 2000  # EATA's count
_WITHOUT_BRANCHES = ("source", "bn", "tent", "shot", "conjugate_pl", "aea")


@exact_arithmetic()
def execute(run: Run, workspace: Workspace, deadline: float = math.inf) -> Record:
    """It continues from any saved progress, and raises `Paused` once `deadline` has passed."""
    # Load.
    device, source = device_of(run, workspace), workspace.load_model(run.model)
    precision = choose_precision(workspace.precision, device, source.model)
    # In bfloat16 only score matching still needs float32, and TF32 hardly turns its gradient.
    if tf32 := precision == "bfloat16":
        torch.backends.cudnn.allow_tf32 = True
    cudnn = f"deterministic, {'with' if tf32 else 'without'} TF32"
    provenance = Provenance(
        weights=source.weights,
        clean_error=source.clean_error,
        cudnn=cudnn if device.type == "cuda" else None,
        **environment(device, precision),
    )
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
    )
    adapter._checks_images = False
    adapter._may_replay = _can_be_replayed(run)
    facts, behaviour = run.shift.facts, behaviour_of(run)
    prober, tally = Prober(run, adapter, source, workspace.data_for(run.shift)), Tally()
    pixels = PixelScores(facts.classes) if facts.dense else None
    progress = Progress(workspace.progress(run.key), adapter, behaviour, tally, prober, pixels)

    # Adapt. The steps are taken one by one, as the scoring asks for them.
    if _same_for_every_seed(run, workspace):
        steps = prober.between(_of_source(run, workspace, adapter, source, provenance))
    else:
        done = progress.resume()
        steps = steps_of(adapter, source, device, _batches(run, workspace, done))
        if present := run.classes:  # logit k is then for the kth of them
            steps = (step._replace(labels=np.searchsorted(present, step.labels)) for step in steps)
        if run.watched:
            steps = (step._replace(log=step.log | {"warned": len(concerns)}) for step in steps)
        steps = prober.between(steps, done)
        if not run.timed_on:  # its time or memory is that of an unbroken run
            steps = progress.between(steps, deadline)

    # Score.
    columns, diverged = score(steps, pixels or image_scores, run.batches_per_part, tally)
    return Record(
        run=run,
        diverged=diverged,
        provenance=provenance,
        batches=columns,
        probed=prober.probed or None,
        probed_without=prober.without or None,
        pictures=_pictures(run, workspace, pixels) if pixels and not diverged else None,
        behaviour=behaviour,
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


def steps_of(
    adapter: Adapter, source: SourceModel, device: torch.device, batches: Iterable[Batch]
) -> Iterator[Step]:
    ready = ((to_input(x, source.mean, source.std, device), labels) for x, labels in batches)
    return (steps["only"] for steps in online({"only": adapter}, ready))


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


def _same_for_every_seed(run: Run, workspace: Workspace) -> bool:
    """Whether it is the unadapted model on one whole test set, which is in memory."""
    if run.method.choice.method is not Source or run.sequence or run.timed_on or run.classes:
        return False
    test_set = run.shift.load(workspace.data_for(run.shift))
    whole = isinstance(test_set, LabelledImages) and run.stream.images == len(test_set)
    return whole and not run.shift.facts.dense


def _of_source(
    run: Run, workspace: Workspace, adapter: Adapter, source: SourceModel, provenance: Provenance
) -> Iterator[Step]:
    what = repr(
        (run.model.source, run.shift, run.stream.batch_size, run.method.revision, provenance)
    )
    cache = workspace.source_logits / f"{short_hash(what)}.npz"
    test_set = run.shift.load(workspace.data_for(run.shift))
    batches = in_stored_order(test_set, len(test_set), run.stream.batch_size)
    steps = steps_of(adapter, source, device_of(run, workspace), batches)
    return reordered(cache, steps, test_set.labels, run)


def _pictures(run: Run, workspace: Workspace, pixels: PixelScores) -> dict[str, str] | None:
    if run.sequence:
        return None
    test_set = run.shift.load(workspace.data_for(run.shift))
    last = run.stream.indices(test_set.labels, run.seed)[-1]
    return pixels.pictures(test_set.read(last)[-1], test_set.labels[last[-1]])
