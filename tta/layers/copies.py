"""Copying a model as its owner left it, into one that is safe to adapt."""

import copy
import weakref
from collections.abc import Iterator
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tta.errors import InputError
from tta.layers import anatomy

_CHECKPOINTING = (
    "grad_checkpointing",
    "gradient_checkpointing",
    "memory_efficient",
    "use_checkpoint",
    "with_cp",
)


def working_copy(model: nn.Module) -> nn.Module:
    """Unwrapped, in evaluation mode, in at least float32, with nothing trainable."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model is a {type(model).__name__}. Give a torch.nn.Module.")
    model = getattr(model, "_orig_mod", model)  # inside torch.compile
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError("The model is TorchScript, whose layers are sealed. Give the nn.Module.")
    model = _thawed(deep_copy(model))
    for module in model.modules():  # a pass recomputed later would miss its norm-layer mode
        for flag in _CHECKPOINTING:
            if vars(module).get(flag) is True:
                setattr(module, flag, False)
    if any(p.dtype in (torch.float16, torch.bfloat16) for p in model.parameters()):
        model.float()  # steps this small would be lost in half precision
    model.zero_grad()
    return model.eval().requires_grad_(False)


def left_behind(values: Any) -> dict[int, Any]:
    """A memo for `deepcopy`, which refuses a tensor that a pass left, as `weight_norm` does."""
    return {id(tensor): tensor.detach().clone() for tensor in _tensors_in(values) if tensor.grad_fn}


def deep_copy(model: nn.Module) -> nn.Module:
    attributes = (value for module in model.modules() for value in vars(module).values())
    left = left_behind(attributes)
    try:
        copied = copy.deepcopy(model, left)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"The model cannot be copied ({str(error).strip().splitlines()[0]}). Remove what it "
            "holds besides layers and settings, such as an open file or the last pass's outputs."
        ) from error
    if "forward" in vars(model) and copied.forward is model.forward:
        raise InputError(
            "The model's `forward` was replaced by a function, which would go on calling your "
            "original. Undo that with `del model.forward`; for autocast, pass precision=."
        )
    _untie(copied, left)  # `deepcopy` has added to that all that it copied
    if _places(model) & _places(copied):
        raise InputError(
            "A copy of the model shares tensors with it, so adapting would change your original. "
            "Remove the `__deepcopy__` that does so."
        )
    return copied


class keeping_off(TorchFunctionMode):
    """In the block, any use of the original model's weights or statistics is refused.

    `_untie` cannot find every way in which a copy's functions may lead back to the original.
    """

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        statistics = (x for layer in anatomy.batch_norms(original) for x in layer.buffers())
        tensors = (*original.parameters(), *statistics)
        self.tensors = weakref.WeakValueDictionary({id(tensor): tensor for tensor in tensors})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(id(tensor) in self.tensors for tensor in _tensors_in([args, kwargs])):
            raise InputError(
                "Our copy of the model still calls a layer of your original, so adapting would "
                "change yours. Put any replaced `forward` or hook in a subclass, and use `self`."
            )
        return func(*args, **(kwargs or {}))


def _tensors_in(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, dict | list | tuple):
            yield from _tensors_in(value.values() if isinstance(value, dict) else value)


def _places(model: nn.Module) -> set[int]:
    return {x.data_ptr() for x in (*model.parameters(), *model.buffers()) if x.numel()}


def _untie(model: nn.Module, copies: dict[int, Any]) -> None:
    """Point hooks and other functions at the copy. `deepcopy` leaves them on the original."""
    for module in model.modules():
        for holder in _holders(module):
            for key, value in list(holder.items()):
                holder[key] = _rebound(value, copies, set())


def _holders(module: nn.Module) -> Iterator[dict[Any, Any]]:
    """Its attributes, and the dictionaries among them, which is where hooks are."""
    yield vars(module)
    yield from (value for value in vars(module).values() if isinstance(value, dict))


def _rebound(value: Any, copies: dict[int, Any], outer: set[int]) -> Any:
    def moved(part: Any) -> Any:
        return (
            copies[id(part)] if id(part) in copies else _rebound(part, copies, outer | {id(value)})
        )

    if isinstance(value, weakref.ref) and id(value()) in copies:
        return weakref.ref(copies[id(value())])
    if isinstance(value, MethodType):
        function, owner = moved(value.__func__), copies.get(id(value.__self__), value.__self__)
        unmoved = function is value.__func__ and owner is value.__self__
        return value if unmoved else MethodType(function, owner)
    if type(value) is partial:  # `deepcopy` has seen to its arguments
        return partial(moved(value.func), *value.args, **value.keywords)
    if not isinstance(value, FunctionType) or id(value) in outer:
        return value
    scope = value.__globals__
    used = {name: scope[name] for name in value.__code__.co_names if name in scope}
    named = {name: copies[id(part)] for name, part in used.items() if id(part) in copies}
    cells = tuple(_moved_cell(cell, moved) for cell in value.__closure__ or ())
    defaults = tuple(map(moved, value.__defaults__ or ()))
    old, new = (*(value.__closure__ or ()), *(value.__defaults__ or ())), (*cells, *defaults)
    if not named and all(a is b for a, b in zip(old, new, strict=True)):
        return value
    function = FunctionType(value.__code__, scope | named, value.__name__, defaults or None, cells)
    function.__kwdefaults__ = value.__kwdefaults__
    return function


def _moved_cell(cell: CellType, moved: Any) -> CellType:
    try:
        content = cell.cell_contents
    except ValueError:  # not yet assigned
        return cell
    return cell if (new := moved(content)) is content else CellType(new)


def _thawed(model: nn.Module) -> nn.Module:
    frozen = [m for m in model.modules() if type(m).__name__.startswith("FrozenBatchNorm")]
    if not frozen:
        return model
    from timm.layers.norm_act import unfreeze_batch_norm_2d

    for layer in frozen:  # timm reads these, which only the layers that it froze have
        vars(layer).update(num_features=len(layer.get_buffer("weight")), affine=True)
    return unfreeze_batch_norm_2d(model).to(frozen[0].get_buffer("weight").device)
