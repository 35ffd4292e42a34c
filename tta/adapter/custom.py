"""A researcher's own method: a class, or a loss that stands in for TENT's."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor

from tta.errors import InputError
from tta.methods.base import Learner, Method

LossFunction = Callable[[Tensor], Tensor]
OwnMethod = type[Method] | LossFunction

_ARGUMENTS_OF_ADAPT = {"model", "method", "protocol", "seed", "precision", "mean", "std", "classes"}


def name_of(method: OwnMethod) -> str:
    method = getattr(method, "func", method)  # inside functools.partial
    return getattr(method, "__name__", type(method).__name__)


def as_class(method: OwnMethod, name: str) -> type[Method]:
    if isinstance(method, type) and issubclass(method, Method):
        _require_whole(method, name)
        return method
    return _from_loss(method, name)


def _require_whole(method: type[Method], name: str) -> None:
    base = Learner if issubclass(method, Learner) else Method
    if not (isinstance(method.Options, type) and issubclass(method.Options, base.Options)):
        raise InputError(
            f"{name}.Options has another base. Write `class Options(tta.{base.__name__}.Options)`."
        )
    if taken := sorted(_ARGUMENTS_OF_ADAPT & method.Options.model_fields.keys()):
        raise InputError(f"{name}'s option {taken[0]!r} is an argument of tta.adapt. Rename it.")
    if method.__init__ is not base.__init__:
        raise InputError(
            f"{name} has an `__init__`. Put its settings in `Options`, and its state in `setup`."
        )
    if method.__call__ is Learner.__call__ and getattr(method, "loss", None) is Learner.loss:
        raise InputError(f"{name} has nothing to learn from. Give it `loss(self, logits)`.")


def _from_loss(function: Any, name: str) -> type[Learner]:
    if isinstance(function, type):
        raise InputError(
            f"The class {name} is not a method. Derive it from tta.Learner or tta.Method; or, if "
            "it is a loss, pass an instance."
        )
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
        title = repr(name)

        def loss(self, logits: Tensor) -> Tensor:
            return function(logits)

    return Custom
