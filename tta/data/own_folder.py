"""A user's folder of labelled images as a benchmark's test set, known by its content."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tta.data.dataset import Dataset
from tta.data.images import LabelledImages, Pixels
from tta.errors import InputError
from tta.files import atomic_write, exclusive, short_hash

NotRecorded = Field(exclude=True)


@dataclass(frozen=True)
class OwnFolder:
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
        path = cache / self.name / "images.npy"
        with exclusive(path):
            try:
                return LabelledImages(np.load(path, "r"), self.labels)
            except (OSError, ValueError, EOFError):  # absent or damaged
                images = self.read()
            with atomic_write(path) as file:
                np.save(file, images)
        return LabelledImages(images, self.labels)
