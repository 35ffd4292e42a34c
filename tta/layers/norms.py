"""Norm-layer modes: which statistics a BatchNorm layer uses, as substitutes for `F.batch_norm`.

The model itself stays in evaluation mode, so dropout is off whichever is in force.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.substitution import Substitutes

# (x, stored mean, stored variance, weight, bias, eps) to the layer's output
Normalise = Callable[[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, float], Tensor]


def _mode(normalise: Normalise) -> Substitutes:
    def batch_norm(
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        if running_mean is None or running_var is None:  # a layer that stores no statistics
            return _from_batch(x, x.new_empty(0), x.new_empty(0), weight, bias, eps)
        if _count(x) == 1:  # one value has no variance
            return F.batch_norm(x, running_mean, running_var, weight, bias, False, 0, eps)
        return normalise(x, running_mean, running_var, weight, bias, eps)

    return {F.batch_norm: batch_norm}


def _from_batch(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, True, 0, eps)


STORED: Substitutes = {}
"""The running statistics, unchanged."""

BATCH: Substitutes = _mode(_from_batch)
"""The batch's mean and biased variance, with gradients through them; nothing is stored."""


def _group_norm(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return F.group_norm(x.contiguous() if x.is_cpu else x, *args, **kwargs)


FOR_CHANNELS_LAST: Substitutes = {F.group_norm: _group_norm} if torch.__version__ < "2.14" else {}
"""In that layout on a CPU, PyTorch 2.11 crashes in the backward pass of the first GroupNorm."""


def training(momentum: float = 0.1) -> Substitutes:
    """As in source training: the batch's statistics, which also move the stored ones."""
    return _mode(
        lambda x, mean, var, w, b, eps: F.batch_norm(x, mean, var, w, b, True, momentum, eps)
    )


def blended(stored_weight: float, unbiased: bool) -> Substitutes:
    """A mix of the stored and the batch's statistics, with no gradient through either."""

    def normalise(x: Tensor, mean: Tensor, var: Tensor, w: Any, b: Any, eps: float) -> Tensor:
        batch_mean, batch_var = _statistics(x, mean, var)
        if not unbiased:
            batch_var *= 1 - 1 / _count(x)
        mean, var = batch_mean.lerp(mean, stored_weight), batch_var.lerp(var, stored_weight)
        return F.batch_norm(x, mean, var, w, b, False, 0, eps)

    return _mode(normalise)


def early_layers(count: int, momentum: float, store: bool) -> Substitutes:
    """For one pass: its first `count` BatchNorm layers move their statistics towards the batch's.

    Early layers see how an image looks, and late ones what it shows. So this follows a corruption,
    and does little harm to a batch of one class.
    """
    calls = itertools.count()

    def normalise(x: Tensor, mean: Tensor, var: Tensor, w: Any, b: Any, eps: float) -> Tensor:
        if next(calls) < count:
            batch_mean, batch_var = _statistics(x, mean, var)
            if not store:
                mean, var = mean.clone(), var.clone()
            mean.lerp_(batch_mean, momentum)
            var.lerp_(batch_var, momentum)
        return F.batch_norm(x, mean, var, w, b, False, 0, eps)

    return _mode(normalise)


def counting(sizes: list[int]) -> Substitutes:
    """As `STORED`. Each BatchNorm layer that runs adds to `sizes` the pixels in one of its maps."""

    def normalise(x: Tensor, mean: Tensor, var: Tensor, w: Any, b: Any, eps: float) -> Tensor:
        sizes.append(math.prod(x.shape[2:]))
        return F.batch_norm(x, mean, var, w, b, False, 0, eps)

    return _mode(normalise)


def moving_average(momentum: float) -> Substitutes:
    """RoTTA's: move the stored statistics towards the batch's, then normalise with the result."""

    def normalise(x: Tensor, mean: Tensor, var: Tensor, w: Any, b: Any, eps: float) -> Tensor:
        wide = x.to(mean.dtype)
        batch_mean = wide.mean(_batch_axes(x))
        batch_var = (wide - _per_channel(batch_mean, x)).square().mean(_batch_axes(x))
        new_mean = (1 - momentum) * mean + momentum * batch_mean
        new_var = (1 - momentum) * var + momentum * batch_var
        mean.copy_(new_mean.detach())
        var.copy_(new_var.detach())
        return _scale(wide - _per_channel(new_mean, x), _per_channel(new_var, x), w, b, eps)

    return _mode(normalise)


def instance_aware(shrink_width: float, momentum: float | None = None) -> Substitutes:
    """NOTE's IABN: follow an image's own statistics where they differ by more than chance.

    The reference is the stored statistics or, when training (a `momentum` is given), the batch's.
    """

    def normalise(x: Tensor, mean: Tensor, var: Tensor, w: Any, b: Any, eps: float) -> Tensor:
        x = x.to(mean.dtype)
        if momentum is not None:
            F.batch_norm(x.detach(), mean, var, training=True, momentum=momentum)
            var, mean = torch.var_mean(x, _batch_axes(x))
        mean, var = _per_channel(mean, x), _per_channel(var, x)
        if (n := math.prod(x.shape[2:])) > 1:
            own_var, own_mean = torch.var_mean(x, tuple(range(2, x.ndim)), keepdim=True)
            mean = mean + _shrink(own_mean - mean, shrink_width * ((var + eps) / n).sqrt())
            width = shrink_width * (var + eps) * math.sqrt(2 / (n - 1))
            var = (var + _shrink(own_var - var, width)).relu()
        return _scale(x - mean, var, w, b, eps)

    return _mode(normalise)


def _statistics(x: Tensor, stored_mean: Tensor, stored_var: Tensor) -> tuple[Tensor, Tensor]:
    """The batch's mean and unbiased variance, several times faster than `var_mean` gives them."""
    mean, var = torch.zeros_like(stored_mean), torch.zeros_like(stored_var)
    F.batch_norm(x.detach(), mean, var, training=True, momentum=1)
    return mean, var


def _shrink(difference: Tensor, width: Tensor) -> Tensor:
    return difference.sign() * (difference.abs() - width).relu()


def _count(x: Tensor) -> int:
    return x.numel() // x.shape[1]


def _batch_axes(x: Tensor) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.ndim - 2))


def _scale(centred: Tensor, var: Tensor, w: Tensor | None, b: Tensor | None, eps: float) -> Tensor:
    factor = (var + eps).rsqrt()
    y = centred * (factor if w is None else factor * _per_channel(w, centred))
    return y if b is None else y + _per_channel(b, centred)
