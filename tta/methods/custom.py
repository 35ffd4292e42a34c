"""A researcher's own loss as a method."""

import inspect
from collections.abc import Callable

from torch import Tensor

from tta.errors import InputError
from tta.methods.base import Learner

LossFunction = Callable[[Tensor], Tensor]


def name_of(function: LossFunction) -> str:
    function = getattr(function, "func", function)  # inside functools.partial
    return getattr(function, "__name__", type(function).__name__)


def from_loss(function: LossFunction, name: str) -> type[Learner]:
    """TENT with `function` in place of the entropy."""
    try:
        inspect.signature(function).bind("logits")
    except TypeError as error:
        raise InputError(
            f"The loss {name!r} cannot be called with the logits alone ({error}). There are no "
            "labels at test time; bind other arguments with functools.partial."
        ) from None
    except ValueError:  # a built-in function may not tell
        pass

    class Custom(Learner):
        title = name

        def loss(self, logits: Tensor) -> Tensor:
            value = function(logits)
            if not isinstance(value, Tensor) or value.ndim > 1 or not value.requires_grad:
                raise InputError(
                    f"The loss {name!r} returned {_describe(value)}. Return a tensor computed from "
                    "the logits, without detaching: a scalar, or one value per sample."
                )
            return value.sum() / max(value.numel(), 1)  # a filter may have kept nothing

    return Custom


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"shape {tuple(value.shape)}" + ("" if value.requires_grad else " with no gradient")
