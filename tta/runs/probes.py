"""Probes: measurements of the adapting model, between batches, that leave it unchanged.

A probe passes the first images of the test set through the model twice, clean and corrupted. The
norm layers work as the method has them, so with batch statistics each side uses its own.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from tta.adapter.adapter import Adapter
from tta.data.corruptions import corrupt
from tta.data.folders import ImageFolder
from tta.data.images import to_input
from tta.data.shifts import Shift
from tta.data.streams import Stream
from tta.losses import energy, entropy
from tta.models.checkpoints import SourceModel
from tta.runs.run import Run

Columns = dict[str, list[int | float]]

PARTS = 16  # of a probe's images; leaving out each in turn shows how much their choice matters


def part_of_each(images: int) -> np.ndarray:
    """For each of a probe's images, the number of the stretch that it lies in."""
    return np.arange(images) * min(PARTS, images) // images


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor
    labels: Tensor

    @property
    def accuracy(self) -> float:
        return 100 * float((self.logits.argmax(1) == self.labels).double().mean())

    @property
    def class_means(self) -> Tensor:
        return torch.stack([self.features[self.labels == k].mean(0) for k in self.labels.unique()])


@dataclass
class CleanAndCorrupted:
    """The model's view of the same images, each side computed only if the probe asks for it."""

    look: Callable[[bool], Outputs]

    @cached_property
    def clean(self) -> Outputs:
        return self.look(False)

    @cached_property
    def corrupted(self) -> Outputs:
        return self.look(True)

    def first_for(self, probe: str) -> Outputs:
        """A side that this probe needs anyway."""
        return self.clean if probe == "clean_accuracy" else self.corrupted

    def without(self, part: int) -> "CleanAndCorrupted":
        """The same view, with one part of the images left out."""

        def look(corrupted: bool) -> Outputs:
            seen = self.corrupted if corrupted else self.clean
            kept = torch.from_numpy(part_of_each(len(seen.labels)) != part)
            return Outputs(seen.logits[kept], seen.features[kept], seen.labels[kept])

        return CleanAndCorrupted(look)

    def per_image(self, **columns: Tensor) -> Columns:
        """Columns that hold the clean images and then the corrupted ones."""
        labels = torch.cat([self.clean.labels, self.corrupted.labels])
        corrupted = (torch.arange(len(labels)) >= len(self.clean.labels)).int()
        every = {"corrupted": corrupted, "label": labels, **columns}
        return {name: [round(x, 2) for x in column.tolist()] for name, column in every.items()}


def accuracy(sides: CleanAndCorrupted) -> Columns:
    """On the corrupted images, in percent."""
    return {"accuracy": [round(sides.corrupted.accuracy, 2)]}


def clean_accuracy(sides: CleanAndCorrupted) -> Columns:
    """On the clean images, in percent. It falls as the model forgets."""
    return {"clean_accuracy": [round(sides.clean.accuracy, 2)]}


def alignment(sides: CleanAndCorrupted) -> Columns:
    """How far the corrupted images lie from the clean ones, in energy and in feature space."""
    from sklearn.metrics import silhouette_score

    clean, corrupted = sides.clean, sides.corrupted
    figures = {
        "clean_energy": energy(clean.logits).mean(),
        "energy": energy(corrupted.logits).mean(),
        "gap": (energy(corrupted.logits) - energy(clean.logits)).mean(),
        "entropy": entropy(corrupted.logits).mean(),
        "accuracy": corrupted.accuracy,
        "distance": (clean.class_means - corrupted.class_means).norm(dim=1).mean(),
        "silhouette": silhouette_score(corrupted.features, corrupted.labels),
    }
    return {name: [round(float(value), 4)] for name, value in figures.items()}


def energies(sides: CleanAndCorrupted) -> Columns:
    """Each image's energy."""
    return sides.per_image(energy=energy(torch.cat([sides.clean.logits, sides.corrupted.logits])))


def confidence(sides: CleanAndCorrupted) -> Columns:
    """Each corrupted image's energy and entropy, whether it is right, and its low logits' level.

    The level is ln mean exp of all but the five largest logits: the Z of ReTTA's Theorem 1.
    """
    logits, _, labels = sides.corrupted
    low = logits.sort(descending=True).values[:, 5:]
    columns = {
        "energy": energy(logits),
        "entropy": entropy(logits),
        "correct": (logits.argmax(1) == labels).int(),
        "low_logit": low.logsumexp(1) - math.log(low.shape[1]),
    }
    return {name: [round(x, 2) for x in column.tolist()] for name, column in columns.items()}


def cat(sides: CleanAndCorrupted) -> Columns:
    """The answer for a photograph that we may print, which takes the first image's place."""
    logits = torch.stack([sides.clean.logits[0], sides.corrupted.logits[0]])
    confidence, predicted = logits.softmax(1).max(1)
    return {
        "predicted": predicted.tolist(),
        "confidence": [round(x, 3) for x in confidence.tolist()],
    }


def two_logits(sides: CleanAndCorrupted) -> Columns:
    """The images of classes 0 and 1: their logits for those two classes, and their energy."""
    logits = torch.cat([sides.clean.logits, sides.corrupted.logits])
    rows = sides.per_image(logit_0=logits[:, 0], logit_1=logits[:, 1], energy=energy(logits))
    shown = np.array(rows["label"]) < 2
    return {name: np.array(column)[shown].tolist() for name, column in rows.items()}


def tsne(sides: CleanAndCorrupted) -> Columns:
    """Each image's place in one t-SNE of both sides' features."""
    from sklearn.manifold import TSNE

    features = torch.cat([sides.clean.features, sides.corrupted.features]).numpy()
    embedding = TSNE(perplexity=min(30, len(features) / 4), random_state=0)
    x, y = torch.from_numpy(embedding.fit_transform(features)).T
    return sides.per_image(x=x, y=y)


def without_each_part(name: str, sides: CleanAndCorrupted) -> Columns:
    """The figures of a probe that sums its images up, with each part of them left out in turn.

    The other probes keep a row for each image, from which a report can leave out its own.
    """
    if name not in _SUMMARIES or len(sides.first_for(name).labels) < _FEWEST_TO_SPLIT:
        return {}
    taken = [PROBES[name](sides.without(part)) for part in range(PARTS)]
    return {figure: [rows[figure][0] for rows in taken] for figure in taken[0]}


_SUMMARIES = ("accuracy", "clean_accuracy", "alignment")
_FEWEST_TO_SPLIT = 4 * PARTS
ONE_SIDED = ("accuracy", "confidence")  # these never ask for the clean images
PROBES = {
    probe.__name__: probe
    for probe in (accuracy, clean_accuracy, alignment, cat, confidence, energies, two_logits, tsne)
}


class Prober:
    """It does nothing for a run that has no probe."""

    def __init__(self, run: Run, adapter: Adapter, source: SourceModel, data: Path) -> None:
        self.run, self.adapter, self.source, self.data = run, adapter, source, data
        self.probed: Columns = defaultdict(list)
        self.without: dict[str, list[list[float]]] = defaultdict(list)

    def measure(self, batches: int) -> None:
        """Take the probe, if one is due after so many batches."""
        probe, sides = self.run.probe, CleanAndCorrupted(partial(self._look, batches))
        if not (probe and batches in probe.after):
            return
        if not sides.first_for(probe.name).logits.isfinite().all():
            return
        columns = PROBES[probe.name](sides)
        self.probed["batches"] += [batches] * len(next(iter(columns.values())))
        for name, column in columns.items():
            self.probed[name] += column
        for name, column in without_each_part(probe.name, sides).items():
            self.without[name].append(column)

    def _look(self, batches: int, corrupted: bool) -> Outputs:
        probe, stream, source = self.run.probe, self.run.stream, self.source
        assert probe
        shift = self.run.shifts[max(batches - 1, 0) // math.ceil(stream.images / stream.batch_size)]
        test_set = shift.load(self.data) if corrupted else shift.clean(self.data)
        if isinstance(test_set, ImageFolder):  # or a batch would hold one class
            test_set = test_set.mixed()
        shown = Stream(probe.images, probe.batch_size, "stored").batches(test_set, seed=0)
        if probe.name == "cat":
            shown = _with_the_cat_first(shown, shift if corrupted else None)
        parts = [
            (*self.adapter.observe(to_input(pixels, source.mean, source.std)), torch.tensor(labels))
            for pixels, labels in shown
        ]
        return Outputs(*map(torch.cat, zip(*parts, strict=True)))


def _with_the_cat_first(
    batches: Iterator[tuple[np.ndarray, np.ndarray]], shift: Shift | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    from skimage.data import chelsea

    pixels, labels = next(batches)
    height, width = pixels.shape[1:3]
    photo = np.asarray(ImageOps.fit(Image.fromarray(chelsea()), (width, height)))[None]
    if shift and shift.severity:
        photo = corrupt(photo, shift.corruption, shift.severity)
    yield np.concatenate([photo, pixels[1:]]), labels
    yield from batches
