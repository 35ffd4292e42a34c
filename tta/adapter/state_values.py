"""What a method remembers, as plain values and tensors that `weights_only` loading accepts.

Nothing here stores or runs code. A method is loaded into a new one whose `setup` has run, and that
supplies its optimisers, modules and functions; the file supplies only their numbers.

A plain value stays as it is. Anything else becomes a dictionary with a "kind".
"""

import copy
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from functools import partial
from inspect import isclass, ismodule, isroutine
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from tta.errors import InputError
from tta.files import is_library
from tta.layers import norms
from tta.layers.copies import left_behind
from tta.layers.network import Network
from tta.methods.base import Method

Weights = Mapping[str, Tensor]
Extras = Mapping[str, Any]  # by path, as "layer1.0.count"

_REBUILT = ("network", "options", "parameters", "source_parameters", "_classifier_inputs")
_OF_EVERY_MODULE = set(vars(nn.Module()))
_PLAIN = (bool, int, float, str, type(None))
_SEQUENCES = (list, tuple, set, frozenset, deque, torch.Size)
_MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (*_SEQUENCES, *_MAPPINGS)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}


def changed_weights(model: nn.Module, source: Weights) -> dict[str, Any]:
    """Copies, on the CPU, of what differs from `source`."""

    def same(name: str, value: Any) -> bool:
        other = source.get(name)
        both = isinstance(value, Tensor) and isinstance(other, Tensor)
        return both and value.dtype == other.dtype and value.equal(other.to(value.device))  # type: ignore[union-attr]

    state = model.state_dict()
    tensors = {name: value for name, value in state.items() if isinstance(value, Tensor)}
    return {name: _on_the_cpu(value) for name, value in tensors.items() if not same(name, value)}


def load_weights(model: nn.Module, changed: Weights, source: Weights) -> None:
    state = model.state_dict()
    model.load_state_dict({k: changed.get(k, source.get(k, value)) for k, value in state.items()})


def extras_of(model: nn.Module) -> dict[str, Any]:
    """The data that a module holds outside its `state_dict`, as plain attributes or buffers."""
    found: dict[str, Any] = {}
    for path, module in model.named_modules():
        own = {name: x for name, x in vars(module).items() if name not in _OF_EVERY_MODULE}
        own |= {name: getattr(module, name, None) for name in module._non_persistent_buffers_set}
        found |= {f"{path}.{name}": x for name, x in sorted(own.items()) if _is_data(x, set())}
    return found


def copied(extras: Extras) -> Extras:
    return copy.deepcopy(extras, left_behind(extras.values()))


def load_extras(model: nn.Module, extras: Extras) -> None:
    modules = dict(model.named_modules())
    for place, value in extras.items():
        path, _, name = place.rpartition(".")
        setattr(modules[path], name, value)


def _is_data(value: Any, outer: set[int]) -> bool:
    """As opposed to code, layers and a library's own objects, which every copy has alike."""
    if isinstance(value, nn.Module | nn.Parameter) or code_name(value) or id(value) in outer:
        return False
    if type(value) in _PLAIN or isinstance(value, Tensor | np.ndarray | np.generic):
        return True
    if isinstance(value, (*_SEQUENCES, *_MAPPINGS)):
        parts = value.values() if isinstance(value, dict) else value
    elif hasattr(value, "__dict__") and not is_library(type(value).__module__):
        parts = vars(value).values()
    else:
        return state_of(value) is not None
    return all(_is_data(part, outer | {id(value)}) for part in parts)


def _on_the_cpu(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def _landmarks(method: Method) -> dict[str, Any]:
    """Things that a new method has too, so that a name is enough to find them again."""
    network, model = method.network, method.network.model
    found = {"self": method, "network": network, "options": method.options}
    found |= {"batch mode": norms.BATCH, "stored mode": norms.STORED}
    found |= {f"module {name}": module for name, module in model.named_modules()}
    found |= {f"tensor {name}": x for name, x in model.state_dict(keep_vars=True).items()}
    return found | {"clean images": network.clean_images}


def code_name(value: Any) -> str | None:
    """A name for what is code and not data; None for data."""
    if isinstance(value, partial):
        return code_name(value.func)
    if isroutine(value) or isclass(value) or ismodule(value):
        return str(getattr(value, "__qualname__", None) or value.__name__)
    if isinstance(value, dict) and value and all(map(callable, value)):
        return "a mode of the norm layers"
    return None


class Writer:
    def __init__(self, method: Method, source: Weights, source_extras: Extras) -> None:
        self.method, self.source, self.source_extras = method, source, source_extras
        landmarks = _landmarks(method)
        self.names = {id(thing): name for name, thing in landmarks.items()}
        self.views = {_place(x): name for name, x in landmarks.items() if isinstance(x, Tensor)}
        self.seen: dict[int, tuple[int, Any]] = {}  # the object is held, or its id could recur

    def attributes(self) -> dict[str, Any]:
        own = {name: x for name, x in vars(self.method).items() if name not in _REBUILT}
        return {name: self.write(value, f"self.{name}") for name, value in own.items()}

    def extras(self, model: nn.Module, path: str) -> dict[str, Any]:
        """Those that differ from the source model's."""
        return {
            place: self.write(value, f"{path}{place}")
            for place, value in extras_of(model).items()
            if place not in self.source_extras or not _equal(value, self.source_extras[place])
        }

    def write(self, value: Any, path: str) -> Any:
        if type(value) in _PLAIN:
            return value
        if id(value) in self.names:
            return {"kind": "landmark", "name": self.names[id(value)]}
        if isinstance(value, Tensor) and value.numel() and _place(value) in self.views:
            return {"kind": "view", "name": self.views[_place(value)]}
        if name := code_name(value):
            return {"kind": "code", "name": name}
        if id(value) in self.seen:
            return {"kind": "again", "number": self.seen[id(value)][0]}
        self.seen[id(value)] = (number := len(self.seen)), value
        return {"number": number, **self._content(value, path)}

    def _content(self, value: Any, path: str) -> dict[str, Any]:
        if isinstance(value, Tensor):
            with_model = value.device == self.method.network.example.device
            return {"kind": "tensor", "data": _on_the_cpu(value), "with_model": with_model}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "data": torch.from_numpy(np.array(value))}
        if isinstance(value, torch.dtype | torch.device):
            return {"kind": type(value).__name__, "name": str(value).removeprefix("torch.")}
        if isinstance(value, nn.Module | Network):
            model = value.model if isinstance(value, Network) else value
            changed, extras = changed_weights(model, self.source), self.extras(model, path)
            return {"kind": "module", "changed": changed, "extras": extras}
        if (state := state_of(value)) is not None:
            return {"kind": "stateful", "state": self.write(state, path)}
        if type(value) in _MAPPINGS:
            items = [[self.write(x, f"{path}[{k!r}]") for x in (k, v)] for k, v in value.items()]
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            return {"kind": type(value).__name__, "items": items, "factory": factory}
        if type(value) in _SEQUENCES or (isinstance(value, tuple) and hasattr(value, "_fields")):
            items = [self.write(item, f"{path}[{k}]") for k, item in enumerate(value)]
            kind = type(value).__name__ if type(value) in _SEQUENCES else "namedtuple"
            details = {"class": type(value).__name__, "most": getattr(value, "maxlen", None)}
            return {"kind": kind, "items": items, **details}
        if hasattr(value, "__dict__") and not isinstance(value, (*_SEQUENCES, *_MAPPINGS)):
            fields = {name: self.write(x, f"{path}.{name}") for name, x in vars(value).items()}
            return {"kind": "object", "class": type(value).__name__, "fields": fields}
        raise InputError(
            f"{path} is a {type(value).__name__}, which cannot be saved. Keep a method's state in "
            "tensors, arrays, numbers, text, modules, optimisers and plain containers of those."
        )


def _equal(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, Tensor):
        return first.dtype == second.dtype and first.equal(second)
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, dict):
        return _equal(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple | deque):
        return len(first) == len(second) and all(map(_equal, first, second))
    return _equal(vars(first), vars(second)) if hasattr(first, "__dict__") else first == second


def _place(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def state_of(value: Any) -> Any:
    if isinstance(value, Optimizer):
        return value.state_dict()
    if isinstance(value, torch.Generator):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return value.getstate() if isinstance(value, random.Random) else None


def set_state(value: Any, state: Any) -> None:
    if isinstance(value, Optimizer):
        value.load_state_dict(state)
    elif isinstance(value, torch.Generator):
        value.set_state(state.cpu())
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    else:
        value.setstate(state)


class Reader:
    """`blank` is always what the new method has in the same place, or None."""

    def __init__(self, method: Method, source: Weights) -> None:
        self.method, self.source = method, source
        self.landmarks, self.classes = _landmarks(method), _classes_known_to(type(method))
        self.read_so_far: dict[int, Any] = {}

    def attributes(self, saved: Mapping[str, Any]) -> None:
        own = vars(self.method)
        own.update({name: self.read(x, own.get(name), f"self.{name}") for name, x in saved.items()})

    def extras(self, saved: Mapping[str, Any], model: nn.Module, path: str) -> None:
        blank = extras_of(model)
        read = {name: self.read(x, blank.get(name), f"{path}{name}") for name, x in saved.items()}
        load_extras(model, read)

    def read(self, saved: Any, blank: Any, path: str) -> Any:
        if type(saved) in _PLAIN:
            return saved
        kind = saved["kind"]
        if kind == "landmark":
            return self.landmarks[saved["name"]]
        if kind == "view":
            return self.landmarks[saved["name"]].detach()
        if kind == "again":
            return self.read_so_far[saved["number"]]
        if kind == "code":
            return _from_setup(blank, code_name(blank) == saved["name"], path)
        value = self._content(saved, blank, path)
        self.read_so_far[saved["number"]] = value
        return value

    def _content(self, saved: Mapping[str, Any], blank: Any, path: str) -> Any:
        kind, device = saved["kind"], self.method.network.example.device
        if kind == "tensor":
            data = saved["data"].to(device if saved["with_model"] else "cpu", copy=True)
            if isinstance(blank, nn.Parameter) or _is_trained(blank):  # an optimiser may hold it
                blank.data = data
                return blank
            return data
        if kind in ("array", "scalar"):
            array = saved["data"].cpu().numpy().copy()
            return array if kind == "array" else array[()]
        if kind in ("dtype", "device"):
            return device if kind == "device" else getattr(torch, saved["name"])
        if kind == "module":
            model = blank.model if isinstance(blank, Network) else blank
            _from_setup(blank, isinstance(model, nn.Module), path)
            load_weights(model, saved["changed"], self.source)
            self.extras(saved.get("extras", {}), model, path)
            return blank
        if kind == "stateful":
            _from_setup(blank, state_of(blank) is not None, path)
            set_state(blank, self.read(saved["state"], None, path))
            return blank
        if kind == "object":
            return self._object(saved, blank, path)
        if _CONTAINERS.get(kind) in _MAPPINGS:
            return self._mapping(saved, blank, path)
        return self._sequence(saved, blank, path)

    def _object(self, saved: Mapping[str, Any], blank: Any, path: str) -> Any:
        if type(blank).__name__ == saved["class"]:
            value = copy.copy(blank)
        else:
            kind = self._class(saved["class"], path)
            value = kind.__new__(kind)
        self.read_so_far[saved["number"]] = value  # its fields may lead back to it
        for name, field in saved["fields"].items():
            vars(value)[name] = self.read(field, vars(value).get(name), f"{path}.{name}")
        return value

    def _mapping(self, saved: Mapping[str, Any], blank: Any, path: str) -> Any:
        value = _CONTAINERS[saved["kind"]]()
        if saved["factory"]:
            factory = getattr(blank, "default_factory", None) or _FACTORIES.get(saved["factory"])
            value.default_factory = _from_setup(factory, factory is not None, path)
        for saved_key, item in saved["items"]:
            key = self.read(saved_key, None, path)
            old = blank.get(key) if isinstance(blank, dict) else None
            value[key] = self.read(item, old, f"{path}[{key!r}]")
        return value

    def _sequence(self, saved: Mapping[str, Any], blank: Any, path: str) -> Any:
        old = dict(enumerate(blank)) if isinstance(blank, list | tuple | deque) else {}
        items = [self.read(x, old.get(k), f"{path}[{k}]") for k, x in enumerate(saved["items"])]
        if saved["kind"] == "namedtuple":
            return tuple.__new__(self._class(saved["class"], path), items)
        if saved["kind"] == "deque":
            return deque(items, saved["most"])
        return _CONTAINERS[saved["kind"]](items)

    def _class(self, name: str, path: str) -> Any:
        return _from_setup(self.classes.get(name), name in self.classes, path)


def _is_trained(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and value.is_leaf


def _from_setup(value: Any, is_there: bool, path: str) -> Any:
    if not is_there:
        raise InputError(
            f"A state holds no code, so {path} cannot be restored from it. Create it in the "
            "method's `setup`, and change only its contents afterwards. The adapter is unchanged."
        )
    return value


def _classes_known_to(method: type) -> dict[str, type]:
    """Those that the method's own code can name. A state can make objects of these alone."""
    found: dict[str, type] = {"SimpleNamespace": SimpleNamespace}
    waiting = list(method.__mro__)
    for owner in waiting:  # it grows as helpers are found
        for member in vars(owner).values():
            cells = [cell.cell_contents for cell in getattr(member, "__closure__", None) or ()]
            for value in (member, *cells, *getattr(member, "__globals__", {}).values()):
                if isclass(value) and value.__name__ not in found:
                    found[value.__name__] = value
                    if value.__module__ == owner.__module__:
                        waiting.append(value)
    return found
