"""From a picture to a model's input, and a corruption applied on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from tta.adapter.normalisation import Channels, carried_by, first_known, for_pixels, normalisation
from tta.data.corruptions import corrupt
from tta.data.datasets import DATASETS
from tta.errors import InputError, note

Size = int | tuple[int, int] | None

_IMAGENET = DATASETS["imagenet"]


@dataclass(frozen=True)
class Preprocessing:
    """timm's settings for evaluation: the caller's, else the model's own, else ImageNet's."""

    config: dict[str, Any]
    origins: dict[str, str]
    _noted: list[bool] = field(default_factory=list, compare=False)

    @classmethod
    def of(
        cls, model: nn.Module, size: Size, mean: Channels, std: Channels, crop: bool = True
    ) -> "Preprocessing":
        carried, channels = carried_by(model), _channels(model)
        config = {"crop_pct": 1.0, "interpolation": "bilinear", "crop_mode": "center"}
        config |= {name: carried[name] for name in config if name in carried}
        if not crop:
            config |= {"crop_pct": 1.0, "crop_mode": "squash"}
        shape, origin = first_known(_input_size(size), carried.get("input_size"), (3, 224, 224))
        found = normalisation(model, mean, std, default=(_IMAGENET.mean, _IMAGENET.std))
        sizes = {"input_size": (channels, *shape[1:]), **for_pixels(found, channels)}
        return cls(config | sizes, found.origins | {"input_size": origin})

    def __call__(self, image: Image.Image) -> Tensor:
        already_sized = image.size[::-1] == tuple(self.config["input_size"][1:])
        if already_sized and self.config["crop_pct"] < 1 and not self._noted:
            self._noted.append(True)
            note(
                "Note: some images already have the model's size, as ImageNet-C's do, and are "
                "enlarged and cropped all the same. --no-crop (crop=False) feeds them as they are."
            )
        return self._transform(image.convert("L") if self.config["input_size"][0] == 1 else image)

    def __str__(self) -> str:
        config, origins = self.config, self.origins
        numbers = {n: ", ".join(f"{x:.4g}" for x in config[n]) for n in ("mean", "std")}
        crop = f"centre crop of {100 * config['crop_pct']:.4g} %"
        crop = "no crop" if config["crop_mode"] == "squash" and config["crop_pct"] == 1 else crop
        return (
            f"size {' × '.join(map(str, config['input_size'][1:]))} ({origins['input_size']}; "
            f"{config['interpolation']} resize, {crop}), "
            f"mean {numbers['mean']} ({origins['mean']}), std {numbers['std']} ({origins['std']})"
        )

    @cached_property
    def _transform(self) -> Callable[[Image.Image], Tensor]:
        from timm.data import create_transform

        return create_transform(**self.config)


def _input_size(size: Size) -> tuple[int, ...] | None:
    if size is None:
        return None
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or not all(isinstance(x, Integral) and 0 < x <= 8192 for x in sides):
        raise InputError(f"The size is {size!r}. Give 1 to 8192 pixels, or a height and a width.")
    return 3, *sides


def _channels(model: nn.Module) -> int:
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    return 1 if first and first.in_channels == 1 else 3


def normalisation_in(transform: Any) -> tuple[Channels, Channels]:
    """The mean and std of a `Normalize` among a transform's steps, if there is one."""
    for step in getattr(transform, "transforms", [transform]):
        if type(step).__name__ == "Normalize":
            return step.mean, step.std
    return None, None


def corrupted(
    image: Tensor, corruption: str, severity: int, seed: int, mean: Tensor, std: Tensor
) -> Tensor:
    """A ready input, taken back to 8 bits, corrupted and normalised again."""
    if image.ndim != 3 or len(image) not in (1, 3):
        raise InputError(f"Cannot corrupt shape {tuple(image.shape)}. Give 3 × H × W or 1 × H × W.")
    if len(image) == 1:
        mean, std = mean.mean(), std.mean()
    pixels = image.cpu() * std + mean
    if pixels.min() < -0.01 or pixels.max() > 1.01:
        raise InputError(
            f"To corrupt an image its normalisation is undone, and that gives values from "
            f"{pixels.min():.2f} to {pixels.max():.2f}, not 0 to 1. Pass the mean= and std= with "
            "which the images were normalised."
        )
    array = (255 * pixels.clamp(0, 1)).round().byte().expand(3, -1, -1).permute(1, 2, 0).numpy()
    result = torch.from_numpy(corrupt(array[None], corruption, severity, seed)[0]).permute(2, 0, 1)
    pixels = result / 255 if len(image) == 3 else (result / 255).mean(0, keepdim=True)
    return ((pixels - mean) / std).to(image)
