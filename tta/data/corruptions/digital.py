import io
from collections.abc import Callable

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from numpy.random import Generator
from PIL import Image

from tta.data.images import Floats


def contrast(x: Floats, rng: Generator, factor: float) -> Floats:
    means = x.mean((1, 2), keepdims=True)
    return (x - means) * factor + means


def saturate(x: Floats, rng: Generator, factor: float, offset: float) -> Floats:
    """S ← factor·S + offset in HSV. Grey has the hue of red there."""
    value = x.max(3, keepdims=True)
    chroma = value - x.min(3, keepdims=True)
    saturation = np.divide(chroma, value, out=np.zeros_like(value), where=value > 0)
    red = np.broadcast_to([0.0, 1.0, 1.0], x.shape).copy()
    hue = np.divide(value - x, chroma, out=red, where=chroma > 0)
    return value * (1 - hue * np.clip(factor * saturation + offset, 0, 1))


def elastic_transform(
    x: Floats, rng: Generator, strength: float, sigma: float, jolt: float
) -> Floats:
    """A random affine warp, then a smooth random displacement. The constants are in pixels."""
    count, height, width, _ = x.shape
    positions: Floats = np.indices((width, height), float).T  # (x, y) of each pixel
    reach = max(1, min(height, width) // 3)
    anchors = np.array([width // 2, height // 2]) + reach * np.array([[1, 1], [1, -1], [-1, -1]])
    moved = anchors + rng.uniform(-jolt, jolt, (count, 3, 2))
    back = np.linalg.solve(np.dstack([moved, np.ones((count, 3))]), anchors[None])
    x = _sample(x, positions @ back[:, None, :2] + back[:, None, None, 2], repeat_edge=False)
    field = rng.uniform(-1, 1, (count, height, width, 2))
    field = scipy.ndimage.gaussian_filter(field, sigma, mode="reflect", truncate=3, axes=(1, 2))
    return _sample(x, positions + strength * field, repeat_edge=True)


def _sample(x: Floats, positions: Floats, repeat_edge: bool) -> Floats:
    """Bilinear values at `positions`, reflected at the border with or without its pixel twice."""
    sides = np.array([x.shape[2], x.shape[1]])
    unit = (positions + 0.5) / sides if repeat_edge else positions / np.maximum(sides - 1, 1)
    sampled = F.grid_sample(
        torch.from_numpy(x).permute(0, 3, 1, 2),
        torch.from_numpy(2 * unit - 1),
        padding_mode="reflection",
        align_corners=not repeat_edge,
    )
    return sampled.permute(0, 2, 3, 1).numpy()


def pixelate(x: Floats, rng: Generator, factor: float) -> Floats:
    def coarsen(image: Image.Image) -> Image.Image:
        small = max(1, int(image.width * factor)), max(1, int(image.height * factor))
        return image.resize(small, Image.Resampling.BOX).resize(image.size, Image.Resampling.BOX)

    return _with_pillow(x, coarsen)


def jpeg_compression(x: Floats, rng: Generator, quality: int) -> Floats:
    return _with_pillow(x, lambda image: through_jpeg(image, quality))


def through_jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def _with_pillow(x: Floats, change: Callable[[Image.Image], Image.Image]) -> Floats:
    images = np.rint(x * 255).astype(np.uint8)
    return np.stack([np.asarray(change(Image.fromarray(image))) for image in images]) / 255
