"""Jets: values that carry their first and second derivatives along a path through the inputs.

Score matching needs the curvature along one direction. Carrying it forward beside the value costs
about three ordinary passes, which is half of what differentiating twice backwards does.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Jet:
    value: Tensor
    first: Tensor
    second: Tensor

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.value, self.first, self.second))

    def map(self, linear: Callable[[Tensor], Tensor]) -> "Jet":
        """A linear function does to the derivatives what it does to the value."""
        return Jet(*(linear(part) for part in self))


def constant(value: Tensor) -> Jet:
    return Jet(value, torch.zeros_like(value), torch.zeros_like(value))


def add(a: Jet, b: Jet | Tensor | float) -> Jet:
    if isinstance(b, Jet):
        return Jet(a.value + b.value, a.first + b.first, a.second + b.second)
    value = a.value + b
    return Jet(value, a.first.expand_as(value), a.second.expand_as(value))


def product(a: Jet, b: Jet, times: Callable[[Tensor, Tensor], Tensor] = torch.mul) -> Jet:
    """The product rule, for any `times` that is linear in each factor."""
    first = times(a.first, b.value) + times(a.value, b.first)
    ends = times(a.second, b.value) + times(a.value, b.second)
    return Jet(times(a.value, b.value), first, ends.add(times(a.first, b.first), alpha=2))


def chain(x: Jet, value: Tensor, slope: Tensor, curvature: Tensor) -> Jet:
    """The chain rule for f(x), element by element, given f, f′ and f″ at `x.value`."""
    return Jet(value, slope * x.first, slope * x.second + curvature * x.first.square())


def gelu(x: Jet) -> Jet:
    """With φ the normal density and Φ its integral, f′ = Φ + x·φ and f″ = (2 − x²)·φ."""
    square = x.value.square()
    density = (-square / 2).exp() / math.sqrt(2 * math.pi)
    slope = torch.special.ndtr(x.value) + x.value * density
    return chain(x, F.gelu(x.value), slope, (2 - square) * density)


def logsumexp(x: Jet, dim: int) -> Jet:
    """It keeps the axis, with one entry."""
    p = x.value.softmax(dim)
    first = (p * x.first).sum(dim, keepdim=True)
    second = (p * (x.second + (x.first - first).square())).sum(dim, keepdim=True)
    return Jet(x.value.logsumexp(dim, keepdim=True), first, second)


def softmax(x: Jet, dim: int) -> Jet:
    p = x.value.softmax(dim)
    centred = x.first - (p * x.first).sum(dim, keepdim=True)
    bend = p * (x.second + centred.square())
    return Jet(p, p * centred, bend - p * bend.sum(dim, keepdim=True))


def standardised(x: Jet, axes: Sequence[int], eps: float) -> Jet:
    """To mean 0 and variance 1 over the axes."""

    def mean_product(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).mean(tuple(axes), keepdim=True)

    centred = x.map(lambda part: part - part.mean(tuple(axes), keepdim=True))
    value, first, second = centred
    variance = Jet(
        mean_product(value, value),
        2 * mean_product(value, first),
        2 * (mean_product(first, first) + mean_product(value, second)),
    )
    return product(centred, inverse_root(add(variance, eps)))


def inverse_root(x: Jet) -> Jet:
    value = x.value.rsqrt()
    return chain(x, value, -(value**3) / 2, 0.75 * value**5)
