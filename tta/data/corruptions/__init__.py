"""The common corruptions of Hendrycks and Dietterich (ICLR 2019), on whole batches.

Each function takes N × H × W × 3 floats in [0, 1], a random generator, and its constants.
"""

import math
import zlib
from collections.abc import Callable
from numbers import Integral

import numpy as np

from tta.data.corruptions import blur, digital, noise, weather
from tta.data.corruptions.constants import CONSTANTS, SIZES
from tta.data.images import Floats, Pixels, to_bytes
from tta.errors import InputError, require_known, require_seed

REVISION = 1  # raise it when a corruption changes: cached images and records stop matching

_FAMILIES: dict[str, tuple[Callable[..., Floats], ...]] = {
    "noise": (noise.gaussian_noise, noise.shot_noise, noise.impulse_noise),
    "blur": (blur.defocus_blur, blur.glass_blur, blur.motion_blur, blur.zoom_blur),
    "weather": (weather.snow, weather.frost, weather.fog, weather.brightness),
    "digital": (
        digital.contrast,
        digital.elastic_transform,
        digital.pixelate,
        digital.jpeg_compression,
    ),
}
_TESTED = {function.__name__: function for family in _FAMILIES.values() for function in family}
_HELD_OUT: dict[str, Callable[..., Floats]] = {
    "speckle_noise": noise.speckle_noise,
    "gaussian_blur": blur.gaussian_blur,
    "saturate": digital.saturate,
}

FAMILIES = {name: tuple(f.__name__ for f in family) for name, family in _FAMILIES.items()}

CORRUPTIONS = tuple(_TESTED)
"""The fifteen that tables report, in the papers' order."""

HELD_OUT = tuple(_HELD_OUT)
"""For tuning only."""

_PIXELS_AT_A_TIME = 2**19  # bounds the memory; it also sets the random draws, so it is fixed


def corrupt(images: Pixels, corruption: str, severity: int = 5, seed: int = 0) -> Pixels:
    """Corrupt N × H × W × 3 uint8 images, with the nearest constants: 32, 64 or 224 px.

    The same arguments give the same bytes. These are not the released CIFAR-10-C or ImageNet-C
    files, which cannot be regenerated exactly.
    """
    functions = _TESTED | _HELD_OUT
    require_known("corruption", corruption, functions)
    if not isinstance(severity, Integral) or isinstance(severity, bool) or not 1 <= severity <= 5:
        raise InputError(f"The severity is {severity!r}. Choose from: 1, 2, 3, 4, 5.")
    _check(images)
    rng = np.random.default_rng([require_seed(seed), zlib.crc32(corruption.encode())])
    pixels = images.shape[1] * images.shape[2]
    size = min(SIZES, key=lambda side: abs(side - math.sqrt(pixels)))
    constants = CONSTANTS[corruption][size][severity - 1]
    arguments = constants if isinstance(constants, tuple) else (constants,)
    result = np.empty(images.shape, np.uint8)
    count = max(1, _PIXELS_AT_A_TIME // pixels)
    for start in range(0, len(images), count):
        part = slice(start, start + count)
        result[part] = to_bytes(functions[corruption](images[part] / 255, rng, *arguments))
    return result


def _check(images: Pixels) -> None:
    if not isinstance(images, np.ndarray):
        found = f"a {type(images).__name__}"
    elif images.dtype != np.uint8 or images.shape[3:] != (3,) or 0 in images.shape[1:]:
        found = f"{images.dtype} with shape {images.shape}"
    else:
        return
    raise InputError(
        f"The images are {found}. Give a uint8 NumPy array of shape N × H × W × 3; "
        "`image[None]` makes a batch of one."
    )
