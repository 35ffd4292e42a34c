"""What the usual operations of ResNets and ViTs do to a jet.

A rule takes the arguments of its PyTorch function, with a `Jet` for each tensor that has
derivatives. Where it cannot be sure of the result it raises `NoRule`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.derivatives import jets
from tta.derivatives.jets import Jet
from tta.derivatives.norm_jet import norm_jet


class NoRule(Exception):
    """The model does something that jets cannot follow."""


def _require(condition: object) -> None:
    if not condition:
        raise NoRule


def _require_only_first_varies(x: Any, *others: Any) -> None:
    _require(isinstance(x, Jet) and not any(isinstance(other, Jet) for other in others))


def _linear(function: Callable[..., Any], x: Jet, *args: Any, **kwargs: Any) -> Any:
    _require_only_first_varies(x, *args, *kwargs.values())
    parts = [function(part, *args, **kwargs) for part in x]
    if isinstance(parts[0], tuple):
        return tuple(Jet(*piece) for piece in zip(*parts, strict=True))
    _require(parts[0].dtype == x.value.dtype)
    return Jet(*parts)


def _view(x: Jet, *sizes: Any) -> Jet:
    value = x.value.view(*sizes)
    _require(value.dtype == x.value.dtype)
    return Jet(value, x.first.reshape(value.shape), x.second.reshape(value.shape))


def _with_bias(
    function: Callable[..., Tensor], x: Jet, weight: Tensor, bias: Tensor | None = None, *more: Any
) -> Jet:
    _require_only_first_varies(x, weight, bias)
    derivatives = (function(part, weight, None, *more) for part in (x.first, x.second))
    return Jet(function(x.value, weight, bias, *more), *derivatives)


def _add(a: Any, b: Any) -> Jet:
    return jets.add(a, b) if isinstance(a, Jet) else jets.add(b, a)


def _add_in_place(a: Jet, b: Any) -> Jet:
    _require(isinstance(a, Jet))
    if isinstance(b, Jet):
        return Jet(a.value.add_(b.value), a.first + b.first, a.second + b.second)
    return Jet(a.value.add_(b), a.first, a.second)


def _multiply(times: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Jet:
    if isinstance(a, Jet) and isinstance(b, Jet):
        return jets.product(a, b, times)
    return a.map(lambda part: times(part, b)) if isinstance(a, Jet) else b.map(partial(times, a))


def _concatenate(pieces: Sequence[Any], dim: int = 0) -> Jet:
    as_jets = [piece if isinstance(piece, Jet) else jets.constant(piece) for piece in pieces]
    return Jet(*(torch.cat(parts, dim) for parts in zip(*as_jets, strict=True)))


def _dropout(x: Jet, p: float = 0.5, training: bool = True, inplace: bool = False) -> Jet:
    _require(not training or p == 0)
    return x


def _relu(x: Jet, inplace: bool = False) -> Jet:
    value = x.value.relu_() if inplace else x.value.relu()
    gate = partial(torch.ops.aten.threshold_backward, self=value.detach(), threshold=0)
    return Jet(value, gate(x.first), gate(x.second))


def _gelu(x: Jet, approximate: str = "none") -> Jet:
    _require(approximate == "none")
    return jets.gelu(x)


def _max_pool(x: Jet, *args: Any, return_indices: bool = False, **kwargs: Any) -> Jet:
    _require(not return_indices)
    value, chosen = F.max_pool2d_with_indices(x.value, *args, **kwargs)
    at_chosen = (part.flatten(-2).gather(-1, chosen.flatten(-2)) for part in (x.first, x.second))
    return Jet(value, *(part.view(value.shape) for part in at_chosen))


def _attention(
    query: Jet, key: Jet, value: Jet, scale: float | None = None, **switches: Any
) -> Jet:
    _require(all(isinstance(x, Jet) for x in (query, key, value)))
    _require(not any(isinstance(x, Tensor | Jet) or x for x in switches.values()))  # masks, dropout
    factor = query.value.shape[-1] ** -0.5 if scale is None else scale
    query, key = query.map(lambda part: factor * part), key.map(lambda part: part.mT.contiguous())
    weights = jets.softmax(jets.product(query, key, torch.matmul), -1)
    return jets.product(weights, value.map(Tensor.contiguous), torch.matmul)


def _layer_norm(
    x: Jet,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Jet:
    _require_only_first_varies(x, weight, bias)
    y = jets.standardised(x, range(-len(normalized_shape), 0), eps)
    y = y if weight is None else y.map(weight.mul)
    return y if bias is None else jets.add(y, bias)


def _group_norm(x: Jet, num_groups: int | None, **layer: Any) -> Jet:
    weight, bias = layer["weight"], layer["bias"]
    _require_only_first_varies(x, weight, bias)
    _require(x.value.ndim == 4 and weight is not None and bias is not None)
    return norm_jet(x, num_groups, weight, bias, layer["eps"])


def _batch_norm(x: Jet, stored_mean: Tensor, stored_variance: Tensor, **layer: Any) -> Jet:
    _require(x.value.numel() > x.value.shape[1])  # one value has no variance
    return _group_norm(x, None, **layer)


_LINEAR = (
    *(Tensor.reshape, Tensor.flatten, torch.flatten, Tensor.squeeze, Tensor.unsqueeze),
    *(Tensor.permute, Tensor.transpose, Tensor.contiguous, Tensor.to, Tensor.float),
    *(Tensor.__getitem__, Tensor.unbind, Tensor.mean, torch.mean, Tensor.sum),
    *(F.avg_pool2d, F.adaptive_avg_pool2d, F.interpolate),
)

RULES: dict[Callable[..., Any], Callable[..., Any]] = {
    **{function: partial(_linear, function) for function in _LINEAR},
    Tensor.view: _view,
    torch.conv2d: partial(_with_bias, torch.conv2d),
    F.linear: partial(_with_bias, F.linear),
    Tensor.add: _add,
    Tensor.add_: _add_in_place,
    Tensor.mul: partial(_multiply, torch.mul),
    Tensor.matmul: partial(_multiply, torch.matmul),
    torch.cat: _concatenate,
    F.dropout: _dropout,
    F.relu: _relu,
    Tensor.relu_: partial(_relu, inplace=True),
    F.gelu: _gelu,
    F.max_pool2d: _max_pool,
    Tensor.softmax: jets.softmax,
    F.scaled_dot_product_attention: _attention,
    F.layer_norm: _layer_norm,
    F.batch_norm: _batch_norm,
    F.group_norm: _group_norm,
}
