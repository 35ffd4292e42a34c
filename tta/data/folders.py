"""Images in one folder per class, decoded only when a batch asks for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tta.data.images import Pixels
from tta.errors import InputError


@dataclass(frozen=True)
class ImageFolder:
    files: list[str]
    labels: NDArray[np.int64]
    crop: bool = False  # as `resized_and_cropped`

    @classmethod
    def scan(cls, root: Path, classes: int, images: int, crop: bool = False) -> "ImageFolder":
        """A class's number is the rank of its folder's name, so all `classes` must be there."""
        folders = sorted(path for path in root.glob("[!._]*") if path.is_dir())
        require_count(root, len(folders), classes, "class folders")
        found = [
            (str(file), label)
            for label, folder in enumerate(folders)
            for file in sorted([*folder.glob("[!.]*"), *folder.glob("images/[!.]*")])
            if file.suffix.lower() in (".jpeg", ".jpg", ".png")
        ]
        labels = np.array([label for _, label in found], np.int64)
        fewest = folders[np.bincount(labels, minlength=classes).argmin()].name
        require_count(root, len(found), images, f"images (the fewest in {fewest})")
        return cls([file for file, _ in found], labels, crop)

    def __len__(self) -> int:
        return len(self.files)

    def mixed(self) -> "ImageFolder":
        """In a fixed order that is unrelated to the classes."""
        order = np.random.default_rng(0).permutation(len(self))
        return replace(self, files=[self.files[k] for k in order], labels=self.labels[order])

    def read(self, indices: NDArray[np.integer]) -> Pixels:
        images = (decode(self.files[index]) for index in indices)
        return stacked(map(resized_and_cropped, images) if self.crop else images)


def require_count(folder: Path, found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise InputError(
            f"{folder} holds {found:,} {what}, not {wanted:,}. Unpack the whole set there."
        )


def decode(path: str | Path, mode: str = "RGB") -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.convert(mode)
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error}). Copy it again.") from error


def resized_and_cropped(image: Image.Image) -> Image.Image:
    """The shorter side to 256 px, then the central 224."""
    from torchvision.transforms.functional import center_crop, resize

    return center_crop(resize(image, 256), 224)


def stacked(images: Iterable[Image.Image]) -> Pixels:
    return np.stack([np.asarray(image) for image in images])
