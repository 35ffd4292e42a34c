"""A user's folder of labelled images as a benchmark's test set, known by its content."""

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from tta.data.dataset import Dataset
from tta.data.folders import stacked
from tta.data.images import LabelledImages
from tta.errors import InputError
from tta.files import atomic_write, exclusive, short_hash
from tta.inputs.class_names import Classes, class_names
from tta.inputs.photos import list_folder, our_pixel_limit, read_photo
from tta.inputs.sources import Folder

LabelledFiles = tuple[tuple[str, int, bytes], ...]  # path, label, and a digest of the pixels


@dataclass(frozen=True)
class OwnFolder:
    content: str  # a hash of the pixels and labels; names and places play no part
    images: int
    classes: int  # of the model, by whose outputs the labels are numbered
    side: int
    files: Annotated[LabelledFiles, Field(exclude=True)] = field(
        default=(), compare=False, repr=False
    )
    white: Annotated[float | None, Field(exclude=True)] = field(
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
        """Each image resized by its shorter side and cropped to a square. That is done once."""
        path = cache / self.name / "images.npy"
        labels = np.array([label for _, label, _ in self.files], np.int64)
        if not self.files:
            raise InputError("A record does not say where its folder is. Make the run anew.")
        with exclusive(path), our_pixel_limit():
            try:
                return LabelledImages(np.load(path, "r"), labels)
            except (OSError, ValueError, EOFError):  # absent or damaged
                images = stacked(self._square(file, digest) for file, _, digest in self.files)
            with atomic_write(path) as file:
                np.save(file, images)
        return LabelledImages(images, labels)

    def _square(self, file: str, digest: bytes) -> Image.Image:
        image = read_photo(Path(file), self.white)
        if hashlib.sha1(image.tobytes()).digest() != digest:
            raise InputError(f"{file!r} has changed since its runs were made. Make them anew.")
        return ImageOps.fit(image, (self.side, self.side), Image.Resampling.BILINEAR)


def scan(root: Path, classes: int, names: Classes, side: int, white: float | None) -> OwnFolder:
    """Number the subfolders as `tta compare` does. Images are decoded only if any has changed."""
    listed = class_names(names, classes)
    stamps = tuple(_stamp(root / file) for file in list_folder(root).images)
    files = _labelled_files(root, classes, tuple(listed or ()), white, stamps)
    content = short_hash(repr([(label, digest) for _, label, digest in files]))
    return OwnFolder(content, len(files), classes, side, files, white)


def count(root: Path) -> int:
    return len(list_folder(root).images)


def usual_side(root: Path, white: float | None) -> int:
    """For a model that does not say: the images' own, if all are one small square; else 224."""
    return _usual_side(tuple(_stamp(root / file) for file in list_folder(root).images), white)


@functools.lru_cache(maxsize=4)
def _usual_side(stamps: tuple[tuple[Any, ...], ...], white: float | None) -> int:
    with our_pixel_limit():
        sizes = (read_photo(path, white).size for path, *_ in stamps)
        width, height = next(sizes)
        alike = width == height < 224 and all(size == (width, height) for size in sizes)
    return width if alike else 224


def _stamp(path: Path) -> tuple[object, ...]:
    return (path, path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else (path,)


@functools.lru_cache(maxsize=4)
def _labelled_files(
    root: Path,
    classes: int,
    names: tuple[str, ...],
    white: float | None,
    stamps: tuple[object, ...],
) -> LabelledFiles:
    folder = Folder(root, transform=lambda image: image, white=white)
    numbers = folder.numbering(classes, list(names) or None)
    with our_pixel_limit():
        digests = folder.check()
    found = [
        (str(root / file), numbers[file.parts[0]], digest)
        for file, digest in zip(folder.files, digests, strict=True)
    ]
    return tuple(sorted(found, key=lambda entry: (entry[2], entry[1])))
