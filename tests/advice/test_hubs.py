"""Other libraries' classifiers by name. Nothing is downloaded."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import tta
from tta.adapter.normalisation import carried_by
from tta.advice.models import load_model
from tta.inputs.preprocessing import Preprocessing

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8))
PICTURE = PICTURE.resize((400, 300), Image.Resampling.BICUBIC)


def preprocessed(model):
    return Preprocessing.of(model, None, None, None)(PICTURE)


@pytest.mark.parametrize("tag", ["IMAGENET1K_V1", "IMAGENET1K_V2"])
def test_torchvisions_weights_bring_their_preprocessing_and_labels(monkeypatch, tag):
    weights = torchvision.models.MobileNet_V2_Weights[tag]
    state = torchvision.models.mobilenet_v2().state_dict()
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *args, **kwargs: state)
    model = load_model(f"torchvision:mobilenet_v2.{tag}")
    assert torch.equal(model.classifier[1].weight, state["classifier.1.weight"])
    assert torch.equal(preprocessed(model), weights.transforms()(PICTURE))
    assert carried_by(model)["label_names"] == "imagenet"


def test_a_file_gives_a_torchvision_model_its_classes(tmp_path):
    torch.save(torchvision.models.squeezenet1_1(num_classes=7).state_dict(), tmp_path / "w.pt")
    model = load_model("torchvision:squeezenet1_1", tmp_path / "w.pt")
    assert model.num_classes == 7 and "label_names" not in carried_by(model)
    with pytest.raises(ValueError, match="Did you mean 'resnet18'"):
        load_model("torchvision:resnet_18")


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def saved(transformers, folder, processor, kind="ResNetForImageClassification"):
    labels = dict(enumerate("jihgfedcba"))
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], id2label=labels
    )
    getattr(transformers, kind)(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return f"transformers:{folder}"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": {"height": 32, "width": 48}}),
        ("ViT", {"do_normalize": False}),
        ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.875}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("DeiT", {}),
        ("Bit", {"size": {"shortest_edge": 256}}),
    ],
)
def test_a_transformers_model_gets_its_own_preprocessing(
    transformers, tmp_path, capsys, kind, settings
):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    model = load_model(saved(transformers, tmp_path, processor))
    expected = processor(PICTURE, return_tensors="pt")["pixel_values"][0]
    assert (preprocessed(model) - expected).abs().mean() < 0.01
    assert "Warning" not in capsys.readouterr().err


def test_preprocessing_that_we_cannot_match_gets_a_warning(transformers, tmp_path, capsys):
    load_model(saved(transformers, tmp_path, transformers.ViTImageProcessor(do_rescale=False)))
    assert "only approximate" in capsys.readouterr().err


def test_a_transformers_model_without_a_head_is_refused(transformers, tmp_path):
    with pytest.raises(ValueError, match="no weights for 'classifier"):
        load_model(saved(transformers, tmp_path, transformers.ViTImageProcessor(), "ResNetModel"))


def test_its_labels_and_mean_are_used(transformers, tmp_path, write_folder, tta_command, capsys):
    name = saved(transformers, tmp_path / "net", transformers.ViTImageProcessor(size=16))
    folder = write_folder("abcdefghij".__getitem__, keep=[0, 1])
    module = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "net")
    tta.compare(module, folder, ["tent"], [0], classes=list("abcdefghij"))
    assert "mean 0.5, 0.5, 0.5 (the model's)" in capsys.readouterr().err and not carried_by(module)
    tta.compare(name, folder, [], [0])
    assert "'a' is 9" in capsys.readouterr().err
    out = tta_command("predict", folder, model=name, flags="")[1]
    assert {line.split(",")[1] for line in out.splitlines()[1:]} <= set("abcdefghij")
