"""The online loop: one run to one record. Labels are seen here, after the method has answered."""

import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta.data.datasets import load_split
from tta.data.images import LabelledImages, to_input
from tta.data.streams import Batch, Stream
from tta.errors import InputError
from tta.files import atomic_write, exclusive, short_hash
from tta.losses import energy, entropy
from tta.methods.adapter import Adapter
from tta.methods.base import Need
from tta.methods.registry import Choice, choose
from tta.methods.source import Source
from tta.models.checkpoints import SourceModel
from tta.models.hardware import choose_device, choose_precision, synchronise
from tta.runs.fingerprint import fingerprint
from tta.runs.provenance import environment
from tta.runs.record import Provenance, Record
from tta.runs.run import Run
from tta.runs.workspace import Workspace

_CLEAN_IMAGES = 2000  # of the training set, for the methods that ask
_DECIMALS = {"samples": 0, "correct": 0, "energy": 2, "entropy": 3, "top_share": 2, "seconds": 4}


class Step(NamedTuple):
    logits: Tensor
    labels: np.ndarray
    seconds: float
    log: dict[str, float]


def execute(run: Run, workspace: Workspace) -> Record:
    if run.method.function and fingerprint(run.method.function) != run.method.fingerprint:
        raise InputError(
            f"The loss {run.method.name!r}, or a value that it uses, has changed since its runs "
            "were made. Bind the values with functools.partial, and keep no state in it. Workers "
            "read its module from the file, so save and reload that."
        )
    device = choose_device(workspace.device)
    source, test_set = workspace.load_model(run.model), run.shift.load(workspace.data)
    precision = choose_precision(workspace.precision, device, source.model)
    provenance = Provenance(
        weights=source.weights, clean_error=source.clean_error, **environment(device, precision)
    )
    choice = choose(run.method.function or run.method.name, run.method.protocol, run.method.options)
    clean = _clean_images(run, choice, source, workspace)
    adapter = Adapter(
        source.model.to(device), choice, run.seed, precision, source.mean, source.std, clean
    )

    reusable = choice.method is Source and run.stream.images == len(test_set)
    if reusable and isinstance(test_set, LabelledImages):
        what = repr((run.shift, run.stream.batch_size, run.method.revision, provenance))
        cache = workspace.source_logits / f"{short_hash(what)}.npz"
        in_order = online(adapter, source, device, _in_stored_order(test_set, run.stream))
        steps = _reordered(*_logits_once(cache, in_order), test_set, run)
    else:
        steps = online(adapter, source, device, run.stream.batches(test_set, run.seed))
    columns, diverged = score(steps)
    return Record(run=run, diverged=diverged, provenance=provenance, batches=columns)


def online(
    adapter: Adapter, source: SourceModel, device: torch.device, batches: Iterable[Batch]
) -> Iterator[Step]:
    for pixels, labels in batches:
        images = to_input(pixels, source.mean, source.std, device)
        start = time.perf_counter()
        logits = adapter(images)
        synchronise(device)
        yield Step(logits.cpu(), labels, time.perf_counter() - start, adapter.log)


def score(steps: Iterable[Step]) -> tuple[dict[str, list[int | float | None]], bool]:
    """The rounded figures of each batch, and whether the stream ended early by diverging."""
    rows, diverged = [], False
    for logits, labels, seconds, log in steps:
        if diverged := not logits.isfinite().all():
            break
        predicted = logits.argmax(1).numpy()
        figures = {
            "samples": len(labels),
            "correct": int((predicted == labels).sum()),
            "energy": energy(logits).mean().item(),
            "entropy": entropy(logits).mean().item(),
            "top_share": float(np.bincount(predicted).max() / len(labels)),
            "seconds": seconds,
        }
        rows.append({name: round(x, _DECIMALS.get(name, 3)) for name, x in (figures | log).items()})
    names = dict.fromkeys([*_DECIMALS, *(name for row in rows for name in row)])
    return {name: [row.get(name) for row in rows] for name in names}, diverged


def _clean_images(
    run: Run, choice: Choice, source: SourceModel, workspace: Workspace
) -> Tensor | None:
    options = choice.method.Options(**run.method.options)
    if Need.CLEAN_IMAGES not in choice.method.needs(options):
        return None
    images = load_split(run.shift.dataset, "train", workspace.data).images[:_CLEAN_IMAGES]
    return to_input(images, source.mean, source.std)


# The unadapted model's logits do not depend on the order, so every seed reads the same ones.


def _in_stored_order(test_set: LabelledImages, stream: Stream) -> Iterator[Batch]:
    for start in range(0, len(test_set), stream.batch_size):
        indices = np.arange(start, min(start + stream.batch_size, len(test_set)))
        yield test_set.read(indices), test_set.labels[indices]


def _logits_once(cache: Path, steps: Iterator[Step]) -> tuple[Tensor, float]:
    with exclusive(cache):
        try:
            with cache.open("rb") as file, np.load(file) as stored:
                return torch.from_numpy(stored["logits"]), float(stored["seconds"])
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # absent or damaged
            done = list(steps)
        logits = torch.cat([step.logits for step in done])
        seconds = sum(step.seconds for step in done)
        with atomic_write(cache) as out:
            np.savez(out, logits=logits.numpy(), seconds=seconds)
    return logits, seconds


def _reordered(
    logits: Tensor, seconds: float, test_set: LabelledImages, run: Run
) -> Iterator[Step]:
    for indices in run.stream.indices(len(test_set), run.seed):
        yield Step(
            logits[indices], test_set.labels[indices], seconds * len(indices) / len(test_set), {}
        )
