"""Layers written out in simpler operations, for ReTTA's third derivatives.

PyTorch's `batch_norm` and `instance_norm` refuse those, and `layer_norm` gets them silently wrong.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.models.channelwise import affine, sums
from tta.models.substitution import Substitutes


def _standardised(x: Tensor, first_axis: int, eps: float) -> Tensor:
    axes = tuple(range(first_axis, x.ndim))
    centred = x - x.mean(axes, keepdim=True)
    return centred * ((centred * centred).mean(axes, keepdim=True) + eps).rsqrt()


def _normalised(x: Tensor, mean: Tensor, var: Tensor, layer: dict[str, Any]) -> Tensor:
    scale = (var + layer["eps"]).rsqrt()
    scale = scale if layer["weight"] is None else scale * layer["weight"]
    return affine(x, scale, (0 if layer["bias"] is None else layer["bias"]) - mean * scale)


def _batch_norm(x: Tensor, stored_mean: Tensor, stored_var: Tensor, **layer: Any) -> Tensor:
    count = x.numel() // x.shape[1]
    if count == 1:  # one value has no variance
        return _normalised(x, stored_mean, stored_var, layer)
    # Any constant may be subtracted. Without this one, E[x²] − E[x]² would lose digits.
    x = x - (sums(x.detach(), x.detach())[1] / count).view(-1, *[1] * (x.ndim - 2))
    squares, total = sums(x, x)
    return _normalised(x, total / count, squares / count - (total / count) ** 2, layer)


def _instance_norm(x: Tensor, **layer: Any) -> Tensor:
    if not layer["use_input_stats"]:
        return _normalised(x, layer["running_mean"], layer["running_var"], layer)
    zeros = x.new_zeros(x.shape[1])
    y = _standardised(x, 2, layer["eps"])
    return _normalised(y, zeros, torch.ones_like(zeros), layer | {"eps": 0})


def _layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    y = _standardised(x, x.ndim - len(normalized_shape), eps)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


class _Relu(torch.autograd.Function):
    """PyTorch's own has a second derivative of zeros, which it stores and propagates."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, inplace: bool) -> Tensor:
        if inplace:
            ctx.mark_dirty(x)
        ctx.save_for_backward(y := x.relu_() if inplace else x.relu())
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(dy, ctx.saved_tensors[0].detach(), 0), None


def _hardsigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    y = (x / 6 + 0.5).clamp(0, 1)
    return x.copy_(y) if inplace else y


WRITTEN_OUT: Substitutes = {
    F.hardsigmoid: _hardsigmoid,  # PyTorch's has no second derivative
    F.relu: lambda x, inplace=False: _Relu.apply(x, inplace),
    Tensor.relu_: lambda x: _Relu.apply(x, True),
    F.batch_norm: _batch_norm,
    F.instance_norm: _instance_norm,
    F.layer_norm: _layer_norm,
    torch.layer_norm: _layer_norm,
}
"""The same values as `norms.BATCH` gives."""
