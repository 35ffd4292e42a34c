"""Floats in [0, 1] and bytes."""

import numpy as np
from numpy.typing import NDArray

from tta.data.images import Pixels

Floats = NDArray[np.floating]


def to_bytes(x: Floats) -> Pixels:
    """Clip and truncate, as the original does; rounding would brighten images by half a level."""
    return (np.clip(x, 0, 1) * 255).astype(np.uint8)
