"""BatchNorm for a jet in plain PyTorch, for where the CPU's kernel does not apply.

With c the centred input and s = weight · (variance + eps)^(−1/2), the product rule gives

    y₀ = s₀c₀ + bias      y₁ = s₀c₁ + s₁c₀      y₂ = s₀c₂ + 2s₁c₁ + s₂c₀

Autograd would keep and pass over the activations twice as often, so it gets only the small part:
how s follows from the moments of c.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tta.derivatives.jets import Jet, inverse_root
from tta.kernels import sums


def batch_norm_jet(x: Jet, weight: Tensor, bias: Tensor, eps: float) -> Jet:
    """Of N × C × H × W values, by the statistics of the batch."""
    return Jet(*_BatchNorm.apply(*x, weight, bias, eps))


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x0: Tensor, x1: Tensor, x2: Tensor, *layer: Any) -> tuple[Tensor, ...]:
        weight, bias, ctx.eps = layer
        c0, c1, c2 = (x - x.mean((0, 2, 3), keepdim=True) for x in (x0, x1, x2))
        ctx.count = x0.numel() // len(weight)
        pairs = (c0, c0), (c0, c1), (c1, c1), (c0, c2)
        moments = torch.stack([sums(*pair)[0] for pair in pairs]) / ctx.count
        ctx.save_for_backward(c0, c1, c2, moments, weight)
        s0, s1, s2 = _scales(moments, weight, ctx.eps)
        return (
            _mixed(bias, (s0, c0)),
            _mixed(torch.zeros_like(bias), (s0, c1), (s1, c0)),
            _mixed(torch.zeros_like(bias), (s0, c2), (2 * s1, c1), (s2, c0)),
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, g0: Tensor, g1: Tensor, g2: Tensor) -> tuple[Tensor | None, ...]:
        c0, c1, c2, *small = ctx.saved_tensors
        (g0c0, t0), (g1c1, t1), (g2c2, t2) = sums(g0, c0), sums(g1, c1), sums(g2, c2)
        d_scales = g0c0 + g1c1 + g2c2, sums(g1, c0)[0] + 2 * sums(g2, c1)[0], sums(g2, c0)[0]
        with torch.enable_grad():
            moments, weight = (tensor.detach().requires_grad_() for tensor in small)
            scales = tuple(_scales(moments, weight, ctx.eps))
            d_moments, d_weight = torch.autograd.grad(scales, (moments, weight), d_scales)
        (s0, s1, s2), (m00, m01, m11, m02) = scales, d_moments / ctx.count
        # Centring takes each gradient's mean away.
        u0, u1, u2 = (-total / ctx.count for total in (t0, t1, t2))
        through_scales = (s0, g0), (s1, g1), (s2, g2)
        return (
            _mixed(
                s0 * u0 + s1 * u1 + s2 * u2, *through_scales, (2 * m00, c0), (m01, c1), (m02, c2)
            ),
            _mixed(s0 * u1 + 2 * s1 * u2, (s0, g1), (2 * s1, g2), (m01, c0), (2 * m11, c1)),
            _mixed(s0 * u2, (s0, g2), (m02, c0)),
            d_weight,
            t0,
            None,
        )


def _scales(moments: Tensor, weight: Tensor, eps: float) -> Jet:
    m00, m01, m11, m02 = moments
    return inverse_root(Jet(m00 + eps, 2 * m01, 2 * (m11 + m02))).map(weight.mul)


def _mixed(offset: Tensor, *terms: tuple[Tensor, Tensor]) -> Tensor:
    """offset + Σ factor · values, with an offset and factors for each channel."""
    (factor, values), *rest = terms
    total = torch.empty_like(values)
    torch.addcmul(offset[:, None, None], values, factor[:, None, None], out=total)
    for factor, values in rest:
        total.addcmul_(values, factor[:, None, None])
    return total
