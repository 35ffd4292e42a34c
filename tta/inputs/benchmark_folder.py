"""Reading a user's folder for a benchmark, as `tta compare` reads it."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tta.data.folders import stacked
from tta.data.images import Pixels
from tta.data.shifts import OwnFolder
from tta.errors import InputError
from tta.files import short_hash
from tta.inputs.class_names import Classes, class_names
from tta.inputs.photos import list_folder, our_pixel_limit, read_photo
from tta.inputs.preprocessing import Cropping
from tta.inputs.sources import Folder

LabelledFiles = tuple[tuple[str, int, bytes], ...]  # path, label, and a digest of the pixels


def scan(
    root: Path, classes: int, names: Classes, cropping: Cropping, white: float | None
) -> OwnFolder:
    """Number the subfolders as `tta compare` does. Images are decoded only if any has changed."""
    listed = class_names(names, classes)
    stamps = tuple(_stamp(root / file) for file in list_folder(root).images)
    files = _labelled_files(root, classes, tuple(listed or ()), white, stamps)
    content = short_hash(repr([cropping, *((label, digest) for _, label, digest in files)]))
    labels = np.array([label for _, label, _ in files], np.int64)
    read = functools.partial(_read, files, cropping, white)
    return OwnFolder(content, len(files), classes, cropping.size[0], labels, read)


@our_pixel_limit()
def _read(files: LabelledFiles, cropping: Cropping, white: float | None) -> Pixels:
    def cropped(file: str, digest: bytes) -> Image.Image:
        image = read_photo(Path(file), white)
        if hashlib.sha1(image.tobytes()).digest() != digest:
            raise InputError(f"{file!r} has changed since its runs were made. Make them anew.")
        return cropping(image)

    return stacked(cropped(file, digest) for file, _, digest in files)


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
