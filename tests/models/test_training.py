from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import changed, state_of

from tta.data.clean import load_split
from tta.data.images import LabelledImages, to_input
from tta.files import RESULTS
from tta.models import training
from tta.models.architectures.resnet import CifarResNet
from tta.models.catalogue import MODELS
from tta.models.checkpoints import load_checkpoint, save_checkpoint
from tta.runs.workspace import Workspace

DIGITS = MODELS["resnet8_digits"]
RECIPE = replace(DIGITS, epochs=3, restart_epoch=2, restart_lr=0.05, shards=2, crop_and_flip=True)


def train(state_file, recipe=RECIPE):
    digits = load_split("digits", "train", state_file.parent)
    examples = LabelledImages(digits.images[:128], digits.labels[:128])
    return training.train(recipe, examples, state_file, torch.device("cpu"), "float32")


def test_resnet20_has_the_published_size():
    assert sum(p.numel() for p in CifarResNet(10, 3, rotation_head=False).parameters()) == 272_464


def test_the_schedules():
    short, full = MODELS["resnet26_cifar10"], MODELS["resnet26_cifar10_full"]
    rates = [short.lr_at(epoch) for epoch in (0, 2.7, 10.35, 18, 19.5, 28)]
    assert rates == pytest.approx([0, 0.15, 0.075, 0, 0.05, 0])
    assert [full.lr_at(epoch) for epoch in (74, 75, 125)] == pytest.approx([0.1, 0.01, 1e-3])


@pytest.mark.parametrize("recipe", [RECIPE, replace(RECIPE, muon=True)], ids=["SGD", "Muon"])
def test_an_interrupted_training_ends_with_the_same_weights(tmp_path, monkeypatch, recipe):
    unbroken, epoch_of, started = train(tmp_path / "unbroken", recipe), training._epoch, []

    def interrupted(recipe, images, labels, epoch):
        started.append(epoch)
        yield from epoch_of(recipe, images, labels, epoch)
        if started == [0, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state", recipe)
    assert not changed(state_of(unbroken), train(tmp_path / "state", recipe))
    assert started == [0, 1, 1, 2]


def test_only_the_first_shard_moves_the_running_statistics(tmp_path, monkeypatch):
    images, labels = torch.randint(256, (8, 16, 16, 3), dtype=torch.uint8), torch.arange(8)
    means = []
    for shards, part in ((2, slice(None)), (1, slice(None, None, 2))):
        monkeypatch.setattr(training, "_epoch", lambda *_, p=part: [(images[p], labels[p])])
        recipe = replace(DIGITS, epochs=1, shards=shards)
        means.append(train(tmp_path / str(shards), recipe).bn1.running_mean)
    assert means[0].any() and means[0].equal(means[1])


def test_a_foreign_or_torn_state_is_refused(tmp_path):
    train(state := tmp_path / "state", replace(DIGITS, epochs=1))
    with pytest.raises(ValueError, match="another recipe"):
        train(state)
    state.write_bytes(state.read_bytes()[:1000])
    with pytest.raises(ValueError, match=r"damaged\. Delete it"):
        train(state)


def test_the_smoke_model_learns(smoke_checkpoint):
    assert load_checkpoint(smoke_checkpoint, DIGITS).clean_error < 20


@pytest.mark.parametrize("name", ["resnet8_gn_digits", "vit_digits"])
def test_a_model_without_batch_norm_learns_and_reopens(tmp_path, name):
    path = Workspace(tmp_path, tmp_path, "cpu").train_model(name, MODELS[name])
    source = load_checkpoint(path, MODELS[name])
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in source.model.modules())
    assert source.clean_error < 50  # chance is 90


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("resnet26_cifar10", 10),
        ("resnet26_cifar100", 36),
        ("resnet26_gn_cifar100", 45),
        ("vit_cifar100", 55),
    ],
)
def test_the_committed_checkpoints_open(name, limit):
    source = load_checkpoint(RESULTS / "checkpoints" / f"{name}.safetensors", MODELS[name])
    assert source.clean_error <= limit


def test_preprocessing_travels_with_the_weights(smoke_checkpoint):
    source = load_checkpoint(smoke_checkpoint, DIGITS)
    at_the_mean = 255 * torch.tensor(source.mean).expand(1, 4, 4, 3)
    assert to_input(at_the_mean, **source.model.pretrained_cfg).abs().max() < 1e-6


def test_other_weights_give_other_outputs_and_another_hash(smoke_checkpoint, tmp_path):
    source, zeros = load_checkpoint(smoke_checkpoint, DIGITS), training.untrained_model(DIGITS)
    for parameter in zeros.parameters():
        torch.nn.init.zeros_(parameter)
    save_checkpoint(tmp_path / "zeros", zeros, DIGITS, 90, {})
    loaded = load_checkpoint(tmp_path / "zeros", DIGITS)
    assert loaded.weights != source.weights
    assert not loaded.model(torch.rand(2, 3, 16, 16)).any()


@pytest.mark.parametrize("fault", ["torn", "a layer short", "another recipe"])
def test_a_checkpoint_loads_whole_or_not_at_all(smoke_checkpoint, tmp_path, fault):
    path, model = tmp_path / "model.safetensors", training.untrained_model(DIGITS)
    if fault == "a layer short":
        del model.classifier
    save_checkpoint(path, model, RECIPE if fault == "another recipe" else DIGITS, 0, {})
    assert safetensors.torch.load_file(path)
    if fault == "torn":
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"(?s)model\.safetensors.*delete it"):
        load_checkpoint(path, DIGITS)


def test_rare_classes_weigh_more_by_hand():
    recipe = MODELS["tuned_segmenter_camvid_balanced"]
    every_class = [*range(11), 0, 0, 0, 0, 255]
    sky_and_road = [0] * 7 + [3] * 3 + [255] * 6
    labels = np.array([[every_class], [sky_and_road]], np.uint8)
    examples = LabelledImages(np.zeros((2, 1, 16, 3), np.uint8), labels)
    # Pixels per frame that shows the class: 6 of sky, 2 of road, and 1 of the rest, the median.
    expected = [1 / 6, 1, 1, 1 / 2, *[1] * 7]
    assert training._class_weights(recipe, examples).tolist() == pytest.approx(expected)
