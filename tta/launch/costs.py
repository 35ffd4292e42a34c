"""What a run asks of a machine, counted on an untrained copy of its model."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tta.models.architectures.backbones import from_timm
from tta.models.published import CHECKPOINTS
from tta.models.recipes import Pretrained, Recipe, WeightFile
from tta.models.training import untrained_model
from tta.runs.model_spec import ModelSpec
from tta.runs.run import Run

_GPU_CONTEXT = 2**30  # bytes that a process takes on a GPU before it holds any tensor
_COPIES_OF_WEIGHTS = 6  # the source's, the adapter's, one to reset to, a gradient, two moments
_GRAPHS = {"retta": 2, "tea": 2, "deyo": 2, "rotta": 2}  # held at once, in passes of TENT's


class Size(NamedTuple):
    """Of a model on one image. All are zero for a user's module that a record only names."""

    weights: int = 0
    multiplications: int = 0  # in convolutions and linear layers
    activations: int = 0


_SIZES: dict[tuple[Any, ...], Size] = {}


def size_of(run: Run) -> Size:
    facts = run.shift.facts
    shape = (facts.side, 2 * facts.side if facts.dense else facts.side)  # a street's frame is wide
    key = (run.model.source, shape)
    if not _SIZES.get(key, Size()).weights:
        with torch.random.fork_rng(devices=[]):
            model = _untrained(run.model)
        _SIZES[key] = Size() if model is None else measure(model, torch.zeros(2, 3, *shape))
    return _SIZES[key]


def views_of(run: Run) -> int:
    """How many copies of each image the method passes through the model."""
    views = run.method.options.get("views")
    return views if isinstance(views, int) and not run.method.fingerprint else 1


def memory_of(run: Run) -> int:
    """A rough upper bound in bytes, in float32."""
    size, name = size_of(run), run.method.name
    images = views_of(run) if name in ("memo", "ttt") else run.stream.batch_size
    if name == "shot_offline":  # it gets its stream as one batch, and splits that
        images = run.method.options["batch_size"]
    numbers = _COPIES_OF_WEIGHTS * size.weights + _GRAPHS.get(name, 1) * images * size.activations
    return _GPU_CONTEXT + 4 * numbers


def measure(model: nn.Module, images: Tensor) -> Size:
    """It leaves hooks on the model."""
    multiplications = activations = 0

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal multiplications, activations
        if isinstance(output, Tensor) and not isinstance(layer, nn.Identity | nn.Dropout):
            activations += output[0].numel()
        if isinstance(layer, nn.Conv2d | nn.Linear):
            multiplications += output[0].numel() * layer.weight[0].numel()

    for layer in model.modules():
        if not any(layer.children()):
            layer.register_forward_hook(count)
    with torch.no_grad():
        model.eval()(images)
    return Size(sum(p.numel() for p in model.parameters()), multiplications, activations)


def _untrained(model: ModelSpec) -> nn.Module | None:
    source = model.source
    if isinstance(source, Recipe):
        return untrained_model(source)
    if isinstance(source, Pretrained):
        return from_timm(source.timm_name, pretrained=False)
    if isinstance(source, WeightFile):
        return CHECKPOINTS[model.name].build()
    return model.snapshot.load().float() if model.snapshot else None
