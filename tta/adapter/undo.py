"""Making a step all or nothing: a note of what it may change, from which that can be put back.

It is taken before every step, so it copies only what a step can write to, and in one call.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from tta.adapter.state_values import code_name, set_state, state_of
from tta.layers.network import Network
from tta.methods.base import Method

_CONSTANT = ("network", "options", "parameters", "source_parameters", "mode")


class Undo:
    def __init__(self, method: Method) -> None:
        self.method = method
        self.tensors: list[Tensor] = []
        self.actions: list[Callable[[], object]] = []
        self.seen = {id(method), id(method.network), id(method.network.model)}
        self.actions.append(partial(_refill, vars(method), dict(vars(method))))
        for name, value in vars(method).items():
            if name not in _CONSTANT:
                self._note(value, with_tensors=name not in method.replaces_its_tensors_in)
        self.tensors += method.network.changing
        # A GPU copies a list in one go only if all of it is of one kind.
        self.tensors.sort(key=_kind)
        with torch.no_grad():
            alike = (list(tensors) for _, tensors in groupby(self.tensors, _kind))
            self.copies = [copy for group in alike for copy in torch._foreach_mul(group, 1)]

    @torch.no_grad()
    def put_back(self) -> None:
        for action in self.actions:
            action()
        for tensor, copy in zip(self.tensors, self.copies, strict=True):
            if tensor.is_leaf:
                tensor.grad = None
            if not tensor.equal(copy):  # one that is only a view may refuse any writing
                tensor.copy_(copy)

    def _note(self, value: Any, with_tensors: bool) -> None:
        if isinstance(value, Tensor):
            if with_tensors:
                self.tensors.append(value)
            return
        if isinstance(value, int | float | str | None) or id(value) in self.seen:
            return
        self.seen.add(id(value))
        for part in self._parts(value):
            self._note(part, with_tensors)

    def _parts(self, value: Any) -> Any:
        """Note how to restore this one object, and give those that it holds."""
        if isinstance(value, dict):
            self.actions.append(partial(_refill, value, dict(value)))
            return value.values()
        if isinstance(value, list | deque | set):
            self.actions.append(partial(_refill, value, list(value)))
            return value
        if isinstance(value, tuple):
            return value
        if isinstance(value, Optimizer):
            for group in value.param_groups:
                self.actions.append(partial(_refill, group, dict(group)))
            return [value.state]
        if isinstance(value, Network):
            return value.changing
        if (state := state_of(value)) is not None:  # a random generator
            self.actions.append(partial(set_state, value, state))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable:
                self.actions.append(partial(np.copyto, value, value.copy()))
        elif hasattr(value, "__dict__") and not code_name(value):
            return [vars(value)]
        return ()


def _kind(tensor: Tensor) -> tuple[bool, int, bool]:
    return tensor.is_cpu, tensor.itemsize, tensor.is_floating_point()


def _refill(container: Any, content: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(content)
