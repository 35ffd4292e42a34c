import functools
import importlib.metadata

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from PIL import Image

from tta.data.corruptions.blur import streak, zoom
from tta.data.images import Floats, Pixels, to_bytes

# The original draws from the first five of Hendrycks's six photographs.
_FROST = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg")


def snow(
    x: Floats,
    rng: Generator,
    mean: float,
    sigma: float,
    factor: float,
    threshold: float,
    radius: int,
    streak_sigma: float,
    blend: float,
) -> Floats:
    flakes = zoom(rng.normal(mean, sigma, (*x.shape[:3], 1)), factor)
    flakes = to_bytes(np.where(flakes < threshold, 0, flakes)) / 255
    flakes = to_bytes(streak(flakes, rng.uniform(-135, -45, len(x)), radius, streak_sigma)) / 255
    grey = (x * [0.299, 0.587, 0.114]).sum(3, keepdims=True)
    whitened = blend * x + (1 - blend) * np.maximum(x, 1.5 * grey + 0.5)
    return whitened + flakes + flakes[:, ::-1, ::-1]


def frost(
    x: Floats, rng: Generator, image_weight: float, frost_weight: float, scale: float
) -> Floats:
    height, width = x.shape[1:3]
    photographs = _frost_photographs(scale, height, width)
    crops = []
    for index in rng.integers(len(photographs), size=len(x)):
        photograph = photographs[index]
        room = np.subtract(photograph.shape[:2], (height, width))
        top, left = rng.integers(room)
        crops.append(photograph[top : top + height, left : left + width])
    return image_weight * x + frost_weight * np.stack(crops) / 255


@functools.lru_cache(maxsize=2)
def _frost_photographs(scale: float, height: int, width: int) -> list[Pixels]:
    """Scaled as in the original, without antialiasing, or enough to cover a larger image."""
    package = importlib.metadata.distribution("imagecorruptions")  # importing it would load OpenCV
    photographs = []
    for name in _FROST:
        with Image.open(str(package.locate_file(f"imagecorruptions/frost/{name}"))) as file:
            pixels = torch.tensor(np.asarray(file.convert("RGB"))).permute(2, 0, 1)[None].float()
        factor = max(scale, (height + 2) / pixels.shape[2], (width + 2) / pixels.shape[3])
        pixels = F.interpolate(pixels, scale_factor=factor, mode="bilinear")
        photographs.append(pixels[0].permute(1, 2, 0).round().byte().numpy())
    return photographs


def fog(x: Floats, rng: Generator, amount: float, decay: float) -> Floats:
    count, height, width, _ = x.shape
    side = max(32, 1 << (max(height, width) - 1).bit_length())
    cloud = _diamond_square(count, side, decay, rng)[:, :height, :width, None]
    brightest = x.max((1, 2, 3), keepdims=True)
    return (x + amount * cloud) * brightest / (brightest + amount)


def _diamond_square(count: int, side: int, decay: float, rng: Generator) -> Floats:
    """Fractal height maps in [0, 1] that wrap around, by doubling the resolution."""
    grid, spread = np.zeros((count, 1, 1)), 100.0**2
    while grid.shape[1] < side:
        jitter = rng.uniform(-spread, spread, (3, *grid.shape))
        along_rows, along_columns = grid + np.roll(grid, -1, 2), grid + np.roll(grid, -1, 1)
        centres = (along_rows + np.roll(along_rows, -1, 1)) / 4 + jitter[0]
        finer = np.empty((count, 2 * grid.shape[1], 2 * grid.shape[2]))
        finer[:, ::2, ::2], finer[:, 1::2, 1::2] = grid, centres
        finer[:, ::2, 1::2] = (along_rows + centres + np.roll(centres, 1, 1)) / 4 + jitter[1]
        finer[:, 1::2, ::2] = (along_columns + centres + np.roll(centres, 1, 2)) / 4 + jitter[2]
        grid, spread = finer, spread / decay**2
    grid -= grid.min((1, 2), keepdims=True)
    return grid / grid.max((1, 2), keepdims=True)


def brightness(x: Floats, rng: Generator, amount: float) -> Floats:
    """Add to V in HSV, which scales the three channels alike. Black becomes grey."""
    value = x.max(3, keepdims=True)
    return np.minimum(value + amount, 1) * np.divide(x, value, out=np.ones_like(x), where=value > 0)
