"""BatchNorm and GroupNorm for a jet. They differ only in who shares the statistics.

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


def norm_jet(x: Jet, groups: int | None, weight: Tensor, bias: Tensor, eps: float) -> Jet:
    """Of N × C × H × W values. Without `groups`, by the statistics of the batch."""
    return Jet(*_Norm.apply(*x, weight[:, None, None], bias[:, None, None], groups, eps))


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x0: Tensor, x1: Tensor, x2: Tensor, *layer: Any) -> tuple[Tensor, ...]:
        weight, bias, ctx.groups, ctx.eps = layer
        c0, c1, c2 = (x - _shared(_mean(x), ctx.groups) for x in (x0, x1, x2))
        moments = torch.stack([_mean(a * b) for a, b in [(c0, c0), (c0, c1), (c1, c1), (c0, c2)]])
        ctx.save_for_backward(c0, c1, c2, moments, weight)
        s0, s1, s2 = _scales(_shared(moments, ctx.groups), weight, ctx.eps)
        return (
            _mixed((s0, c0)).add_(bias),
            _mixed((s0, c1), (s1, c0)),
            _mixed((s0, c2), (2 * s1, c1), (s2, c0)),
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, g0: Tensor, g1: Tensor, g2: Tensor) -> tuple[Tensor | None, ...]:
        c0, c1, c2, *small = ctx.saved_tensors
        with torch.enable_grad():
            moments, weight = (tensor.detach().requires_grad_() for tensor in small)
            s0, s1, s2 = scales = tuple(_scales(_shared(moments, ctx.groups), weight, ctx.eps))
        # Means stand in for sums over the pixels, so what reaches a pixel needs no division.
        d_scales = (
            _mean(_mixed((g0, c0), (g1, c1), (g2, c2))),
            _mean((g1 * c0).addcmul_(g2, c1, value=2)),
            _mean(g2 * c0),
        )
        (m00, m01, m11, m02), d_weight = torch.autograd.grad(scales, (moments, weight), d_scales)
        # Centring takes each gradient's mean away.
        t0, t1, t2 = map(_mean, (g0, g1, g2))
        means = torch.stack([s0 * t0 + s1 * t1 + s2 * t2, s0 * t1 + 2 * s1 * t2, s0 * t2])
        (u0, u1, u2), pixels = _shared(means, ctx.groups), g0.shape[2:].numel()
        return (
            _mixed((s0, g0), (s1, g1), (s2, g2), (2 * m00, c0), (m01, c1), (m02, c2)).sub_(u0),
            _mixed((s0, g1), (2 * s1, g2), (m01, c0), (2 * m11, c1)).sub_(u1),
            _mixed((s0, g2), (m02, c0)).sub_(u2),
            pixels * d_weight,
            pixels * t0.sum(0),
            None,
            None,
        )


def _mean(x: Tensor) -> Tensor:
    """Over the pixels, as N × C × 1 × 1."""
    return x.mean((2, 3), keepdim=True)


def _shared(means: Tensor, groups: int | None) -> Tensor:
    """Each of … × N × C × 1 × 1 means, averaged with those that share its statistics."""
    if groups is None:
        return means.mean(-4, keepdim=True).expand_as(means)
    grouped = means.unflatten(-3, (groups, -1))
    return grouped.mean(-3, keepdim=True).expand_as(grouped).flatten(-4, -3)


def _scales(moments: Tensor, weight: Tensor, eps: float) -> Jet:
    m00, m01, m11, m02 = moments
    return inverse_root(Jet(m00 + eps, 2 * m01, 2 * (m11 + m02))).map(weight.mul)


def _mixed(*terms: tuple[Tensor, Tensor]) -> Tensor:
    """Σ factor · values."""
    (factor, values), *rest = terms
    total = values * factor
    for factor, values in rest:
        total.addcmul_(values, factor)
    return total
