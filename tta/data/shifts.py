"""Shifted test sets: a natural domain, or a corruption that is regenerated or read as released."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from tta.data.clean import load_split
from tta.data.corruptions import REVISION, corrupt
from tta.data.corruptions.digital import through_jpeg
from tta.data.dataset import Dataset
from tta.data.datasets import DATASETS
from tta.data.folders import ImageFolder, resized_and_cropped, stacked
from tta.data.images import LabelledImages, Pixels
from tta.data.own_folder import OwnFolder
from tta.data.released import load_released
from tta.files import atomic_write, exclusive

Origin = Literal["regenerated", "released"]
TestSet = LabelledImages | ImageFolder

CLEAN = "clean"  # in place of a corruption: the images as they are
MIXED = "mixed"  # the name of a stream that has several corruptions at once

_RELEASED_QUALITY = 85  # of the JPEG files in ImageNet-C and TinyImageNet-C


@dataclass(frozen=True)
class Shift:
    """A test set under one corruption. Like the released files, it is one draw for every seed."""

    dataset: str
    corruption: str  # or the name of a domain, whose severity is 0
    severity: int
    origin: Origin
    revision: int = REVISION
    passes: int | None = None  # the set comes so many times, corrupted anew for each
    resized: bool | None = None  # after corrupting, to 256 px and cropped to 224, as TTAB does
    as_jpeg: bool | None = None  # regenerated images are stored as the released ones were
    folder: OwnFolder | None = None  # if the dataset is a user's
    draw: int | None = None  # of the corruption's random numbers; None is the first

    @property
    def facts(self) -> Dataset:
        return self.folder.facts if self.folder else DATASETS[self.dataset]

    @property
    def natural(self) -> bool:
        return self.corruption == CLEAN or self.corruption in self.facts.domains

    def require(self, data: Path) -> None:
        """Raise now if what this is made from is missing from the folder `data`."""
        if self.origin == "released":
            self.load(data)
        else:
            self._test_split(data)

    def load(self, data: Path) -> TestSet:
        if self.natural and (find := self.facts.find_test_images):
            return find(self.facts, data)
        if self.corruption == CLEAN:
            return self._test_split(data)
        if self.natural:
            return load_split(self.dataset, self.corruption, data)
        if self.origin == "regenerated":
            return self._regenerated(data)
        released = load_released(self.dataset, self.corruption, self.severity, data)
        if isinstance(released, ImageFolder):
            return replace(released, crop=bool(self.resized))
        return released

    def clean(self, data: Path) -> LabelledImages:
        """The same images in the same order, before they were corrupted."""
        release = self.facts.release if self.origin == "released" else None
        if release:
            return load_split(self.dataset, release.clean_split, data)
        return self._test_split(data)

    def _test_split(self, data: Path) -> LabelledImages:
        return self.folder.load(data) if self.folder else load_split(self.dataset, "test", data)

    def _regenerated(self, data: Path) -> LabelledImages:
        clean, passes, draw = self._test_split(data), self.passes or 1, self.draw or 1
        seeds = range((draw - 1) * passes, draw * passes)
        labels = np.concatenate([clean.labels for _ in seeds])
        steps = {
            f"-x{self.passes}": self.passes,
            "-jpeg": self.as_jpeg,
            "-resized": self.resized,
            f"-draw{self.draw}": self.draw,
        }
        variant = "".join(name for name, taken in steps.items() if taken)
        folder = data / self.dataset / f"regenerated-{self.revision}"
        path = folder / f"{self.corruption}-{self.severity}{variant}.npy"
        with exclusive(path):
            try:
                return LabelledImages(np.load(path, "r"), labels)  # mapped: workers share it
            except (OSError, ValueError, EOFError):  # absent or damaged
                images = np.concatenate([self._corrupted(clean.images, seed) for seed in seeds])
            with atomic_write(path) as file:
                np.save(file, images)
        return LabelledImages(images, labels)

    def _corrupted(self, clean: Pixels, seed: int) -> Pixels:
        images = corrupt(clean, self.corruption, self.severity, seed)
        if self.as_jpeg:
            images = stacked(through_jpeg(Image.fromarray(x), _RELEASED_QUALITY) for x in images)
        if self.resized:
            return stacked(resized_and_cropped(Image.fromarray(image)) for image in images)
        return images
