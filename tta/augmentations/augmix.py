"""AugMix (Hendrycks et al., ICLR 2020) at the mild strength that MEMO uses."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageOps
from torch import Tensor

_BILINEAR = Image.Resampling.BILINEAR


def _grey(image: Image.Image) -> tuple[int, ...]:
    return (128,) * len(image.getbands())


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(
        image.size, Image.Transform.AFFINE, matrix, _BILINEAR, fillcolor=_grey(image)
    )


# Each takes an image and a strength u, with 0.1 ≤ |u| ≤ 1 and a random sign.
OPERATIONS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "autocontrast": lambda x, u: ImageOps.autocontrast(x),
    "equalise": lambda x, u: ImageOps.equalize(x),
    "posterise": lambda x, u: ImageOps.posterize(x, 4),
    "solarise": lambda x, u: ImageOps.solarize(x, 256 - int(25.6 * abs(u))),
    "rotate": lambda x, u: x.rotate(int(3 * u), _BILINEAR, fillcolor=_grey(x)),
    "shear_x": lambda x, u: _affine(x, 1, 0.03 * u, 0, 0, 1, 0),
    "shear_y": lambda x, u: _affine(x, 1, 0, 0, 0.03 * u, 1, 0),
    "translate_x": lambda x, u: _affine(x, 1, 0, int(u * x.width / 30), 0, 1, 0),
    "translate_y": lambda x, u: _affine(x, 1, 0, 0, 0, 1, int(u * x.height / 30)),
}


def augmix(pixels: Tensor, views: int, crop_padding: int | None, rng: Generator) -> Tensor:
    """`views` versions of one C × H × W image in [0, 1]."""
    array = (pixels.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()
    image = Image.fromarray(array[..., 0] if len(pixels) == 1 else array)
    # All is drawn first and in turn, so the views do not depend on the number of threads.
    recipes = [_draw_view(image.size, crop_padding, rng) for _ in range(views)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        mixed = np.stack(list(pool.map(lambda view: view(image), recipes)))
    return torch.from_numpy(mixed.reshape(views, *array.shape) / 255).permute(0, 3, 1, 2).to(pixels)


def _draw_view(
    size: tuple[int, int], crop_padding: int | None, rng: Generator
) -> Callable[[Image.Image], np.ndarray]:
    if crop_padding is None:
        box = _random_box(*size, rng)
    else:
        left, top = rng.integers(-crop_padding, crop_padding + 1, 2).tolist()
        box = (left, top, left + size[0], top + size[1])  # zeros outside
    mirrored = rng.random() < 0.5
    chains = [(weight, _draw_chain(rng)) for weight in rng.dirichlet([1, 1, 1])]
    share = rng.random()

    def view(image: Image.Image) -> np.ndarray:
        image = image.resize(size, _BILINEAR, box) if crop_padding is None else image.crop(box)
        if mirrored:
            image = ImageOps.mirror(image)
        mixed = sum(weight * np.asarray(_apply(chain, image)) for weight, chain in chains)
        return share * np.asarray(image) + (1 - share) * mixed

    return view


def _draw_chain(rng: Generator) -> list[tuple[str, float]]:
    names = list(OPERATIONS)
    return [
        (names[index], rng.uniform(0.1, 1) * (1 if rng.random() < 0.5 else -1))
        for index in rng.integers(len(names), size=rng.integers(1, 4))
    ]


def _apply(chain: list[tuple[str, float]], image: Image.Image) -> Image.Image:
    for name, strength in chain:
        image = OPERATIONS[name](image, strength)
    return image


def _random_box(width: int, height: int, rng: Generator) -> tuple[float, float, float, float]:
    """torchvision's random resized crop, whose own sampler would draw on the global generator."""
    for _ in range(10):
        area, aspect = width * height * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
        w, h = math.sqrt(area * aspect), math.sqrt(area / aspect)
        if w <= width and h <= height:
            left, top = rng.uniform(0, width - w), rng.uniform(0, height - h)
            return left, top, left + w, top + h
    return 0, 0, width, height
