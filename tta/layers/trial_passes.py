"""Making sure, on two images, that a method really reaches a model's norm layers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from tta.errors import InputError
from tta.files import is_library
from tta.layers import anatomy, norms
from tta.substitution import substituting


@contextmanager
def _calls_of(modules: list[nn.Module]) -> Iterator[list[tuple[nn.Module, Any, bool]]]:
    """Each call in the block: the module, its arguments, and whether gradients were on."""
    calls: list[tuple[nn.Module, Any, bool]] = []

    def note(module: nn.Module, arguments: Any) -> None:
        calls.append((module, arguments, torch.is_grad_enabled()))

    with anatomy.removing([module.register_forward_pre_hook(note) for module in modules]):
        yield calls


def _name(model: nn.Module, layer: nn.Module) -> str:
    name = next(name for name, module in model.named_modules() if module is layer)
    return f"{name!r}, a {type(layer).__name__},"


def require_batch_statistics(model: nn.Module, images: Tensor) -> None:
    """Refuse a layer with running statistics that does not ask `F.batch_norm` to use them."""
    layers = [
        module
        for module in model.modules()
        if isinstance(getattr(module, "running_mean", None), Tensor)
        and not isinstance(module, _InstanceNorm)
    ]
    asked: set[nn.Module] = set()

    def batch_norm(x: Tensor, running_mean: Tensor | None, *rest: Any, **more: Any) -> Tensor:
        asked.update(module for module, _, _ in calls[-1:])
        return F.batch_norm(x, running_mean, *rest, **more)

    with torch.no_grad(), _calls_of(layers) as calls, substituting({F.batch_norm: batch_norm}):
        model(images.clone())
    for layer, _, _ in calls:
        if layer not in asked:
            raise InputError(
                f"The layer {_name(model, layer)} does its own arithmetic, so it would go on using "
                "its stored statistics. Make it call `F.batch_norm`, or use source or steady."
            )


def beyond_gradients(model: nn.Module, images: Tensor) -> list[str]:
    """The names of the trainable tensors that a pass uses, but no gradient reaches.

    It refuses activation checkpointing that would hide a layer, or repeat it in another mode.
    """
    layers = [module for module in model.modules() if list(module.parameters(False))]
    with torch.enable_grad(), _calls_of(layers) as calls, suppress(RuntimeError):
        logits = anatomy.logits_of(model(images.detach().clone().requires_grad_().clone()))
        forward = len(calls)
        logits.sum().backward()
        hidden = {layer for layer, _, with_gradient in calls[:forward] if not with_gradient}
        for layer, _, _ in calls[forward:]:
            if layer in hidden or isinstance(layer, _BatchNorm | nn.Conv2d):
                raise InputError(
                    f"The layer {_name(model, layer)} runs under activation checkpointing, which "
                    "hides it from adaptation. Build the model without `torch.utils.checkpoint`."
                )
    used = {p for layer, _, _ in calls for p in layer.parameters(False) if p.requires_grad}
    names = [name for name, p in model.named_parameters() if p in used and p.grad is None]
    model.zero_grad()
    return names


def false_norms(model: nn.Module, images: Tensor) -> set[nn.Module]:
    """A user's layers that are named like norm layers, but pass their input's scale on.

    One that standardises the input with learnt constants is such a layer, and must not train.
    """
    known = _BatchNorm | _InstanceNorm | nn.GroupNorm | nn.LayerNorm | nn.RMSNorm
    suspects = [
        module
        for module in anatomy.norm_layers(model).values()
        if not (isinstance(module, known) or is_library(type(module).__module__))
        and list(module.parameters(False))
    ]
    if not suspects:
        return set()
    # Made up, since the first batch's own images may be blank.
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0)).to(images)
    with torch.no_grad(), substituting(norms.BATCH):
        with _calls_of(suspects) as calls:
            model(noise)
        found = {layer for layer, arguments, _ in calls if _passes_scale_on(layer, arguments)}
    for layer in found:
        warnings.warn(
            f"The layer {_name(model, layer)} does not normalise its input, so it is not trained.",
            stacklevel=1,
        )
    return found


def _passes_scale_on(layer: nn.Module, arguments: Any) -> bool:
    if not (arguments and isinstance(arguments[0], Tensor)):
        return False
    x = arguments[0] / arguments[0].std().clamp(min=1e-12)
    small, large = (layer(scale * x, *arguments[1:]) for scale in (10, 1000))
    return isinstance(small, Tensor) and bool(large.norm() > 10 * small.norm())
