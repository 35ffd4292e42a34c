"""Source models on disk: safetensors, with the recipe and the preprocessing in the header."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from tta.errors import InputError
from tta.files import atomic_write, weight_hash
from tta.models.architectures.backbones import statistics
from tta.models.recipes import Recipe
from tta.models.training import untrained_model

FORMAT = 1


@dataclass(frozen=True)
class SourceModel:
    """A model with what travels with its weights."""

    model: nn.Module
    mean: tuple[float, ...]
    std: tuple[float, ...]
    weights: str  # their hash
    clean_error: float | None = None


def save_checkpoint(
    path: Path, model: nn.Module, recipe: Recipe, clean_error: float, trained_on: dict[str, Any]
) -> None:
    mean, std = statistics(recipe)
    header = {
        "format": FORMAT,
        "recipe": asdict(recipe),
        "mean": mean,
        "std": std,
        "clean_error": round(clean_error, 2),
        "trained_on": trained_on,
    }
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"energy-tta": json.dumps(header)}))


def load_checkpoint(path: Path, recipe: Recipe) -> SourceModel:
    """All of the weights in `path`, which must have been trained by `recipe`."""
    remedy = "Restore it, or delete it and it will be trained again."
    model = untrained_model(recipe)
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["energy-tta"])
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has format {header['format']}. Upgrade energy-tta to read it."
            )
        if Recipe(**header["recipe"]) != recipe:
            raise InputError(f"{path} was trained by another recipe: {header['recipe']}. {remedy}")
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole checkpoint ({error}). {remedy}") from error
    mean, std = tuple(header["mean"]), tuple(header["std"])
    model.pretrained_cfg = {"mean": mean, "std": std}  # type: ignore[assignment]
    return SourceModel(
        model.eval(), mean, std, weight_hash(model.state_dict()), header["clean_error"]
    )
