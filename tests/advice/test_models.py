import argparse
import os
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import changed, state_of, trained_toy
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from tta.advice.models import load_model
from tta.inputs.model_names import import_function
from tta.inputs.preprocessing import Preprocessing

TOY = "helpers:trained_toy"
STATE = {key: value + 1 for key, value in state_of(trained_toy()).items()}


def prefixed(prefix):
    return {prefix + key: value for key, value in STATE.items()}


@pytest.mark.parametrize(
    "content",
    [
        STATE,
        prefixed("module."),
        {"state_dict": prefixed("module._orig_mod."), "accuracy": np.float64(0.9)},
        {"model": STATE, "args": argparse.Namespace(lr=0.1)},
        {"state_dict": prefixed("model.")},
    ],
)
def test_pytorch_files_load_whole(tmp_path, content):
    torch.save(content, tmp_path / "weights.safetensors")  # the content decides, not the name
    assert not changed(STATE, load_model(TOY, tmp_path / "weights.safetensors"))


def test_safetensors_load_whole(tmp_path):
    save_file(prefixed("module."), tmp_path / "weights.bin")
    assert not changed(STATE, load_model(TOY, tmp_path / "weights.bin"))


def test_a_mismatch_names_the_keys(tmp_path):
    state = {"extra": torch.ones(1), **STATE, "8.weight": torch.ones(3, 3)}
    del state["1.running_var"]
    torch.save(state, tmp_path / "w.pt")
    message = r"Missing: '1.running_var'\. Unexpected: 'extra'\. Another shape: '8.weight: \(3, 3\)"
    with pytest.raises(ValueError, match=message):
        load_model(TOY, tmp_path / "w.pt")


def test_a_file_that_would_run_code_is_refused(tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in ({"state_dict": STATE, "hook": Makes()}, trained_toy()):
        torch.save(content, tmp_path / "w.pt")
        with pytest.raises(ValueError, match="would run code"):
            load_model(TOY, tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_half_a_file_is_refused(tmp_path):
    for save in (torch.save, save_file):
        save(STATE, path := tmp_path / "w")
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(ValueError, match="not a whole"):
            load_model(TOY, path)


def test_a_timm_name_takes_the_weights_classes_and_keeps_its_preprocessing(tmp_path):
    tuned = timm.create_model("test_vit.r160_in1k", num_classes=7)
    torch.save({f"model.{key}": x for key, x in tuned.state_dict().items()}, tmp_path / "w.pt")
    model = load_model("test_vit.r160_in1k", tmp_path / "w.pt")
    assert not changed(state_of(tuned), model)
    picture = Image.effect_noise((300, 200), 50).convert("RGB")
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(tuned))
    assert torch.equal(Preprocessing.of(model, None, None, None)(picture), theirs(picture))


def test_files_of_one_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(f"def f(): return {folder!r}")
        assert import_function(f"{tmp_path / folder}/mine.py:f")() == folder


def test_a_grey_model_gets_one_channel():
    preprocessing = Preprocessing.of(nn.Conv2d(1, 2, 3), (4, 6), 0.2, 0.4)
    white = preprocessing(Image.new("RGB", (9, 9), "white"))
    torch.testing.assert_close(white, torch.full((1, 4, 6), 2.0))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet19", "Did you mean resnet"),
        ("no_such_module:f", "No module named 'no_such_module'"),
        ("helpers:convnet", "must take no arguments"),
        ("builtins:dict", "returned a dict"),
    ],
)
def test_a_wrong_name_says_why(name, message):
    with pytest.raises(ValueError, match=message):
        load_model(name)
