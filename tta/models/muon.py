"""Muon (Jordan et al., 2024), which trains a small network in a fraction of the usual epochs.

PyTorch's and timm's orthogonalise in bfloat16. On a CPU without it, that doubles a step's time.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_UPDATE_RMS = 0.2  # about AdamW's, so that its rates and decays carry over (Liu et al., 2025)


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised, with decoupled weight decay."""

    def __init__(self, params: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p))
                update = _orthogonal(p.grad.lerp(momentum.lerp_(p.grad, 1 - _MOMENTUM), _MOMENTUM))
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(update, alpha=group["lr"] * _UPDATE_RMS)


def _orthogonal(update: Tensor) -> Tensor:
    """The same singular vectors with about equal singular values, at a mean square near 1."""
    if update.ndim == 1:  # as the diagonal of a matrix
        return update.sign()
    matrix = update.flatten(1)
    tall = len(matrix) > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return (x.T if tall else x).reshape(update.shape) * x.shape[1] ** 0.5
