"""The one way to name a model: as the book or a library of models does, or as `module:function`."""

import contextlib
import difflib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from tta.errors import InputError
from tta.files import short_hash
from tta.inputs.hubs import from_hub, is_hub_name, with_its_preprocessing
from tta.models.architectures.backbones import from_timm
from tta.models.catalogue import MODELS
from tta.models.weight_files import State, head_size, load_weights, read_weights

_HUBS = ("hf-hub:", "hf_hub:", "local-dir:")


def resolve(model: object) -> str | nn.Module:
    """A name whose weights are known without loading them, or else the module itself."""
    if isinstance(model, nn.Module) or (isinstance(model, str) and model in MODELS):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"The model is a {type(model).__name__}. Give a name or a torch.nn.Module."
        )
    if ":" in model or is_hub_name(model):
        return outside_model(model)
    _require_in_timm(model)
    return model


def outside_model(name: str, weights: Path | None = None, key: str | None = None) -> nn.Module:
    """One that is not the book's.

    With `weights`, no others are downloaded, and a library's model takes their number of classes.
    """
    state = read_weights(weights, key) if weights else None
    if name.startswith("timm/") and ":" not in name:  # its name on the hub
        model = _from_timm(name.removeprefix("timm/"), state)
    elif is_hub_name(name):
        model = from_hub(name, state)
    elif ":" in name and not name.startswith(_HUBS):
        model = with_its_preprocessing(_made_by(name))
    else:
        model = _from_timm(name, state)
    if state is not None:
        load_weights(model, state, str(weights))
    return model.eval()


def import_function(name: str) -> Callable[..., Any]:
    """`package.module:function` or `path/file.py:function`, also from the current folder."""
    where, _, attribute = name.rpartition(":")
    sys.path.insert(0, str(Path(where).parent.absolute()))  # the file's folder, or the current one
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the results
            function = getattr(_imported(where), attribute)
    except Exception as error:
        raise InputError(
            f"Cannot import {name!r} ({type(error).__name__}: {error}). Write it as "
            "module:function or path/file.py:function."
        ) from error
    if not callable(function):
        raise InputError(f"{name!r} is not a function. Name one, as module:function.")
    return function


def _imported(where: str) -> ModuleType:
    if not where.endswith(".py"):
        return importlib.import_module(where)
    name = f"_tta_{short_hash(str(Path(where).resolve()))}"  # two files may share a name
    spec = importlib.util.spec_from_file_location(name, where)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _made_by(name: str) -> nn.Module:
    function = import_function(name)
    if isinstance(function, nn.Module):
        return function
    try:
        with contextlib.redirect_stdout(sys.stderr):
            model = function()
    except Exception as error:
        raise InputError(
            f"Calling {name!r} failed ({type(error).__name__}: {error}). "
            "It must take no arguments and return the model."
        ) from error
    if not isinstance(model, nn.Module):
        raise InputError(f"{name!r} returned a {type(model).__name__}. Return a torch.nn.Module.")
    return model


def _require_in_timm(name: str) -> None:
    import timm

    if not name.startswith(_HUBS) and not timm.is_model(name):
        nearest = difflib.get_close_matches(name.split(".")[0], [*MODELS, *timm.list_models()], n=3)
        hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
        raise InputError(
            f"Unknown model {name!r}: the book has none, and timm has no model of that name.{hint} "
            "Others are named as torchvision:resnet18, owner/name or module:function."
        )


def _from_timm(name: str, state: State | None) -> nn.Module:
    import timm

    _require_in_timm(name)
    try:
        model = from_timm(name, pretrained=state is None)
    except InputError as error:
        raise InputError(f"{error} Or give a file as --weights.") from error
    if state is not None:
        heads = model.pretrained_cfg.get("classifier") or ""
        classes = head_size(state, heads if isinstance(heads, str) else heads[0])
        if classes and classes != model.num_classes:
            return timm.create_model(name, num_classes=classes)
    return model
