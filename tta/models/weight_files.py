"""A user's weights: read without running code, and loaded whole or not at all."""

import argparse
import pickle
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tta.errors import InputError, some_of
from tta.files import atomic_write

State = dict[str, Tensor]

_CONTAINERS = ("state_dict", "model", "model_state_dict", "net")
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # of DataParallel and torch.compile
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


def read_weights(path: Path) -> State:
    """The tensors of a safetensors or PyTorch file, bare or inside a training checkpoint."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Give --weights the path of one.")
    state = content = _content(path)
    while isinstance(state, Mapping) and (
        inside := [state[key] for key in _CONTAINERS if isinstance(state.get(key), Mapping)]
    ):
        state = inside[0]
    if not (isinstance(state, Mapping) and any(isinstance(x, Tensor) for x in state.values())):
        found = some_of(content) if isinstance(content, Mapping) else type(content).__name__
        raise InputError(
            f"{str(path)!r} holds {found}, and no weights. Save a state dict, bare or under "
            "'state_dict' or 'model'."
        )
    return {str(key): value for key, value in state.items()}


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


def load_weights(model: nn.Module, state: State, name: str) -> None:
    """Put all of `state` into `model`, or raise and name the keys that differ."""
    wanted = model.state_dict()
    own_key = {_WRAPPERS.sub("", key): key for key in wanted}
    state = without_wrappers(state)
    if all(key.startswith("model.") and key not in own_key for key in state):  # as Lightning saves
        state = {key.removeprefix("model."): value for key, value in state.items()}
    state = {own_key.get(key, key): value for key, value in state.items()}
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
