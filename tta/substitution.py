"""Change what a torch function computes for the length of a block, leaving the model as it is."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from torch.overrides import TorchFunctionMode

Substitutes = Mapping[Callable[..., Any], Callable[..., Any]]
Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a function and its arguments

_in_force: ContextVar[Substitutes] = ContextVar("substitutes")


def in_force() -> Substitutes:
    return _in_force.get({})


class substituting(TorchFunctionMode):
    """In the block, on this thread only, a call to a key of `substitutes` goes to its value.

    This reaches every subclass of a layer, such as timm's norms with a built-in activation, which
    swapping modules would break. A substitute that calls the original gets the original.
    """

    def __init__(self, substitutes: Substitutes) -> None:
        super().__init__()
        self.substitutes = substitutes

    def __enter__(self) -> Self:
        self._outer = _in_force.set(self.substitutes)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _in_force.reset(self._outer)
        super().__exit__(*error)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self.substitutes.get(func, func)(*args, **(kwargs or {}))


def keeping_last_call(
    functions: Iterable[Callable[..., Any]], kept: list[Call], mode: Substitutes
) -> Substitutes:
    """`mode`, in which the last call to any of these functions is also left in `kept`."""

    def keep(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        kept[:] = [(function, args or (kwargs["input"],))]
        return mode.get(function, function)(*args, **kwargs)

    return {**mode, **{function: partial(keep, function) for function in functions}}
