"""Labelled 8-bit images, and their conversion to and from floats."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Pixels = NDArray[np.uint8]
Floats = NDArray[np.floating]  # pixels from 0 to 1


@dataclass(frozen=True)
class LabelledImages:
    images: Pixels  # N × H × W × 3
    labels: NDArray[np.integer]  # N, or N × H × W

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, part: slice) -> "LabelledImages":
        return LabelledImages(self.images[part], self.labels[part])

    def read(self, indices: NDArray[np.integer]) -> Pixels:
        return np.asarray(self.images[indices])

    def in_content_order(self) -> "LabelledImages":
        """Sort by a hash of each image, so that every copy of a dataset gives the same streams."""
        keys = [
            (hashlib.sha256(image.tobytes()).digest(), label)
            for image, label in zip(self.images, self.labels, strict=True)
        ]
        order = sorted(range(len(self)), key=keys.__getitem__)
        return LabelledImages(self.images[order], self.labels[order])

    def checksum(self) -> str:
        content = hashlib.sha256(np.ascontiguousarray(self.images).data)
        content.update(self.labels.astype("<i8").tobytes())
        return content.hexdigest()[:16]


def to_input(
    images: Pixels | Tensor,
    mean: Sequence[float] | Tensor,
    std: Sequence[float] | Tensor,
    device: torch.device | str = "cpu",
) -> Tensor:
    """N × H × W × 3 bytes to a normalised N × 3 × H × W batch, channels-last in memory."""
    pixels, shift, scale = (
        torch.as_tensor(x).to(device, non_blocking=True) for x in (images, mean, std)
    )
    return ((pixels / 255 - shift.float()) / scale.float()).permute(0, 3, 1, 2)


def to_bytes(x: Floats) -> Pixels:
    """Clip and truncate, as the released corruptions do. Rounding would add half a level."""
    return (np.clip(x, 0, 1) * 255).astype(np.uint8)
