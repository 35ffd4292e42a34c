import itertools
import math

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from tta.data.images import Floats, to_bytes


def gaussian_blur(x: Floats, rng: Generator, sigma: float) -> Floats:
    return scipy.ndimage.gaussian_filter(x, sigma, mode="nearest", axes=(1, 2))


def defocus_blur(x: Floats, rng: Generator, radius: float, sigma: float) -> Floats:
    reach = max(8, int(radius))
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = rows**2 + columns**2 <= radius**2
    # Mirroring adds about 1 % to the largest discs. The original does not renormalise.
    kernel = scipy.ndimage.gaussian_filter(
        disc / disc.sum(), sigma, mode="mirror", radius=1 + (radius > 8)
    )
    kernel = kernel.astype(np.float32).astype(float)[None, :, :, None]  # rounded as the original's
    if radius <= 3:
        return scipy.ndimage.correlate(x, kernel, mode="mirror")
    padded = np.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)], "reflect")
    return scipy.signal.fftconvolve(padded, kernel, "valid", axes=(1, 2))  # faster for a large disc


def glass_blur(x: Floats, rng: Generator, sigma: float, reach: int, sweeps: int) -> Floats:
    count, height, width, _ = x.shape
    pixels = to_bytes(gaussian_blur(x, rng, sigma)).reshape(-1, 3)
    # Which pixel each position shows. A copy can be copied again, so positions go in order.
    shown = np.arange(count * height * width)
    corners = np.arange(count) * height * width
    columns = np.arange(width - reach, reach, -1)
    for _, row in itertools.product(range(sweeps), range(height - reach, reach, -1)):
        targets = corners + row * width + columns[:, None]
        down, right = rng.integers(-reach, reach, (2, *targets.shape))
        for target, source in zip(targets, targets + down * width + right, strict=True):
            shown[target] = shown[source]
    return gaussian_blur(pixels[shown].reshape(x.shape) / 255, rng, sigma)


def motion_blur(x: Floats, rng: Generator, radius: int, sigma: float) -> Floats:
    return streak(x, rng.uniform(-45, 45, len(x)), radius, sigma)


def streak(x: Floats, degrees: Floats, radius: int, sigma: float) -> Floats:
    """ImageMagick's motion blur: a one-sided Gaussian along each image's own direction."""
    reach = 2 * radius
    weights = np.exp(-(np.arange(reach + 1) ** 2) / (2 * sigma**2))
    padded = np.pad(
        np.rint(x * 255).astype(np.uint8), [(0, 0), *[(reach, reach)] * 2, (0, 0)], "edge"
    )
    shifted = sliding_window_view(padded, x.shape[1:], axis=(1, 2, 3))
    direction = np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    total = np.zeros(x.shape)
    for step, weight in enumerate(weights / weights.sum()):
        down, right = reach + np.ceil(step * direction - 0.5).astype(int)
        total += weight * shifted[np.arange(len(x)), down, right, 0]
    return (total + 1e-9) / 255  # a flat area must not round down to the level below


def zoom_blur(x: Floats, rng: Generator, last: float, step: float) -> Floats:
    x = x.astype(np.float32)
    factors = np.arange(1, last + step / 2, step)
    return sum((zoom(x, factor) for factor in factors), x) / (len(factors) + 1)


def zoom(x: Floats, factor: float) -> Floats:
    """Enlarge about the centre, keeping the size."""
    sides = x.shape[1:3]
    crop = [math.ceil(side / factor) for side in sides]
    enlarged = F.interpolate(
        torch.from_numpy(_centre(x, *crop)).permute(0, 3, 1, 2),
        [round(side * factor) for side in crop],
        mode="bilinear",
        align_corners=True,
    )
    return _centre(enlarged.permute(0, 2, 3, 1).numpy(), *sides)


def _centre(x: Floats, height: int, width: int) -> Floats:
    top, left = (x.shape[1] - height) // 2, (x.shape[2] - width) // 2
    return x[:, top : top + height, left : left + width]
