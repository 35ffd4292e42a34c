"""A hash of what a researcher's loss computes, so that editing it does not reuse its records.

It covers the function's code, defaults and closure, and the values and functions that it names,
and so on through those. It ignores comments, line numbers and which cell defined it. Installed
libraries count by name only. Bytecode differs between Python versions, and so does the hash.
"""

import functools
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from torch import Tensor

from tta.errors import InputError
from tta.methods.custom import name_of


def fingerprint(function: object) -> str:
    return hashlib.sha256("\0".join(_describe(function, {})).encode()).hexdigest()[:16]


def snapshot(function: Any) -> Any:
    """A copy that keeps the values which `function` names as they are now, like its hash does."""
    try:
        return pickle.loads(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The loss {name_of(function)!r} cannot be copied to a worker ({error}). "
            "Let it use only plain values, detached tensors and other functions."
        ) from error


def _describe(
    value: Any, seen: dict[int, Any], names: frozenset[str] = frozenset()
) -> Iterator[str]:
    """`names` are those that the code at hand mentions: the attributes of a module that matter."""
    if isinstance(value, str | bytes | int | float | complex | None):
        yield repr(value)
    elif isinstance(value, Tensor):
        yield f"{value.dtype} {value.detach().cpu().tolist()}"
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype} {value.tolist()}"
    elif isinstance(value, set | frozenset):
        yield from sorted("\0".join(_describe(item, seen)) for item in value)
    elif id(value) in seen and not isinstance(value, ModuleType):
        yield f"same as {list(seen).index(id(value))}"
    else:
        seen[id(value)] = value  # kept alive, or its id could be reused
        yield type(value).__name__
        for part in _parts(value, names):
            yield from _describe(
                part, seen, _names_in(value.__code__) if isinstance(value, FunctionType) else names
            )


def _parts(value: Any, names: frozenset[str]) -> list[Any]:
    if isinstance(value, list | tuple):
        return [len(value), *value]
    if isinstance(value, Mapping):
        return [len(value), *(part for item in value.items() for part in item)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, ModuleType):
        if _is_library(value.__name__):
            return [value.__name__]
        members = {name: vars(value)[name] for name in sorted(names & vars(value).keys())}
        return [member for member in members.values() if not isinstance(member, ModuleType)]
    if isinstance(value, FunctionType):
        if _is_library(value.__module__) and _is_library(value.__globals__.get("__name__")):
            return [value.__module__, value.__qualname__]
        named = sorted(_names_in(value.__code__) & value.__globals__.keys())
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = [value.__defaults__, value.__kwdefaults__]
        return [value.__code__, *defaults, *cells, *(value.__globals__[name] for name in named)]
    if isinstance(value, type):
        if _is_library(value.__module__):
            return [value.__module__, value.__qualname__]
        items = vars(value).items()
        own = [m for name, m in items if isinstance(m, FunctionType) or not name.startswith("__")]
        return [*value.__bases__, *own]
    if hasattr(value, "__dict__") and not isinstance(value, np.ufunc):
        return [type(value), vars(value)]
    return [cloudpickle.dumps(value)]


def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_names).union(*inner)


@functools.cache
def _is_library(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return False
    if module.__name__.split(".")[0] == "tta" or not getattr(module, "__file__", None):
        return True
    file = Path(str(module.__file__))
    return file.is_relative_to(sysconfig.get_path("stdlib")) or any(
        part in ("site-packages", "dist-packages") for part in file.parts
    )
