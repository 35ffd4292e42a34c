"""The head of an adapter's saved state: whose it is, and that it is whole."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from tta.errors import InputError
from tta.files import is_library, tensor_bytes

FORMAT = 2  # format 1 has no checksum, and another hash of a user's code

_ALWAYS = ("format", "method", "code", "python", "model", "weights", "seed")


def sealed(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, "checksum": checksum(state)}


def require_whole(state: Mapping[str, Any]) -> None:
    content = {name: value for name, value in state.items() if name != "checksum"}
    if state.get("checksum") != checksum(content):
        raise damaged("it does not match its checksum")


def checksum(value: Any) -> str:
    """Of plain values, tensors, and lists and dictionaries of them."""
    content = hashlib.sha256()
    for part in _parts(value):
        content.update(part)
    return content.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        yield from (f"{value.dtype} {tuple(value.shape)}".encode(), tensor_bytes(value))
    elif isinstance(value, Mapping | list | tuple):
        yield f"[{len(value)}".encode()
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _parts(item)
    else:
        yield f"{value!r},".encode()


def require_own(state: Any, ours: Mapping[str, Any]) -> None:
    """Refuse a state unless an adapter with the head `ours` could have saved it."""
    if not isinstance(state, Mapping) or "format" not in state:
        raise InputError(
            f"This {type(state).__name__} is not an adapter's state. Give what "
            "`adapter.state_dict()` returned; a model's weights go into the model."
        )
    if isinstance(state["format"], int) and state["format"] > FORMAT:
        raise InputError(f"The state has format {state['format']}. Upgrade energy-tta to load it.")
    if lacking := [key for key in _ALWAYS if key not in state]:
        raise damaged(f"it lacks {lacking[0]!r}")
    if state["format"] != 1 or "checksum" in state:
        require_whole(state)
    remedy = "Load it into an adapter that is made as that one was."
    if state["method"] != ours["method"]:
        raise InputError(f"The state is of {state['method']}, not {ours['method']}. {remedy}")
    comparable = all(state[name] == ours[name] for name in ("format", "python"))
    if comparable and state["code"] != ours["code"]:
        raise InputError(f"The state is of a method {ours['method']} with other code. {remedy}")
    if state["weights"] != ours["weights"]:
        theirs, own = (f"{head['model']} with weights {head['weights']}" for head in (state, ours))
        raise InputError(f"The state is of another source model: {theirs}, not {own}. {remedy}")
    for name, value in state.get("numbers", {}).items():
        if (here := ours["numbers"].get(name, value)) != value:
            raise InputError(f"The state was saved with {name} = {value}, not {here}. {remedy}")


def own_numbers(model: nn.Module, loss: Any) -> dict[str, Any]:
    """The settings in a user's own layers and loss, which no weight or option shows."""
    found: dict[str, Any] = {}
    for path, module in model.named_modules(prefix="model"):
        if not is_library(type(module).__module__):
            found |= {f"{path}.{name}": x for name, x in vars(module).items() if name != "training"}
    if isinstance(loss, partial):
        found |= {f"loss.{name}": x for name, x in (*enumerate(loss.args), *loss.keywords.items())}
    elif not isinstance(loss, type):
        found |= {f"loss.{name}": x for name, x in getattr(loss, "__dict__", {}).items()}
    return {name: x for name, x in found.items() if type(x) in (int, float, bool) and x == x}


def memory_of(state: Mapping[str, Any], classes: int) -> dict[str, Any]:
    """The method's attributes, under today's names."""
    memory = dict(state["memory"])
    if state["format"] == 1 and "lopsided" in memory and "cautious_lead" in memory:  # steady's
        unit = 0.2 / math.sqrt(max(classes, 10))
        memory["agreement"] = 1 / classes + unit * memory.pop("lopsided")
    return memory


def settings_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """The method's options, under today's names."""
    settings = dict(state["settings"])
    if state["method"] in ("deyo", "retta") and (weight := settings.pop("sfea_weight", None)):
        settings["add"] = {"sfea": weight}
    return settings


def require_same_settings(saved: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    """An option that a later release adds defaults to None, which is the same as absent."""
    for name in {**saved, **ours}:
        if saved.get(name) != ours.get(name):
            raise InputError(
                f"The state was saved with {name} = {saved.get(name)!r}, and this adapter has "
                f"{ours.get(name)!r}. Give tta.adapt the same {name}."
            )


def damaged(cause: str) -> InputError:
    return InputError(f"The state is damaged ({cause}). Load a whole one. Nothing has changed.")
