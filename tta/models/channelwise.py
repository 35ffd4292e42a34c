"""Two per-channel operations whose derivatives, of any order, are again these two.

BatchNorm written with them can be differentiated three times, and every pass over the activations
is one of PyTorch's fused BatchNorm kernels, several times faster than broadcasts and sums.
"""

from typing import Any

import torch
from torch import Tensor


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.save_for_backward(x, scale)
        mean, variance = torch.zeros_like(scale), torch.ones_like(scale)
        scale, shift = scale.contiguous(), shift.contiguous()
        return torch.native_batch_norm(x, scale, shift, mean, variance, False, 0, 0)[0]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, scale = ctx.saved_tensors
        return affine(dy, scale, torch.zeros_like(scale)), *sums(dy, x)


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(a, b)
        ctx.square = a is b
        zeros, ones = a.new_zeros(a.shape[1]), a.new_ones(a.shape[1])
        # The gradients for a BatchNorm's scale and shift, at mean 0 and variance 1, are these sums.
        return torch.ops.aten.native_batch_norm_backward(
            a, b, ones, None, None, zeros, ones, True, 0, [False, True, True]
        )[1:]

    @staticmethod
    def backward(ctx: Any, d_products: Tensor, d_total: Tensor) -> tuple[Tensor, Tensor | None]:
        a, b = ctx.saved_tensors
        if ctx.square:
            return affine(a, 2 * d_products, d_total), None
        return affine(b, d_products, d_total), affine(a, d_products, torch.zeros_like(d_total))


def affine(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """x·scale + shift, with one scale and shift for each channel of N × C × … values."""
    return _Affine.apply(x, scale, shift)


def sums(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Σ a·b and Σ a, for each channel."""
    return _Sums.apply(a, b)
