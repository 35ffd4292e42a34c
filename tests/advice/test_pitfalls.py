"""Weights, labels and outputs that could give a plausible wrong number, or lose a file."""

import io
import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
import timm
import torch
import torchvision
from commands import PROJECT, TTA
from helpers import changed, state_of, trained_toy
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import tta
from tta.advice.models import load_model
from tta.inputs.class_names import class_names, number_folders
from tta.inputs.preprocessing import Preprocessing
from tta.models.weight_files import load_weights

TOY = "helpers:trained_toy"
PLAIN, AVERAGED = ({k: x + step for k, x in state_of(trained_toy()).items()} for step in (1, 2))
NETS = "from helpers import digit_reader as build\n"


def under(prefix, state=PLAIN):
    return {prefix + key: value for key, value in state.items()}


def headless_resnet():
    model = torchvision.models.resnet18()
    model.fc = nn.Identity()
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: timm.create_model("test_resnet", num_classes=0),
        lambda: nn.Sequential(timm.create_model("test_vit", num_classes=0, img_size=32)),
        headless_resnet,
    ],
)
def test_a_model_with_no_head_is_refused(make, write_folder):
    with pytest.raises(ValueError, match="returns features"):
        tta.compare(make(), write_folder(), size=32)


def test_a_headless_backbone_under_a_head_is_not(write_folder):
    backbone = timm.create_model("test_resnet", num_classes=0)
    model = nn.Sequential(backbone, nn.Linear(backbone.num_features, 10))
    assert len(tta.compare(model, write_folder(), [], [0], size=32)) == 1


@pytest.mark.parametrize(
    ("content", "used", "other"),
    [
        ({"state_dict_ema": AVERAGED, "state_dict": PLAIN}, "state_dict", "state_dict_ema"),
        ({"model": PLAIN, "ema": {"module": AVERAGED, "decay": 0.9}}, "model", "ema.module"),
        ({"state_dict": under("student.") | under("teacher.", AVERAGED)}, "student", "teacher"),
    ],
)
def test_of_several_sets_of_weights_the_user_is_told_and_may_choose(
    tmp_path, capsys, content, used, other
):
    torch.save(content, path := tmp_path / "w.pt")
    assert not changed(PLAIN, load_model(TOY, path))
    assert (
        f"Using '{used}'; for another, add --weights-key with one of: '{other}'"
        in capsys.readouterr().err
    )
    assert not changed(AVERAGED, load_model(TOY, path, other))
    with pytest.raises(ValueError, match="no weights under 'best'"):
        load_model(TOY, path, "best")


@pytest.mark.parametrize(
    "content",
    [
        under("model._orig_mod."),
        {"state_dict": under("model.") | {"criterion.weight": torch.ones(10)}},
        {"weights": under("learner.net.module.") | {"learner.steps": torch.ones(1)}},
        {"model": PLAIN, "optimizer": {"state": {0: {"momentum_buffer": torch.ones(3)}}}},
    ],
)
def test_a_training_wrapper_is_no_mismatch(tmp_path, content):
    torch.save(content, tmp_path / "w.pt")
    assert not changed(PLAIN, load_model(TOY, tmp_path / "w.pt"))


def test_the_model_may_be_the_wrapped_one():
    load_weights(wrapped := nn.ModuleDict({"net": trained_toy()}), PLAIN, "w.pt")
    assert not changed(PLAIN, wrapped["net"])


def test_weights_of_a_deeper_model_are_still_refused(tmp_path):
    torch.save(under("model.", PLAIN | {"9.weight": torch.ones(1)}), tmp_path / "w.pt")
    with pytest.raises(ValueError, match=r"Unexpected: '9\.weight'"):
        load_model(TOY, tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("model", "untrained"),
    [
        ("torchvision.models:resnet18", True),
        ("torchvision.models:squeezenet1_1", True),
        ("helpers:digit_reader", False),
    ],
)
def test_an_untrained_model_gets_a_warning(tta_command, write_folder, model, untrained):
    flags = f"--size {64 if untrained else 8} --mean 0 --std 1 --method source"
    code, _, err = tta_command("predict", write_folder(keep=[1]), model=model, flags=flags)
    assert not code and ("looks untrained" in err) == untrained


def test_no_crop_feeds_a_checkerboard_as_it_is(capsys):
    model = timm.create_model("resnet50.tv_in1k")
    board = ((torch.arange(224)[:, None] + torch.arange(224)) % 2).byte() * 255
    picture = Image.fromarray(board.numpy()).convert("RGB")
    cropped = Preprocessing.of(model, 224, 0, 1)
    assert not cropped(picture)[0].equal(board / 255) and cropped(picture).shape == (3, 224, 224)
    assert capsys.readouterr().err.count("--no-crop") == 1
    whole = Preprocessing.of(model, None, 0, 1, crop=False)
    assert whole(picture)[0].equal(board / 255) and not capsys.readouterr().err
    assert whole(picture.resize((448, 100))).shape == (3, 224, 224) and "no crop" in str(whole)


class Cosine(nn.Module):
    def __init__(self, toy):
        super().__init__()
        self.body, self.fc = toy[:-1], nn.ParameterList(toy[-1].parameters())

    def forward(self, x):
        return self.body(x) @ self.fc[0].T + self.fc[1]


@pytest.mark.parametrize(
    ("wrap", "methods"), [(lambda toy: toy, ["aea", "t3a"]), (Cosine, ["tent"])]
)
def test_among_the_classes_present(toy, digits, capsys, wrap, methods):
    images, labels = digits
    kept = (labels == 3) | (labels == 8)
    toy[-1].bias.data[0] += 100  # so that it always answers with an absent class
    data = images[kept], labels[kept]
    assert tta.compare(wrap(toy), data, [], [0]).accuracy[0] == 0
    assert "2 of the model's 10 classes" in capsys.readouterr().err
    frame = tta.compare(wrap(toy), data, methods, [0], among_present=True)
    assert (
        frame.accuracy[0] == 100
        and frame.accuracy.min() > 50
        and "2 classes" in frame.attrs["setting"]
    )


COLOURS = ["red", "green", "blue"]


@pytest.mark.parametrize(
    "content", [{"blue": 2, "green": 1, "red": 0}, {"2": "blue", "0": "red", "1": "green"}, COLOURS]
)
@pytest.mark.parametrize("indent", [None, 0])
def test_a_class_list_as_json(tmp_path, content, indent):
    (path := tmp_path / "classes.json").write_text(json.dumps(content, indent=indent))
    assert class_names(path, 3) == COLOURS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blue 2\ngreen 1\nred 0", "column of numbers"),
        ("1. red\n2. green\n3. blue", "column of numbers"),
        ("0: red\n1: green\n2: blue", "column of numbers"),
        ("{'blue': 2,\n'green': 1,\n'red': 0}", "looks like JSON"),
        ('{"blue": 3,\n"green": 1,\n"red": 0}', "looks like JSON"),
        ('```json\n["red", "green", "blue"]\n```', "looks like JSON"),
    ],
)
def test_a_numbered_class_list_is_refused(tmp_path, text, message):
    (path := tmp_path / "classes.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        class_names(path, 3)


@pytest.mark.parametrize(
    "names", [["Grade 1", "Grade 2", "Grade 3"], ["Boeing 747", "A 320", "7 up"]]
)
def test_numbers_in_names_are_no_column(tmp_path, names):
    (path := tmp_path / "classes.txt").write_text("\n".join(names))
    assert class_names(path, 3) == names


def test_imagenets_names_are_short_and_distinct():
    names = class_names("imagenet", 1000)
    assert names[:2] == ["tench", "goldfish"] and len(set(names)) == 1000


@pytest.mark.parametrize("stray", ["New folder", "untitled folder", "zzz"])
def test_an_empty_folder_never_shifts_the_indices(toy, write_folder, capsys, stray):
    def letter(k):
        return "abcdefghij"[k]

    (write_folder(letter) / stray).mkdir()
    assert tta.compare(toy, write_folder(letter), [], [0]).accuracy[0] == 100
    assert f"'{stray}' hold no images" in capsys.readouterr().err
    (write_folder(letter, keep=range(9), root="nine") / stray).mkdir()
    with pytest.raises(ValueError, match=f"'{stray}' are empty"):
        tta.compare(toy, write_folder(letter, keep=range(9), root="nine"))


@pytest.mark.parametrize(
    ("folders", "warning"),
    [
        ([str(k) for k in range(11)], "ImageFolder would number these folders differently: '10'"),
        (["c1", "c10", "c2"], "timm would number these folders differently: 'c2'"),
        (["Zebra", "ant"], "timm would"),
        (["ant", "bee"], None),
    ],
)
def test_where_training_tools_number_otherwise_it_says_so(capsys, folders, warning):
    number_folders(folders, len(folders), None)
    err = capsys.readouterr().err
    assert warning in err if warning else "Warning" not in err


def test_a_table_is_utf8_whatever_the_locale(write_folder, tmp_path):
    (tmp_path / "bad.py").write_text("def first(z): return -z[:, 0]\n")
    words = f"compare helpers:digit_reader {write_folder()} --size 8 --mean 0 --std 1 --seeds 2"
    command = [*TTA, *words.split(), "--methods", f"{tmp_path}/bad.py:first", "--lr", "9"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(PROJECT / "tests")}
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    (line,) = (line for line in printed.decode().splitlines() if line.startswith("first"))
    assert re.search(r" −\d+\.\d ± ", line)


@pytest.mark.parametrize("target", ["mynet.py", "link.pt", "images/0/00.png", "toy.safetensors"])
def test_save_never_overwrites_an_input(tta_command, write_folder, tmp_path, monkeypatch, target):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mynet.py").write_text(NETS)  # whose model has the weights in toy.safetensors
    (tmp_path / "link.pt").hardlink_to(tmp_path / "mynet.py")
    folder = write_folder()
    before = (tmp_path / target).read_bytes()
    code = tta_command("predict", folder, "--save", target, model="mynet.py:build")[0]
    assert "would be lost" in code and (tmp_path / target).read_bytes() == before


def test_save_replaces_other_weights_and_a_plot_spares_the_images(
    tta_command, write_folder, tmp_path
):
    save_file(PLAIN, tmp_path / "old.safetensors")
    assert not tta_command("predict", write_folder(), "--save", "old.safetensors")[0]
    assert "would be lost" in tta_command("compare", write_folder(), "--plot", "images/0/00.png")[0]


@pytest.mark.parametrize("name", ["out.onnx", "out.TFLITE", "out.h5"])
def test_save_refuses_another_formats_name(tta_command, write_folder, tmp_path, name):
    code = tta_command("predict", write_folder(), "--save", name)[0]
    assert "torch.onnx.export" in code and not (tmp_path / name).exists()


@pytest.mark.parametrize(
    ("own", "rows"), [("TENT", "TENT (yours)"), ("tent", "tent (2)"), ("Source", "Source (yours)")]
)
def test_a_namesake_gets_a_row_of_its_own(tta_command, write_folder, tmp_path, own, rows):
    (tmp_path / "mine.py").write_text(f"def {own}(z): return -z.amax(1)\n")
    flags = write_folder(), "--methods", f"tent,mine.py:{own}", "--seeds", 1
    table = tta_command("compare", *flags)[1].split("\n\n")[0].splitlines()
    assert len(table) == 4 and table[3].startswith(rows)
    assert len(pd.read_csv(io.StringIO(tta_command("compare", *flags, "--format", "csv")[1]))) == 3


def test_a_rate_with_nothing_to_learn_gets_a_warning(tta_command, write_folder):
    assert "no effect" in tta_command("predict", write_folder(), "--method", "bn", "--lr", 1)[2]
