"""torchvision's and transformers' classifiers by name, each with its preprocessing and labels."""

import contextlib
import copy
import re
import sys
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from tta.adapter.normalisation import carried_by
from tta.errors import InputError, note, require_known
from tta.models.weight_files import State, head_size

_TORCHVISION = re.compile(r"torchvision:(?P<name>\w+)(\.(?P<weights>\w+))?")
_TRANSFORMERS = re.compile(r"transformers:(?P<any>.+)|(?P<on_hub>[\w.-]+/[\w.-]+)")


def is_hub_name(name: str) -> bool:
    return bool(_TORCHVISION.fullmatch(name) or _TRANSFORMERS.fullmatch(name))


def from_hub(name: str, state: State | None) -> nn.Module:
    """With a `state` to load next, the model takes its number of classes and has no labels."""
    if match := _TORCHVISION.fullmatch(name):
        return _from_torchvision(match["name"], match["weights"] or "DEFAULT", state)
    return _from_transformers(name.removeprefix("transformers:"), state)


def _from_torchvision(name: str, tag: str, state: State | None) -> nn.Module:
    from torchvision import models

    require_known("torchvision classifier", name, models.list_models(models))
    choices = models.get_model_weights(name).__members__
    require_known(f"set of weights for {name}", tag, choices)
    weights, steps = choices[tag], choices[tag].transforms()
    config = {
        "input_size": (3, steps.crop_size[0], steps.crop_size[0]),
        "crop_pct": steps.crop_size[0] / steps.resize_size[0],
        "interpolation": steps.interpolation.value,
        "mean": steps.mean,
        "std": steps.std,
    }
    if state is None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # standard output is for the results
                model = models.get_model(name, weights=weights)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Cannot get the weights of {name!r} ({error}). Check the connection to "
                "download.pytorch.org, or give a file as --weights."
            ) from error
        config["label_names"] = _labels(weights.meta["categories"])
    elif name in ("googlenet", "inception_v3"):
        raise InputError(
            f"Weights do not show whether {name} was built with transform_input. Build it in a "
            "function of your own, and name that as module:function."
        )
    else:
        with torch.device("meta"):
            head = _head(models.get_model(name))
        model = models.get_model(name, num_classes=head_size(state, head) or 1000)
    model.pretrained_cfg = config
    return model


def _from_transformers(name: str, state: State | None) -> nn.Module:
    try:
        from transformers import AutoConfig, AutoModelForImageClassification
    except ImportError:
        raise InputError(f"{name!r} needs another package: pip install transformers") from None
    try:
        if state is None:
            model, loading = AutoModelForImageClassification.from_pretrained(
                name, output_loading_info=True, trust_remote_code=False
            )
        else:
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            with torch.device("meta"):
                head = _head(AutoModelForImageClassification.from_config(config))
            config.num_labels = head_size(state, head) or config.num_labels
            model, loading = AutoModelForImageClassification.from_config(config), {}
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot get the image classifier {name!r} from transformers ({cause}). Check its name "
            "and the connection to huggingface.co."
        ) from error
    if missing := sorted(loading.get("missing_keys", ())):
        raise InputError(
            f"{name!r} has no weights for {missing[0]!r}, so it would answer at random. Name a "
            "model that was trained to classify."
        )
    model = with_its_preprocessing(model.float())
    if state is None:
        names = [model.config.id2label[k] for k in range(model.config.num_labels)]
        model.pretrained_cfg = {**carried_by(model), "label_names": _labels(names)}
    return model


def _head(model: nn.Module) -> str:
    layers = model.named_modules()
    return [name for name, layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)][-1]


def with_its_preprocessing(model: Any) -> Any:
    """transformers keeps it apart from the model, so look it up. Other models pass unchanged."""
    theirs = any(kind.__module__.startswith("transformers.") for kind in type(model).__mro__)
    if not theirs or carried_by(model) or not (name := getattr(model, "name_or_path", "")):
        return model
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        config = _as_timm_has_it(processor)
    except (OSError, ValueError, TypeError, AttributeError, KeyError):
        note(
            f"Warning: {name!r} has no preprocessing that we can read. Give --size, --mean, --std."
        )
        return model
    if not _gives_the_same(config, processor):
        note(
            f"Warning: {name!r} preprocesses in a way that we only approximate. For its own, pass "
            "its processor to tta.compare, in a transform=."
        )
    described = copy.copy(model)  # the caller's stays as it is
    described.pretrained_cfg = config
    return described


def _as_timm_has_it(processor: Any) -> dict[str, Any]:
    size, short_side = processor.size, processor.size.get("shortest_edge")
    shape = (short_side, short_side) if short_side else (size["height"], size["width"])
    share, mode = 1.0, "center" if short_side else "squash"
    if getattr(processor, "do_center_crop", False):
        crop = processor.crop_size["height"], processor.crop_size["width"]
        shape, share = crop, crop[0] / shape[0]
    elif getattr(processor, "crop_pct", None):  # ConvNeXt's, which ResNets use too
        share, mode = (processor.crop_pct, "center") if shape[0] < 384 else (1.0, "squash")
    normalises = getattr(processor, "do_normalize", False)
    return {
        "input_size": (3, *shape),
        "crop_pct": share,
        "crop_mode": mode,
        "interpolation": Image.Resampling(int(processor.resample)).name.lower(),
        "mean": processor.image_mean if normalises else 0.0,
        "std": processor.image_std if normalises else 1.0,
    }


def _gives_the_same(config: dict[str, Any], processor: Any) -> bool:
    """On a smooth picture, so that rounding in the resize does not count."""
    from timm.data import create_transform

    corners = np.array([[[0, 90, 250], [250, 0, 60]], [[30, 250, 0], [200, 160, 220]]], np.uint8)
    picture = Image.fromarray(corners).resize((640, 480), Image.Resampling.BILINEAR)
    ours = create_transform(**config)(picture)
    theirs = processor(picture, return_tensors="pt")["pixel_values"][0]
    return ours.shape == theirs.shape and (ours - theirs).abs().mean() < 0.01 * theirs.std()


def _labels(names: list[str]) -> list[str] | str | None:
    """Ours for ImageNet also knows its wnids. `LABEL_0` and the like are no names at all."""
    if len(names) == 1000 and names[0].startswith("tench") and names[-1].startswith("toilet"):
        return "imagenet"
    return None if all(name.startswith("LABEL_") for name in names) else names
