"""The score-matching terms of ReTTA (Park et al., NeurIPS 2025), and the weight that they get.

With log p(x) = −E(x) + const, the score is s = ∇ₓ log p and q = vᵀ(∇ₓ² log p)v. Sliced score
matching is from Song et al. (UAI 2019), and the plain form from Hyvärinen (JMLR 2005).
"""

import math
from typing import Literal

import torch
from torch import Tensor

from tta.errors import require_known

__all__ = ["score_matching", "ssm_weight"]

Form = Literal["ssm", "ssm_vr", "sm"]
Sign = Literal["corrected", "printed"]


def score_matching(
    log_density: Tensor, x: Tensor, v: Tensor, form: Form = "ssm", sign: Sign = "corrected"
) -> Tensor:
    """The loss of each of the N samples in `x`, differentiable in what `log_density` depends on.

    `log_density` is Σ −E, computed from `x`. `v` holds P projections, P × the shape of `x`, and
    the loss is their mean:

    - "ssm" is q + ½ (v·s)².
    - "ssm_vr" is q + ½ ‖s‖², which has less variance.
    - "sm" is the same sum. It is exact when v is `basis(x)`, for the mean of q is then the trace.

    With `sign="printed"` the formulas are those of ReTTA's slides: −q, and for `ssm` ½ Σ (vᵢsᵢ)².
    """
    require_known("score-matching form", form, ("ssm", "ssm_vr", "sm"))
    require_known("sign", sign, ("corrected", "printed"))
    score = _derivative(log_density, x)
    curvature = torch.stack([_dot(p, _derivative((p * score).sum(), x)) for p in v]).mean(0)
    if form != "ssm":
        square = _dot(score, score)
    elif sign == "printed":
        square = torch.stack([_dot(p * score, p * score) for p in v]).mean(0)
    else:
        square = torch.stack([_dot(p, score) ** 2 for p in v]).mean(0)
    return (curvature if sign == "corrected" else -curvature) + square / 2


def _derivative(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True, materialize_grads=True)[0]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).flatten(1).sum(1)


def basis(x: Tensor) -> Tensor:
    """The D coordinate axes as projections, of length √D like the random ones."""
    size = x[0].numel()
    axes = math.sqrt(size) * torch.eye(size, dtype=x.dtype, device=x.device)
    return axes.view(size, 1, *x.shape[1:]).expand(size, *x.shape)


def random_projections(x: Tensor, count: int, kind: str, generator: torch.Generator) -> Tensor:
    """`count` draws for each sample, with E[v vᵀ] = I: gaussian, rademacher or sphere."""
    v = torch.randn(count, len(x), x[0].numel(), generator=generator)
    if kind == "rademacher":
        v = v.sign()
    elif kind == "sphere":
        v = v * math.sqrt(v.shape[2]) / v.norm(dim=2, keepdim=True)
    return v.view(count, *x.shape).to(x, non_blocking=True)


def ssm_weight(entropy_gradient: Tensor, ssm_gradient: Tensor, clamp_alpha: bool = False) -> float:
    """λ₁ = max(min((1 − α)/α, 1), 0), where α·g_E + (1 − α)·g_S is the shortest such mix.

    A negative α gives 0 as printed, but 1 if `clamp_alpha` first confines α to [0, 1].
    """
    g_e, g_s = entropy_gradient.cpu().double(), ssm_gradient.cpu().double()  # mps has no float64
    if not g_s.isfinite().all():
        return 0.0
    distance = float((g_e - g_s).square().sum())
    alpha = float((g_s - g_e) @ g_s) / distance if distance else 0.0
    if alpha == 0 or (alpha < 0 and clamp_alpha):
        return 1.0
    return max(min((1 - alpha) / alpha, 1.0), 0.0)
