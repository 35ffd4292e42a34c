"""A user's model or method as it is at one moment, and the hash under which its results are filed.

A run never uses the user's own objects. It uses a pickled copy, which holds their code and every
value that the code names. So whatever can reach the run is in the hash. Where no such copy can be
made, the hash is random, and the run is made again.
"""

import dis
import functools
import hashlib
import io
import os
import pickle
import sys
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
from pydantic import BaseModel
from torch import Tensor

from tta.errors import note
from tta.files import file_hash, is_library, short_hash, tensor_bytes

_KNOWN_BY_NAME = {"tta", "torch", "numpy", "pydantic", *sys.stdlib_module_names}
# Where a function or class was defined, and what had been imported or defined by then.
_CIRCUMSTANCES = {
    *("__package__", "__name__", "__path__", "__file__", "__firstlineno__"),
    *("_cloudpickle_submodules", "_autograd_function_id"),
}
_OF_PYDANTIC = ("__pydantic", "__signature__", "_abc")
_LOOKUPS_BY_TEXT = {"globals", "eval", "exec", "__import__"}


@dataclass(frozen=True)
class Snapshot:
    fingerprint: str
    content: Any  # pickled, unless that failed

    @classmethod
    def of(cls, value: object, name: str) -> "Snapshot":
        try:
            _Copier(content := io.BytesIO()).dump(value)
            (hasher := _Hasher()).dump(value)
        except Exception as error:  # pickling raises many kinds
            note(f"{name} will run anew each time, since we cannot tell if it changed: {error}.")
            return cls(uuid.uuid4().hex[:16], value)
        return cls(hasher.digest.hexdigest()[:16], content.getvalue())

    def load(self) -> Any:
        """A new copy at each call, so that one run cannot leave anything for the next."""
        return pickle.loads(self.content) if isinstance(self.content, bytes) else self.content


def code_hash(value: object) -> str | None:
    """Of the code alone, for a saved state: a service may keep counters. None if there is doubt."""
    try:
        (hasher := _Hasher()).dump(value)
    except Exception:
        return None
    return short_hash(repr(sorted(hasher.code)))


class _Copier(cloudpickle.Pickler):
    """It copies the user's own modules too, which a worker would read anew from their files."""

    def reducer_override(self, value: Any) -> Any:
        name = _module_of(value)
        is_own = name in sys.modules and not is_library(name)
        if is_own:
            cloudpickle.register_pickle_by_value(sys.modules[name])
        try:
            recipe = super().reducer_override(value)
        finally:
            if is_own:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])
        if isinstance(value, ModuleType) and is_own:
            return ModuleType, (name,), {k: x for k, x in vars(value).items() if k[:2] != "__"}
        if is_own and recipe is NotImplemented and type(value) not in self.dispatch_table:
            if hasattr(value, "cache_info"):
                return functools.cache, (value.__wrapped__,)
            if isinstance(value.__reduce_ex__(4), str):  # pickle would keep only its name
                raise pickle.PicklingError(f"{value!r} cannot be copied")
        if isinstance(value, type) and recipe is not NotImplemented and len(recipe) > 2:
            # With the class's tracking number, loading would write into the user's own class.
            make, (*arguments, _number, extra), *rest = recipe
            return make, (*arguments, None, extra), *rest
        return recipe


class _Hasher(_Copier):
    """The same pickle, less what differs between two executions of one cell. Nothing loads it."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.code: set[str] = set()
        super().__init__(SimpleNamespace(write=self.digest.update))

    def persistent_id(self, value: Any) -> Any:
        """What to hash in the place of `value`, if anything."""
        if isinstance(value, str | Path):  # pickle would tell equal strings from identical ones
            return repr((str(value), _named_by(str(value)))).encode()
        if isinstance(value, tuple | set | frozenset) and type(value).__module__ == "builtins":
            return [type(value), *(value if type(value) is tuple else sorted(value, key=repr))]
        if isinstance(value, CodeType):  # without its file and line numbers
            _require_no_hidden_names(value)
            numbers = [x for x in value.co_consts if isinstance(x, int | float)]
            self.code.add(repr((value.co_code, value.co_names, numbers)))
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, Tensor):
            return [str(value.dtype), list(value.shape), tensor_bytes(value), vars(value)]
        if type(value) is OrderedDict and all(
            type(key) is int and callable(x) for key, x in value.items()
        ):
            return list(value.values())  # PyTorch numbers hooks by a count that never restarts
        if type(value) is dict and value.keys() & _CIRCUMSTANCES:
            return [item for item in value.items() if item[0] not in _CIRCUMSTANCES]
        if not is_library(name := _module_of(value)):
            if isinstance(value, type) and issubclass(value, BaseModel):  # it holds addresses
                own = {key: x for key, x in vars(value).items() if not key.startswith(_OF_PYDANTIC)}
                return [value.__bases__, own, value.model_fields]
        elif (package := name.partition(".")[0]) not in _KNOWN_BY_NAME:
            self.digest.update(_files_of(package))
        return None


def _module_of(value: object) -> str:
    attribute = "__name__" if isinstance(value, ModuleType) else "__module__"
    return str(getattr(value, attribute, None) or "builtins")


def _named_by(text: str) -> str | None:
    """Code may read the file or the environment variable of that name."""
    if text.isupper() and text in os.environ:
        return os.environ[text]
    return file_hash(Path(text), "sha256") if os.path.isfile(text) else None  # noqa: PTH113


@functools.cache
def _files_of(package: str) -> bytes:
    """An installed package may be the user's own, installed again after an edit."""
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    files = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.is_file())).digest()


def _require_no_hidden_names(code: CodeType) -> None:
    for step in dis.get_instructions(code):
        by_text = step.opname == "LOAD_GLOBAL" and step.argval in _LOOKUPS_BY_TEXT
        own_import = step.opname == "IMPORT_NAME" and not is_library(step.argval)
        if by_text or own_import or step.argval == "import_module":
            raise pickle.PicklingError(f"{code.co_name} reaches code through {step.argval!r}")
