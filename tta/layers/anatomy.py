"""Finding the parts of any model: its logits, its norm layers and its classifier."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from tta.errors import InputError
from tta.losses import widen

LinearLayer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d

_LAST_STAGE = re.compile(r"(^|\.)layer4\.")
# Blocks 9 to 11 as timm, torchvision and transformers name them, and a norm outside all blocks.
_TOP_OF_TRANSFORMER = re.compile(
    r"(blocks\.|encoder_layer_|layers?\.)(9|10|11)\.|(^|\.)(?<!embed\.)(norm|fc_norm|ln|layernorm)$"
)


def logits_of(output: Any) -> Tensor:
    """The logits in a model's output: a tensor, `.logits`, `["out"]` or a tuple's first item."""
    logits = getattr(output, "logits", output)
    if isinstance(logits, Mapping):
        logits = logits.get("logits", logits.get("out"))
    elif isinstance(logits, tuple | list) and logits:
        logits = logits[0]
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        found = logits.dtype if isinstance(logits, Tensor) else type(output).__name__
        raise InputError(
            f"The model returned {found}. Make it return logits, as a tensor or as `.logits`."
        )
    return widen(logits)


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


def is_transformer(model: nn.Module) -> bool:
    return any(
        hasattr(module, "num_heads") or hasattr(module, "num_attention_heads")
        for module in model.modules()
    )


def norm_layers(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if _is_norm(module)}


def norm_parameters(
    model: nn.Module, low_only: bool = False, but: Collection[nn.Module] = ()
) -> list[nn.Parameter]:
    """Scale and shift of every norm layer; with `low_only`, SAR's set, without the top layers."""
    layers = {name: layer for name, layer in norm_layers(model).items() if layer not in but}
    if low_only:
        top = _TOP_OF_TRANSFORMER if is_transformer(model) else _LAST_STAGE
        layers = {name: layer for name, layer in layers.items() if not top.search(name)} or layers
    return list(dict.fromkeys(p for layer in layers.values() for p in layer.parameters(False)))


def _is_norm(module: nn.Module) -> bool:
    # The norm layers of torch, timm and others share no base class, only the word, and
    # parameters with one value per channel.
    if isinstance(module, nn.LayerNorm | nn.RMSNorm):
        return True
    named_so = any("Norm" in cls.__name__ for cls in type(module).__mro__)
    return named_so and all(p.squeeze().ndim <= 1 for p in module.parameters(False))


def linear_layers(model: nn.Module) -> list[LinearLayer]:
    return [module for module in model.modules() if isinstance(module, LinearLayer)]


@torch.enable_grad()
def last_linear_layers(
    model: nn.Module, to_logits: Callable[[Tensor], Tensor], images: Tensor
) -> list[LinearLayer]:
    """The linear layers that write the logits, whatever their names: usually one, maybe none.

    The graph is cut after each linear layer, so only the last ones on the way to the logits get a
    gradient. That passes over auxiliary heads.
    """
    cuts: list[tuple[LinearLayer, Tensor]] = []

    def cut(layer: Any, inputs: Any, output: Tensor) -> Tensor:
        cuts.append((layer, output.detach().requires_grad_()))
        return cuts[-1][1].clone()

    hooks = [layer.register_forward_hook(cut) for layer in linear_layers(model)]
    with removing(hooks):
        logits = to_logits(images.clone())
    if not (logits.requires_grad and cuts):
        return []
    gradients = torch.autograd.grad(logits.sum(), [end for _, end in cuts], allow_unused=True)
    last = [layer for (layer, _), g in zip(cuts, gradients, strict=True) if g is not None]
    return list(dict.fromkeys(last))


@contextmanager
def first_row_raised(layer: LinearLayer) -> Iterator[None]:
    """In the block, the first of the layer's outputs is higher than it should be."""

    def raised(_: Any, inputs: Any, output: Tensor) -> Tensor:
        output = output.clone()
        _channels_first(layer, output)[:, 0] += 10
        return output

    with layer.register_forward_hook(raised):
        yield


def _channels_first(layer: nn.Module, x: Tensor) -> Tensor:
    return x.movedim(-1, 1) if isinstance(layer, nn.Linear) and x.ndim > 2 else x


def classifier_weight(classifier: list[LinearLayer]) -> Tensor:
    """W, K × d. Convolutions are summed over their taps, and parallel heads are summed."""
    weights = [
        layer.weight.detach().reshape(*layer.weight.shape[:2], -1).sum(2) for layer in classifier
    ]
    if len({weight.shape for weight in weights}) > 1:  # heads on different features
        return torch.cat(weights, 1)
    return torch.stack(weights).sum(0)


@contextmanager
def inputs_of(layers: list[LinearLayer]) -> Iterator[list[Tensor]]:
    """What those layers read during the block, with the channels on axis 1."""
    inputs: list[Tensor] = []

    def keep(layer: nn.Module, arguments: Any) -> None:
        inputs.extend(_channels_first(layer, x) for x in arguments[:1])

    with removing([layer.register_forward_pre_hook(keep) for layer in layers]):
        yield inputs


@contextmanager
def removing(hooks: list[Any]) -> Iterator[None]:
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


@contextmanager
def differentiable_in_eval(layers: list[nn.RNNBase]) -> Iterator[None]:
    """cuDNN has no backward pass for these in `eval()` mode. Without dropout, training is equal."""
    dropouts = [layer.dropout for layer in layers]
    for layer in layers:
        layer.training, layer.dropout = True, 0.0
    try:
        yield
    finally:
        for layer, dropout in zip(layers, dropouts, strict=True):
            layer.training, layer.dropout = False, dropout
