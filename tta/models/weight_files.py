"""A user's weights: read without running code, and loaded whole or not at all."""

import argparse
import pickle
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tta.errors import InputError, note, some_of
from tta.files import atomic_write

State = dict[str, Tensor]

_CONTAINERS = ("state_dict", "model", "model_state_dict", "net")
_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:module|_orig_mod)\.")  # of DataParallel and torch.compile
# Training scripts also store their arguments, and scores as NumPy numbers.
_PLAIN_VALUES: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("float32", "float64", "int64")),
    *(
        (np.int64(0).__reduce__()[0], f"numpy.{core}.multiarray.scalar")
        for core in ("core", "_core")
    ),
]
_RESAVE = "Where you trust it, load it and write `torch.save(model.state_dict(), …)`."


def read_weights(path: Path, key: str | None = None, quiet: bool = False) -> State:
    """The tensors of a safetensors or PyTorch file, bare or inside a training checkpoint.

    Where it has several sets, such as averaged weights beside the plain ones, `key` names one.
    """
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Give --weights the path of one.")
    content = _content(path)
    sets = dict(_sets_in(content, ""))
    if not sets:
        found = some_of(content) if isinstance(content, Mapping) else type(content).__name__
        raise InputError(
            f"{str(path)!r} holds {found}, and no weights. Save a state dict, bare or under "
            "'state_dict' or 'model'."
        )
    if key is not None:
        return _part(sets, key, path)
    usual = [name for name in sets if name.partition(".")[0] in _CONTAINERS]
    chosen = max(usual or sets, key=lambda name: len(sets[name]))  # the first, of equals
    alike = [name for name in sets if name != chosen and len(sets[name]) >= len(sets[chosen]) / 2]
    if alike and not quiet:
        _say_which(str(path), chosen, alike)
    return sets[chosen]


def _sets_in(content: Any, name: str) -> Iterator[tuple[str, State]]:
    """Each dictionary of tensors by name, with the path to it. An optimiser's are by number."""
    if isinstance(content, Mapping) and all(isinstance(key, str) for key in content):
        if any(isinstance(value, Tensor) for value in content.values()):
            yield name, dict(content)
        for key, value in content.items():
            yield from _sets_in(value, f"{name}.{key}" if name else key)


def _part(sets: dict[str, State], key: str, path: Path) -> State:
    """One of the sets; or those tensors of one whose names start with `key`."""
    key = key.rstrip(".")
    if key in sets:
        return sets[key]
    for state in sets.values():
        if part := _under(without_wrappers(state), f"{key}."):
            return part
    known = [name for name in sets if name] or {k.partition(".")[0] for k in sets[""]}
    raise InputError(f"{str(path)!r} has no weights under {key!r}. Choose from: {some_of(known)}.")


def _under(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}


def _say_which(file: str, chosen: str, others: list[str]) -> None:
    note(
        f"{file!r} has several sets of weights. Using {chosen or 'the top level'!r}; for another, "
        f"add --weights-key with one of: {some_of(others)}."
    )


def _content(path: Path) -> Any:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            return safetensors.torch.load_file(path)
        with (
            path.open("rb") as file,
            torch.serialization.safe_globals(_PLAIN_VALUES),
            warnings.catch_warnings(action="ignore"),
        ):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        code = re.search(r"GLOBAL (\S+)|TorchScript", str(error))
        if code and isinstance(error, pickle.UnpicklingError | RuntimeError):
            raise InputError(
                f"{str(path)!r} is refused: loading it would run code ({code[1] or code[0]}). "
                f"{_RESAVE}"
            ) from None
        raise InputError(
            f"{str(path)!r} is not a whole safetensors or PyTorch file of plain tensors, so it is "
            "refused. Copy or download it again."
        ) from None


def without_wrappers(state: State) -> State:
    return {_WRAPPERS.sub("", key): value for key, value in state.items()}


def _prefixes(key: str) -> list[str]:
    """Those of "a.b.c" are "", "a." and "a.b."."""
    return ["", *(key[: k + 1] for k, letter in enumerate(key) if letter == ".")]


def _matched(state: State, wanted: Collection[str], name: str | None) -> State:
    """The file's tensors by the model's keys, whatever a training wrapper put before either."""
    own_key = {_WRAPPERS.sub("", key): key for key in wanted}
    state = {key: x for key, x in without_wrappers(state).items() if not _is_count(key, own_key)}
    # A wrapper round the model itself gives all of its keys one start.
    starts = [
        s for s in _prefixes(next(iter(own_key), "")) if all(k.startswith(s) for k in own_key)
    ]
    fits = Counter(
        (prefix, start)
        for start in starts
        for key in state
        for prefix in _prefixes(key)
        if start + key.removeprefix(prefix) in own_key
    )
    most = max(fits.values(), default=0)
    best = [pair for pair, count in fits.items() if count == most]
    prefix, start = ("", "") if ("", "") in best or not most else best[0]
    if name is not None:
        others = [other.rstrip(".") for other, its in best if other != prefix and its == start]
        if others:
            _say_which(name, prefix.rstrip("."), others)
        elif outside := [key for key in state if not key.startswith(prefix)]:
            note(f"Using the weights under {prefix!r} in {name!r}, and not {some_of(outside)}.")
        rest = tuple(f"{other}." for other in others)
        state = {key: x for key, x in state.items() if not key.startswith(rest)}
    return {own_key.get(start + key, key): x for key, x in _under(state, prefix).items()}


def _is_count(key: str, wanted: Collection[str]) -> bool:
    """Whether it only counts how many models PyTorch's `AveragedModel` has averaged."""
    name = "n_averaged"
    return key.rpartition(".")[2] == name and not any(own.endswith(name) for own in wanted)


def holds_weights_of(state: State, model: nn.Module) -> bool:
    """Whether the model's weights, as they are now, came from there."""
    own = model.state_dict()
    shared = [(x, own[key]) for key, x in _matched(state, own, None).items() if key in own]
    return bool(shared) and all(x.shape == y.shape and x.to(y).equal(y) for x, y in shared)


def load_weights(model: nn.Module, state: State, name: str) -> None:
    """Put all of `state` into `model`, or raise and name the keys that differ."""
    wanted = model.state_dict()
    state = _matched(state, wanted, name)
    stored = {wanted[key].data_ptr() for key in state if key in wanted}  # tied weights come once
    troubles = {
        "Missing": [
            key
            for key, value in wanted.items()
            if value.data_ptr() not in stored and not key.endswith("num_batches_tracked")
        ],
        "Unexpected": [key for key in state if key not in wanted],
        "Another shape": [
            f"{key}: {_shape(value)}, where the model has {_shape(wanted[key])}"
            for key, value in state.items()
            if key in wanted and _shape(value) != _shape(wanted[key])
        ],
    }
    if found := [f"{kind}: {some_of(keys)}." for kind, keys in troubles.items() if keys]:
        raise InputError(
            f"The weights in {name!r} do not fit the model. {' '.join(found)} "
            "Give the model that they were trained in."
        )
    model.load_state_dict(state, strict=False)


def _shape(value: object) -> object:
    return tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__


def save_weights(model: nn.Module, path: Path) -> None:
    """A bare state dict: as safetensors if the name says so, else as `torch.save` writes it."""
    state = {key: x.cpu().contiguous().clone() for key, x in model.state_dict().items()}
    with atomic_write(path) as file:
        if path.suffix.lower() == ".safetensors":
            file.write(safetensors.torch.save(state))
        else:
            torch.save(state, file)


def head_size(state: State, head: str) -> int | None:
    """How many classes the layer of that name has in `state`, if it is there."""
    weights = without_wrappers(state).items()
    return next((len(x) for key, x in weights if f".{key}".endswith(f".{head}.weight")), None)
