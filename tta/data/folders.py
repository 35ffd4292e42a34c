"""Images in one folder per class, decoded only when a batch asks for them."""

from dataclasses import dataclass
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
    crop: bool = False  # the shorter side to 256 px, then the central 224

    @classmethod
    def scan(cls, root: Path, classes: int, crop: bool = False) -> "ImageFolder":
        """A class's number is the rank of its folder's name, so all `classes` must be there."""
        folders = sorted(path for path in root.glob("[!._]*") if path.is_dir())
        if len(folders) != classes:
            raise InputError(
                f"{root} holds {len(folders)} class folders, not {classes}. "
                "Unpack the whole set there, or point `--data` at the folder that has it."
            )
        found = [
            (str(file), label)
            for label, folder in enumerate(folders)
            for file in sorted(folder.glob("[!.]*"))
            if file.suffix.lower() in (".jpeg", ".jpg", ".png")
        ]
        labels = np.array([label for _, label in found], np.int64)
        return cls([file for file, _ in found], labels, crop)

    def __len__(self) -> int:
        return len(self.files)

    def read(self, indices: NDArray[np.integer]) -> Pixels:
        return np.stack([_decode(self.files[index], self.crop) for index in indices])


def _decode(path: str, crop: bool) -> Pixels:
    from torchvision.transforms.functional import center_crop, resize

    try:
        with Image.open(path) as image:
            rgb = image.convert("RGB")
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error}). Copy it again.") from error
    return np.asarray(center_crop(resize(rgb, 256), 224) if crop else rgb)
