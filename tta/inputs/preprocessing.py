"""From a picture to a model's input, and a corruption applied on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
class Cropping:
    """From a picture to one of the model's size, in timm's terms and by its transforms."""

    size: tuple[int, int]
    crop_pct: float = 1.0
    interpolation: str = "bilinear"
    crop_mode: str = "center"

    @classmethod
    def of(cls, carried: Mapping[str, Any], size: Any) -> "Cropping":
        names = ("crop_pct", "interpolation", "crop_mode")
        return cls(size, **{name: carried[name] for name in names if carried.get(name)})

    def __call__(self, image: Image.Image) -> Image.Image:
        from timm.data.transforms_factory import transforms_imagenet_eval

        *on_pictures, _to_tensor = transforms_imagenet_eval(
            self.size,
            self.crop_pct,
            self.crop_mode,
            interpolation=self.interpolation,
            normalize=False,
        ).transforms
        for step in on_pictures:
            image = step(image)
        return image

    def __str__(self) -> str:
        whole = self.crop_mode == "squash" and self.crop_pct == 1
        crop = "no crop" if whole else f"centre crop of {100 * self.crop_pct:.4g} %"
        return f"{self.interpolation} resize, {crop}"


@dataclass(frozen=True)
class Preprocessing:
    """timm's settings for evaluation: the caller's, else the model's own, else ImageNet's."""

    cropping: Cropping
    mean: list[float]  # for each of the model's channels
    std: list[float]
    origins: dict[str, str]
    _noted: list[bool] = field(default_factory=list, compare=False)

    @classmethod
    def of(
        cls, model: nn.Module, size: Size, mean: Channels, std: Channels, crop: bool = True
    ) -> "Preprocessing":
        carried = carried_by(model)
        shape, origin = first_known(_input_size(size), carried.get("input_size"), (3, 224, 224))
        cropping = Cropping.of(carried, tuple(shape[1:]))
        if not crop:
            cropping = replace(cropping, crop_pct=1.0, crop_mode="squash")
        found = normalisation(model, mean, std, default=(_IMAGENET.mean, _IMAGENET.std))
        numbers = for_pixels(found, _channels(model))
        return cls(cropping, numbers["mean"], numbers["std"], found.origins | {"size": origin})

    def __call__(self, image: Image.Image) -> Tensor:
        from torchvision.transforms.functional import normalize, to_tensor

        already_sized = image.size[::-1] == self.cropping.size
        if already_sized and self.cropping.crop_pct < 1 and not self._noted:
            self._noted.append(True)
            note(
                "Note: some images already have the model's size, as ImageNet-C's do, and are "
                "enlarged and cropped all the same. --no-crop (crop=False) feeds them as they are."
            )
        cropped = self.cropping(image.convert("L") if len(self.mean) == 1 else image)
        return normalize(to_tensor(cropped), self.mean, self.std)

    def __str__(self) -> str:
        size, origins = " × ".join(map(str, self.cropping.size)), self.origins
        mean, std = (", ".join(f"{x:.4g}" for x in values) for values in (self.mean, self.std))
        return (
            f"size {size} ({origins['size']}; {self.cropping}), "
            f"mean {mean} ({origins['mean']}), std {std} ({origins['std']})"
        )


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
