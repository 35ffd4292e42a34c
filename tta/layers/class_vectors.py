"""The classifier of a zero-shot model, whose logits are its features times fixed class vectors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta.substitution import Call, Substitutes, keeping_last_call

PRODUCTS = (F.linear, torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.mm, Tensor.mm)

Pass = Callable[[Tensor, Substitutes], Tensor]  # from images and a mode to the model's output


def _factors(product: Call) -> tuple[Tensor, Tensor]:
    """A and B, where the product is A·Bᵀ."""
    function, (first, second, *_) = product
    return first, second if function is F.linear else second.t()


@dataclass(frozen=True)
class ClassVectors:
    layer: nn.Linear  # no part of the model, but it gives the same logits from the features
    features_at: int  # which of the last product's two factors comes from the images
    image_side: frozenset[str]  # the names of the parameters that shape the features alone

    def features_in(self, product: Call) -> Tensor:
        return _factors(product)[self.features_at]


@torch.enable_grad()
def find_class_vectors(
    model: nn.Module, run: Pass, images: Tensor, last: Call
) -> ClassVectors | None:
    """None for a model that ends in a linear layer, or whose logits are no such product."""
    (function, factors), kept = last, list[Call]()
    if [getattr(x, "ndim", 0) for x in factors[:2]] != [2, 2]:
        return None
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    if function is F.linear and any(factors[1] is layer.weight for layer in layers):
        return None

    start = images.detach().clone().requires_grad_()
    parameters = {name: p for name, p in model.named_parameters() if p.is_floating_point()}
    with suppress(RuntimeError), _with_gradients(list(parameters.values())):
        logits = run(start.clone(), keeping_last_call(PRODUCTS, kept, {})).detach()
        factors = _factors(kept[0])
        sources = [_sources(factor, {"": start, **parameters}) for factor in factors]
        if ("" in sources[0]) == ("" in sources[1]):
            return None
        at = int("" in sources[1])
        if layer := _as_layer(factors[at].detach(), factors[1 - at].detach(), logits):
            return ClassVectors(layer, at, frozenset(sources[at] - sources[1 - at]))
    return None


def _as_layer(features: Tensor, vectors: Tensor, logits: Tensor) -> nn.Linear | None:
    """After the product, CLIP multiplies by one number, and SigLIP also adds one."""
    products = (features @ vectors.T).to(logits)
    if products.shape != logits.shape:
        return None
    centred = products - products.mean()
    scale = (centred * logits).sum() / centred.square().sum()
    shift = logits.mean() - scale * products.mean()
    if not (scale * products + shift).allclose(logits, atol=1e-3 * float(logits.abs().max())):
        return None
    layer = nn.Linear(vectors.shape[1], len(vectors), device="meta")
    layer.weight = nn.Parameter(scale * vectors, requires_grad=False)
    layer.bias = nn.Parameter(shift.repeat(len(vectors)), requires_grad=False)
    return layer


def _sources(value: Tensor, candidates: dict[str, Tensor]) -> set[str]:
    """The names of those that `value` was computed from."""
    if not value.requires_grad:
        return set()
    tensors = list(candidates.values())
    found = torch.autograd.grad(value.sum(), tensors, retain_graph=True, allow_unused=True)
    return {name for name, gradient in zip(candidates, found, strict=True) if gradient is not None}


@contextmanager
def _with_gradients(parameters: list[Any]) -> Iterator[None]:
    frozen = [p.requires_grad_() for p in parameters if not p.requires_grad]
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)
