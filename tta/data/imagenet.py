"""ImageNet's photographs: the public sample of one for each class, and the official folders."""

import re
from pathlib import Path

import numpy as np

from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.errors import InputError

CLASSES = 1000
SAMPLE_URL = "https://github.com/EliSchwartz/imagenet-sample-images"


def read_sample(source: Path) -> LabelledImages:
    """The files named `<wnid>_….JPEG` under `source`, at 224 px, in the order of their classes."""
    named = (path for path in source.rglob("n*") if re.fullmatch(r"n\d{8}_.*\.JPEG", path.name))
    files = sorted(named, key=lambda path: path.name)
    classes = {file.name[:9] for file in files}
    if not len(files) == len(classes) == CLASSES:
        raise InputError(
            f"{source} holds {len(files):,} images of {len(classes):,} ImageNet classes, not one "
            f"of each of the {CLASSES:,}. Give --from a whole clone of {SAMPLE_URL}."
        )
    labels = np.arange(CLASSES)
    return LabelledImages(ImageFolder([*map(str, files)], labels, crop=True).read(labels), labels)


def validation_set(data: Path) -> ImageFolder:
    """The clean images, which only EATA's Fisher term needs."""
    if not (folder := data / "imagenet" / "val").is_dir():
        raise InputError(
            f"ImageNet's validation set is not in {folder}. Get it from https://www.image-net.org, "
            "which asks for an account, and sort it into a folder for each class."
        )
    return ImageFolder.scan(folder, CLASSES, crop=True)


def corrupted_set(data: Path, corruption: str, severity: int) -> ImageFolder:
    """The released images. They are 224 px already, and are not resized."""
    if not (folder := data / "imagenet_c" / corruption / str(severity)).is_dir():
        raise InputError(
            f"ImageNet-C's {corruption} is not in {folder}. Unpack the archives of "
            f"https://zenodo.org/record/2235448 into {data / 'imagenet_c'}."
        )
    return ImageFolder.scan(folder, CLASSES)
