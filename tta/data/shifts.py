"""Test sets: a user's folder, a natural domain, or a corruption, regenerated or as released."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from tta.data.clean import load_split
from tta.data.corruptions import REVISION, corrupt
from tta.data.corruptions.digital import through_jpeg
from tta.data.dataset import Dataset
from tta.data.datasets import DATASETS
from tta.data.folders import ImageFolder, resized_and_cropped, stacked
from tta.data.images import LabelledImages, Pixels
from tta.data.released import load_released
from tta.errors import InputError
from tta.files import atomic_write, exclusive, short_hash

Origin = Literal["regenerated", "released"]
TestSet = LabelledImages | ImageFolder

CLEAN = "clean"  # in place of a corruption: the images as they are
MIXED = "mixed"  # the name of a stream that has several corruptions at once

_RELEASED_QUALITY = 85  # of the JPEG files in ImageNet-C and TinyImageNet-C
NotRecorded = Field(exclude=True)


@dataclass(frozen=True)
class OwnFolder:
    """A user's folder of labelled images as a test set, known by its content."""

    content: str  # a hash of the pixels, labels and cropping; names and places play no part
    images: int
    classes: int  # of the model, by whose outputs the labels are numbered
    side: int
    labels: Annotated[Any, NotRecorded] = field(default=None, compare=False, repr=False)
    read: Annotated[Callable[[], Pixels] | None, NotRecorded] = field(
        default=None, compare=False, repr=False
    )

    @property
    def name(self) -> str:
        return f"folder-{short_hash(repr(self))}"

    @property
    def facts(self) -> Dataset:
        title = f"a folder of {self.images:,} images ({self.content[:8]}) at {self.side} px"
        return Dataset(title, self.classes, self.images, self.side, has_training_split=False)

    def load(self, cache: Path) -> LabelledImages:
        """The images at the model's size. They are read and resized once."""
        if not self.read:
            raise InputError("A record does not say where its folder is. Make the run anew.")
        return LabelledImages(_cached(cache / self.name / "images.npy", self.read), self.labels)


@dataclass(frozen=True)
class Shift:
    """A test set under one corruption. Like the released files, it is one draw for every seed."""

    dataset: str
    corruption: str  # or the name of a domain, whose severity is 0
    severity: int
    origin: Origin
    revision: int = REVISION
    passes: int | None = None  # only stored records have it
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
        clean = self._test_split(data)
        steps = {"-jpeg": self.as_jpeg, "-resized": self.resized, f"-draw{self.draw}": self.draw}
        variant = "".join(name for name, taken in steps.items() if taken)
        folder = data / self.dataset / f"regenerated-{self.revision}"
        path = folder / f"{self.corruption}-{self.severity}{variant}.npy"
        return LabelledImages(_cached(path, lambda: self._corrupted(clean.images)), clean.labels)

    def _corrupted(self, clean: Pixels) -> Pixels:
        images = corrupt(clean, self.corruption, self.severity, seed=(self.draw or 1) - 1)
        if self.as_jpeg:
            images = stacked(through_jpeg(Image.fromarray(x), _RELEASED_QUALITY) for x in images)
        if self.resized:
            return stacked(resized_and_cropped(Image.fromarray(image)) for image in images)
        return images


def _cached(path: Path, make: Callable[[], Pixels]) -> Pixels:
    with exclusive(path):
        try:
            return np.load(path, "r")  # mapped, so that workers share it
        except (OSError, ValueError, EOFError):  # absent or damaged
            images = make()
        with atomic_write(path) as file:
            np.save(file, images)
    return images
