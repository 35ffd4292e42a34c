"""The mean and deviation with which a model's images are normalised, wherever they come from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tta.errors import InputError

Channels = Sequence[float] | Tensor | float | None


class Normalisation(NamedTuple):
    mean: Tensor  # C × 1 × 1, for one channel or three
    std: Tensor
    origins: dict[str, str]  # of each: "given", "the model's" or "default"


def carried_by(model: nn.Module) -> Mapping[str, Any]:
    """The preprocessing that travels with a model's weights, as timm keeps it."""
    for holder in (model, getattr(model, "module", None)):  # also inside DataParallel
        if config := getattr(holder, "pretrained_cfg", None):
            return config
    return {}


def first_known(given: Any, carried: Any, default: Any) -> tuple[Any, str]:
    """The caller's value, else the model's own, else the default; and which it was."""
    if given is not None:
        return given, "given"
    return (default, "default") if carried is None else (carried, "the model's")


def normalisation(
    model: nn.Module, mean: Channels, std: Channels, default: tuple[Channels, Channels] = (0.0, 1.0)
) -> Normalisation:
    carried = carried_by(model)
    mean, mean_origin = first_known(mean, carried.get("mean"), default[0])
    std, std_origin = first_known(std, carried.get("std"), default[1])
    origins = {"mean": mean_origin, "std": std_origin}
    return Normalisation(_per_channel("mean", mean), _per_channel("std", std), origins)


def for_pixels(found: Normalisation, channels: int = 3) -> dict[str, list[float]]:
    """Its mean and std as so many numbers each, for pixels that run from 0 to 1."""
    numbers = {}
    for name, values in {"mean": found.mean.flatten(), "std": found.std.flatten()}.items():
        if values.abs().max() > 5:
            raise InputError(f"{name} is {values.tolist()}. Pixels run from 0 to 1: divide by 255.")
        numbers[name] = (values.expand(3) if channels == 3 else values.mean()[None]).tolist()
    return numbers


def _per_channel(name: str, values: Channels) -> Tensor:
    problem = InputError(
        f"{name} is {values!r}. Give one finite number, or one for each of 3 channels."
    )
    try:
        array = np.asarray(values.cpu() if isinstance(values, Tensor) else values, np.float64)
    except (TypeError, ValueError):
        raise problem from None
    if array.size not in (1, 3) or not np.isfinite(array).all():
        raise problem
    if name == "std" and array.min() <= 0:
        raise InputError(f"std is {values!r}. Give numbers above zero.")
    return torch.tensor(array).view(-1, 1, 1)
