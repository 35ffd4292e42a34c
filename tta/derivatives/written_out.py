"""Layers written out in simpler operations, for ReTTA's third derivatives.

PyTorch's `batch_norm` and `instance_norm` refuse those, and `layer_norm` gets them silently wrong.
Its `conv2d` computes derivatives that nobody needs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.utils import _pair

from tta.substitution import Substitutes


def _standardised(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    centred = x - x.mean(tuple(axes), keepdim=True)
    return centred * ((centred * centred).mean(tuple(axes), keepdim=True) + eps).rsqrt()


def _scaled(y: Tensor, layer: dict[str, Any]) -> Tensor:
    """By a weight and a bias for each channel."""
    shape = (-1, *[1] * (y.ndim - 2))
    y = y if layer["weight"] is None else y * layer["weight"].view(shape)
    return y if layer["bias"] is None else y + layer["bias"].view(shape)


def _by_stored(x: Tensor, mean: Tensor, var: Tensor, layer: dict[str, Any]) -> Tensor:
    scale = (var + layer["eps"]).rsqrt()
    return _scaled(_scaled(x, {"weight": scale, "bias": -mean * scale}), layer)


def _batch_norm(x: Tensor, stored_mean: Tensor, stored_var: Tensor, **layer: Any) -> Tensor:
    if x.numel() == x.shape[1]:  # one value has no variance
        return _by_stored(x, stored_mean, stored_var, layer)
    return _scaled(_standardised(x, (0, *range(2, x.ndim)), layer["eps"]), layer)


def _group_norm(x: Tensor, num_groups: int, **layer: Any) -> Tensor:
    groups = x.unflatten(1, (num_groups, -1))
    return _scaled(_standardised(groups, range(2, groups.ndim), layer["eps"]).flatten(1, 2), layer)


def _instance_norm(x: Tensor, **layer: Any) -> Tensor:
    if not layer["use_input_stats"]:
        return _by_stored(x, layer["running_mean"], layer["running_var"], layer)
    return _group_norm(x, x.shape[1], **layer).contiguous()  # as PyTorch leaves it


def _layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    y = _standardised(x, range(-len(normalized_shape), 0), eps)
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
    torch.conv2d: _conv2d,
    F.batch_norm: _batch_norm,
    F.group_norm: _group_norm,
    F.instance_norm: _instance_norm,
    F.layer_norm: _layer_norm,
    torch.layer_norm: _layer_norm,
}
"""The same values as `norms.BATCH` gives."""
