"""The module that a name stands for, with its weights."""

from pathlib import Path

from torch import Tensor, nn

from tta.adapter.adapter import adapt
from tta.adapter.normalisation import carried_by
from tta.errors import InputError, note
from tta.files import RESULTS, cache_dir
from tta.inputs.model_names import outside_model
from tta.layers import anatomy
from tta.layers.copies import working_copy
from tta.models.catalogue import MODELS
from tta.models.weight_files import load_weights, read_weights
from tta.runs.model_spec import named_model
from tta.runs.workspace import Workspace


def load_model(name: str, weights: Path | None = None, key: str | None = None) -> nn.Module:
    """One of the book's, one of a library's, or whatever `module:function` returns."""
    if name not in MODELS:
        return outside_model(name, weights, key)
    (spec, shape), workspace = named_model(name), Workspace(RESULTS, cache_dir())
    if workspace.needs_training(spec):
        raise InputError(f"{name} has no checkpoint here. Run `tta train {name}`.")
    source = workspace.load_model(spec)
    model = working_copy(source.model)
    if weights:
        load_weights(model, read_weights(weights, key), str(weights))
    own = {"input_size": (3, shape.side, shape.side), "mean": source.mean, "std": source.std}
    model.pretrained_cfg = {**carried_by(model), **own}  # type: ignore[assignment]
    return model


def warn_if_untrained(model: nn.Module, images: Tensor) -> None:
    """Training moves every norm layer off its first values, and makes a model sure of something."""
    values = [p.detach().flatten() for p in anatomy.norm_parameters(model)]
    as_built = bool(values) and all(len(p.unique()) == 1 for p in values)
    probabilities = adapt(model, "source")(images).softmax(1)
    chance = 1 / probabilities.shape[1]
    if as_built or probabilities.max() < min(3 * chance, chance + 0.06):
        note("Warning: the model looks untrained. Did you mean to load weights, as by --weights?")
