"""A norm layer, a shortcut and a ReLU as one operation, with a kernel for the batch's statistics.

On narrow layers PyTorch spends as long on these three as on the convolutions. The kernel in
`norm_relu.c` passes over the activations less often, and keeps half as much for the gradient.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from tta.models.kernels import channels_last, compiled, pointers, suits
from tta.models.substitution import Substitutes, substitute_for


def norm_relu(norm: nn.Module, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
    """relu(norm(x) + shortcut)."""
    return (substitute_for(norm_relu) or _in_steps)(norm, x, shortcut)


def _in_steps(norm: nn.Module, x: Tensor, shortcut: Tensor | None) -> Tensor:
    y = norm(x)
    return (y if shortcut is None else y.add_(shortcut)).relu_()


def fused(momentum: float) -> Substitutes:
    """For a mode that normalises by the batch, and moves the stored statistics by `momentum`."""

    def substitute(norm: Any, x: Tensor, shortcut: Tensor | None) -> Tensor:
        if not _qualifies(norm, x, shortcut):
            return _in_steps(norm, x, shortcut)
        y, mean, variance = _NormRelu.apply(x, shortcut, norm.weight, norm.bias, norm.eps)
        if momentum and norm.running_mean is not None:
            rows = x.numel() // x.shape[1]
            norm.running_mean.lerp_(mean, momentum)
            norm.running_var.lerp_(variance * (rows / (rows - 1)), momentum)
        return y

    return {norm_relu: substitute}


def _qualifies(norm: nn.Module, x: Tensor, shortcut: Tensor | None) -> bool:
    return (
        type(norm) is nn.BatchNorm2d
        and norm.affine
        and not (norm._forward_hooks or norm._forward_pre_hooks)
        and x.ndim == 4
        and x.numel() > x.shape[1] == norm.num_features
        and x.shape[1] % 16 == 0
        and suits(x, norm.weight, norm.bias)
        and (shortcut is None or (shortcut.shape == x.shape and suits(shortcut)))
        and compiled("norm_relu", CHANNELS=x.shape[1]) is not None
    )


class _NormRelu(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, shortcut: Tensor | None, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, shortcut = channels_last(x), None if shortcut is None else channels_last(shortcut)
        y, mean, variance = torch.empty_like(x), torch.empty_like(bias), torch.empty_like(bias)
        passed = (
            x.new_empty(x.numel() // 8, dtype=torch.uint8) if any(ctx.needs_input_grad) else None
        )
        _call("forward", x, eps, x, shortcut, weight, bias, y, passed, mean, variance)
        ctx.save_for_backward(x, passed, weight, mean, variance)
        ctx.mark_non_differentiable(mean, variance)
        ctx.eps = eps
        return y, mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        x, _, weight, *_ = saved = ctx.saved_tensors
        d_shortcut = torch.empty_like(x) if ctx.needs_input_grad[1] else None
        gradients = torch.empty_like(x), d_shortcut, *(torch.empty_like(weight) for _ in range(2))
        _call("backward", x, ctx.eps, channels_last(dy), *saved, *gradients)
        return *gradients, None


class _Shape(ctypes.Structure):
    _fields_ = (("rows", ctypes.c_ssize_t), ("threads", ctypes.c_ssize_t))


def _call(function: str, x: Tensor, eps: float, *tensors: Tensor | None) -> None:
    shape = _Shape(x.numel() // x.shape[1], torch.get_num_threads())
    kernel = compiled("norm_relu", CHANNELS=x.shape[1])
    getattr(kernel, function)(shape, ctypes.c_double(eps), *pointers(*tensors))
