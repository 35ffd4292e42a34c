"""Run a model that knows nothing of jets, and carry the derivatives beside its tensors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._pytree import tree_any, tree_map, tree_map_only
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary

from tta.derivatives.jet_rules import RULES, NoRule
from tta.derivatives.jets import Jet
from tta.substitution import in_force, substituting

# These do not read the values of their tensor.
_BLIND = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")),
    *(Tensor.size, Tensor.dim, Tensor.__len__, Tensor.is_floating_point, torch.zeros_like),
}


class carrying(TorchFunctionMode):
    """In the block, whatever is computed from a jet's value has a jet too, or raises `NoRule`."""

    def __init__(self) -> None:
        super().__init__()
        self._derivatives = WeakIdKeyDictionary()

    def value_of(self, jet: Jet) -> Tensor:
        """The tensor for the model to work on. Call it outside the block."""
        self._derivatives[jet.value] = jet.first, jet.second, jet.value._version
        return jet.value

    def jet_of(self, value: Tensor) -> Jet | Tensor:
        """A tensor that does not depend on the input comes back as it is."""
        if value not in self._derivatives:
            return value
        first, second, version = self._derivatives[value]
        if value._version != version:  # it was changed in place, through another view
            raise NoRule
        return Jet(value, first, second)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _BLIND:
            return func(*args, **kwargs)
        arguments = tree_map_only(Tensor, self.jet_of, (args, kwargs))
        if not tree_any(lambda x: isinstance(x, Jet), arguments):
            return func(*args, **kwargs)
        # Gradients are off in a `no_grad` block, and in a function with a backward of its own.
        rule = _recomputed if func is _recomputed else RULES.get(func)
        if not rule or not torch.is_grad_enabled():
            raise NoRule
        try:
            result = rule(*arguments[0], **arguments[1])
        except TypeError as error:  # an argument that the rule does not know
            raise NoRule from error
        return tree_map(lambda x: self.value_of(x) if isinstance(x, Jet) else x, result)


@contextmanager
def recomputing_blocks(model: nn.Module) -> Iterator[None]:
    """While `carrying`, each block keeps only its input, and runs again in the backward pass."""
    blocks = list(_blocks(model))
    for block in blocks:
        vars(block)["forward"] = partial(_through_the_carrier, block.forward)
    try:
        yield
    finally:
        for block in blocks:
            vars(block).pop("forward", None)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The innermost members of an `nn.Sequential` that have layers of their own."""
    for child in module.children():
        is_block = isinstance(module, nn.Sequential) and any(child.children())
        if inner := list(_blocks(child)):
            yield from inner
        elif is_block and "forward" not in vars(child):  # someone else may have wrapped it
            yield child


def _through_the_carrier(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != 1 or not isinstance(args[0], Tensor):
        return forward(*args, **kwargs)
    rule: Callable[..., Any] = _recomputed
    return handle_torch_function(rule, args, forward, *args)


def _recomputed(forward: Callable[[Tensor], Tensor], x: Jet | Tensor) -> Jet | Tensor:
    if not isinstance(x, Jet):
        return forward(x)

    def carried(*parts: Tensor) -> tuple[Tensor, ...]:
        carrier, version = carrying(), parts[0]._version
        start = carrier.value_of(Jet(*parts))
        with carrier:
            output = forward(start)
        jet = carrier.jet_of(output) if isinstance(output, Tensor) else None
        if not isinstance(jet, Jet) or start._version != version:  # it wrote to its input
            raise NoRule
        return tuple(jet)

    modes = nullcontext(), substituting(in_force())  # for now, and for the backward pass
    return Jet(*checkpoint(carried, *x, use_reentrant=False, context_fn=lambda: modes))
