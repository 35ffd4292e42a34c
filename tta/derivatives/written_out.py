"""Layers written out in simpler operations, for ReTTA's third derivatives.

PyTorch's `batch_norm` and `instance_norm` refuse those, and `layer_norm` gets them silently wrong.
Its `group_norm` is right but slow, and `conv2d` and `relu` compute derivatives that nobody needs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.utils import _pair

from tta.kernels import affine, sums
from tta.substitution import Substitutes


def _normalised(x: Tensor, mean: Tensor, var: Tensor, layer: dict[str, Any]) -> Tensor:
    scale = (var + layer["eps"]).rsqrt()
    scale = scale if layer["weight"] is None else scale * layer["weight"]
    y = affine(x, scale, (0 if layer["bias"] is None else layer["bias"]) - mean * scale)
    return y.contiguous() if x.is_contiguous() else y  # the model may go on to call `.view`


def _batch_norm(x: Tensor, stored_mean: Tensor, stored_var: Tensor, **layer: Any) -> Tensor:
    count = x.numel() // x.shape[1]
    if count == 1:  # one value has no variance
        return _normalised(x, stored_mean, stored_var, layer)
    # Any constant may be subtracted. Without this one, E[x²] − E[x]² would lose digits.
    x = x - (sums(x.detach(), x.detach())[1] / count).view(-1, *[1] * (x.ndim - 2))
    squares, total = sums(x, x)
    return _normalised(x, total / count, squares / count - (total / count) ** 2, layer)


def _group_norm(x: Tensor, num_groups: int, **layer: Any) -> Tensor:
    def group_mean(total: Tensor) -> Tensor:
        groups = total.view(len(x), num_groups, -1)
        return (groups.mean(2, keepdim=True) / x.shape[2:].numel()).expand_as(groups).flatten(1)

    centre = group_mean(sums(x.detach(), x.detach(), per_image=True)[1])  # as in `_batch_norm`
    x = x - centre.view(*centre.shape, *[1] * (x.ndim - 2))
    square, mean = map(group_mean, sums(x, x, per_image=True))
    return _normalised(x, mean, square - mean**2, layer)


def _instance_norm(x: Tensor, **layer: Any) -> Tensor:
    if not layer["use_input_stats"]:
        return _normalised(x, layer["running_mean"], layer["running_var"], layer)
    return _group_norm(x, x.shape[1], **layer).contiguous()  # as PyTorch leaves it


def _layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    axes = tuple(range(-len(normalized_shape), 0))
    centred = x - x.mean(axes, keepdim=True)
    y = centred * ((centred * centred).mean(axes, keepdim=True) + eps).rsqrt()
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


class _FixedLinearMap(torch.autograd.Function):
    """Its derivative is its transpose at every input, so it stores no activations."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Callable, transpose: Callable) -> Tensor:
        ctx.maps = transpose, apply
        return apply(x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        return _FixedLinearMap.apply(dy, *ctx.maps), None, None


def _conv2d(*args: Any, **kwargs: Any) -> Tensor:
    """The second derivative of PyTorch's own includes the filters', even when they are frozen."""
    # nn.Conv2d passes all seven by position, and the padding may be a word such as "same".
    if len(args) != 7 or args[0].ndim != 4 or args[1].requires_grad or isinstance(args[4], str):
        return torch.conv2d(*args, **kwargs)
    x, weight, bias, stride, padding, dilation, groups = args
    geometry = _pair(stride), _pair(padding), _pair(dilation)
    like_x = torch.empty_like(x, device="meta")

    def convolve(x: Tensor) -> Tensor:
        return torch.conv2d(x, weight, None, *geometry, groups)

    def transpose(dy: Tensor) -> Tensor:
        unread = torch.empty_like(like_x, device=dy.device)  # gives the result's shape and layout
        return torch.ops.aten.convolution_backward(
            dy, unread, weight, None, *geometry, False, [0, 0], groups, [True, False, False]
        )[0]

    y = _FixedLinearMap.apply(x, convolve, transpose)
    return y if bias is None else y + bias[:, None, None]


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


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **more: Any,
) -> Tensor:
    """Fused attention has no second derivative, and PyTorch's switch for it is for all threads."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(
            ~attn_mask, -torch.inf
        )
    in_steps = torch.ops.aten._scaled_dot_product_attention_math
    return in_steps(query, key, value, attn_mask, dropout_p, is_causal, **more)[0]


def _multi_head_attention(*args: Any, **kwargs: Any) -> Any:
    """Asked for its weights, it works in steps."""
    kwargs["need_weights"] = True
    return F.multi_head_attention_forward(*args, **kwargs)


WRITTEN_OUT: Substitutes = {
    F.scaled_dot_product_attention: _attention,
    F.multi_head_attention_forward: _multi_head_attention,
    F.hardsigmoid: _hardsigmoid,  # PyTorch's has no second derivative
    F.relu: lambda x, inplace=False: _Relu.apply(x, inplace),
    Tensor.relu_: lambda x: _Relu.apply(x, True),
    torch.conv2d: _conv2d,
    F.batch_norm: _batch_norm,
    F.group_norm: _group_norm,
    F.instance_norm: _instance_norm,
    F.layer_norm: _layer_norm,
    torch.layer_norm: _layer_norm,
}
"""The same values as `norms.BATCH` gives."""
