"""Corrupted test sets: regenerated from the clean images and cached, or read as released."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tta.data import imagenet
from tta.data.corruptions import REVISION, corrupt
from tta.data.datasets import load_split
from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.data.released import load_released
from tta.files import atomic_write, exclusive

Origin = Literal["regenerated", "released"]
TestSet = LabelledImages | ImageFolder


@dataclass(frozen=True)
class Shift:
    """A test set under one corruption. Like the released files, it is one draw for every seed."""

    dataset: str
    corruption: str
    severity: int
    origin: Origin
    revision: int = REVISION

    def require(self, data: Path) -> None:
        """Raise now if what this is made from is missing from the folder `data`."""
        if self.origin == "released":
            self.load(data)
        else:
            load_split(self.dataset, "test", data)

    def load(self, data: Path) -> TestSet:
        if self.dataset == "imagenet":
            return imagenet.corrupted_set(data, self.corruption, self.severity)
        if self.origin == "released":
            return load_released(self.dataset, self.corruption, self.severity, data)
        return self._regenerated(data)

    def _regenerated(self, data: Path) -> LabelledImages:
        clean = load_split(self.dataset, "test", data)
        folder = data / self.dataset / f"regenerated-{self.revision}"
        path = folder / f"{self.corruption}-{self.severity}.npy"
        with exclusive(path):
            try:
                return LabelledImages(np.load(path, "r"), clean.labels)  # mapped: workers share it
            except (OSError, ValueError, EOFError):  # absent or damaged
                images = corrupt(clean.images, self.corruption, self.severity)
            with atomic_write(path) as file:
                np.save(file, images)
        return LabelledImages(images, clean.labels)
