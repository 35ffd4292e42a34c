"""A run's model: from a name or a module to the description that enters the run's key."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import nn

from tta.adapter.adapter import adapt, count_classes
from tta.adapter.normalisation import Channels, carried_by, for_pixels, normalisation
from tta.data.dataset import Dataset
from tta.data.datasets import DATASETS
from tta.errors import InputError
from tta.files import short_hash, weight_hash
from tta.layers import anatomy
from tta.layers.copies import working_copy
from tta.models.architectures.backbones import from_timm
from tta.models.catalogue import MODELS
from tta.models.published import CHECKPOINTS
from tta.models.recipes import Norm, OwnModel, Pretrained, Recipe, Source
from tta.snapshot import Snapshot


class ModelSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    source: Source
    snapshot: Snapshot | None = Field(default=None, exclude=True, repr=False)  # of an `OwnModel`


@dataclass(frozen=True)
class Shape:
    """What a model was made for."""

    classes: int
    side: int


def named_model(name: str) -> tuple[ModelSpec, Shape]:
    """One of the book's, or else one of timm's."""
    if name not in MODELS:
        return _of_timm(name)
    source = MODELS[name]
    if isinstance(source, Recipe):
        dataset = DATASETS[source.dataset]
    else:
        dataset = DATASETS[CHECKPOINTS[name].dataset if name in CHECKPOINTS else "imagenet"]
    return ModelSpec(name=name, source=source), Shape(dataset.classes, dataset.side)


def preprocessing_of(name: str) -> Mapping[str, Any]:
    """What a named model's weights carry, known without loading them."""
    import timm

    source = named_model(name)[0].source
    if not isinstance(source, Pretrained):
        return {}
    config = timm.get_pretrained_cfg(source.timm_name)
    return config.to_dict() if config else {}


@functools.cache
def _of_timm(name: str) -> tuple[ModelSpec, Shape]:
    with torch.random.fork_rng(devices=[]):
        model = from_timm(name, pretrained=False)
    config = carried_by(model)
    architecture = config["architecture"]
    tagged = f"{architecture}.{config['tag']}" if config.get("tag") else architecture
    source = Pretrained(tagged, architecture, anatomy.is_transformer(model), _norm_of(model))
    return ModelSpec(name=tagged, source=source), Shape(model.num_classes, config["input_size"][-1])


def own_model(
    module: nn.Module, side: int, mean: Channels, std: Channels, dataset: Dataset
) -> tuple[ModelSpec, Shape]:
    """A copy of a user's module as it is now. Unless told, it gets `dataset`'s normalisation."""
    original, module = module, working_copy(module).cpu()
    state = module.state_dict()
    if not state:
        raise InputError(
            f"The model, a {type(module).__name__}, has no weights. Give a classifier."
        )
    snapshot = Snapshot.of(module, f"The model {type(module).__name__}")
    noise = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    classes = count_classes(original, noise[0], dense=dataset.dense)
    # `forward` may read something that no copy holds and no name gives away. The logits show it.
    logits = adapt(module, "source")(noise).nan_to_num(neginf=0)
    by_place = logits.flatten() * torch.arange(logits.numel()).cos()  # the order counts too
    structure = short_hash(f"{snapshot.fingerprint} {logits.std():.4g} {by_place.mean():.4g}")
    numbers = for_pixels(normalisation(module, mean, std, default=(dataset.mean, dataset.std)))
    source = OwnModel(
        weights=weight_hash(state),
        structure=structure,
        architecture=type(module).__name__,
        transformer=anatomy.is_transformer(module),
        norm=_norm_of(module),
        mean=tuple(numbers["mean"]),
        std=tuple(numbers["std"]),
    )
    name = f"{source.architecture}-{short_hash(repr(source))[:8]}"
    return ModelSpec(name=name, source=source, snapshot=snapshot), Shape(classes, side)


def _norm_of(model: nn.Module) -> Norm:
    if anatomy.batch_norms(model):
        return "batch"
    return "group" if any(isinstance(m, nn.GroupNorm) for m in model.modules()) else "layer"
