"""Taking a run's probe between its steps."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from tta.adapter.adapter import Adapter
from tta.data.corruptions import corrupt
from tta.data.folders import ImageFolder
from tta.data.images import to_input
from tta.data.shifts import Shift
from tta.data.streams import in_stored_order
from tta.models.checkpoints import SourceModel
from tta.runs.probes import PROBES, CleanAndCorrupted, Columns, Outputs, without_each_part
from tta.runs.run import Run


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
        shown = in_stored_order(test_set, probe.images, probe.batch_size)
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
