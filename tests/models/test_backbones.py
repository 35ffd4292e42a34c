from dataclasses import replace

import numpy as np
import pytest
import timm
import torch

from tta.data.images import LabelledImages, to_input
from tta.models import training
from tta.models.architectures.backbones import statistics
from tta.models.architectures.deeplab import DeepLabV2
from tta.models.catalogue import MODELS


def test_a_fine_tuned_model_keeps_its_backbones_normalisation():
    assert statistics(MODELS["tuned_vit_small_cifar10"]) == ((0.5,) * 3, (0.5,) * 3)


@pytest.mark.parametrize(
    ("name", "size", "shape"),
    [
        ("tuned_vit_small_cifar10", (32, 32), (1, 10)),
        ("tuned_resnet18_photo", (224, 224), (1, 7)),
        ("tuned_segmenter_camvid", (360, 480), (1, 11, 23, 30)),
    ],
)
def test_a_recipe_takes_its_datasets_images(name, size, shape):
    with torch.device("meta"):
        assert training.untrained_model(MODELS[name])(torch.zeros(1, 3, *size)).shape == shape


def test_weights_that_cannot_be_had_are_named(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ValueError, match=r"Cannot get 'resnet18\.tv_in1k'.*no route"):
        training.untrained_model(MODELS["tuned_resnet18_photo"], pretrained=True)


def test_a_mask_is_cropped_and_mirrored_with_its_frame():
    labels = np.random.default_rng(0).integers(1, 11, (8, 40, 48), np.uint8)
    frames = torch.from_numpy(labels[..., None].repeat(3, 3)), torch.from_numpy(labels)
    (batch,) = training._epoch(MODELS["tuned_segmenter_camvid"], *frames, 0)
    images, masks = (tensor.numpy() for tensor in batch)
    assert np.array_equal(np.where(masks == 255, 0, masks), images[..., 0])
    assert 0 < (masks == 255).mean() < 0.6


def test_the_backbone_gets_its_share_of_the_rate(tmp_path):
    full = replace(MODELS["tuned_resnet50_photo"], backbone="test_resnet", epochs=1, shards=1)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    examples, start = LabelledImages(pixels, np.arange(4)), training.untrained_model(full)

    def moved(share):
        recipe, state = replace(full, backbone_share=share), tmp_path / str(share)
        model = training.train(recipe, examples, state, torch.device("cpu"), "float32")
        names = ("classifier.weight", "backbone.conv1.0.weight")
        return [(model.get_parameter(n) - start.get_parameter(n)).norm().item() for n in names]

    (head, body), (same_head, slower_body) = moved(1.0), moved(0.1)
    assert same_head == pytest.approx(head) and slower_body == pytest.approx(body / 10, rel=0.01)


def test_deeplab_sees_bgr_less_its_mean_and_has_stride_8():
    model, seen = DeepLabV2().eval(), []
    model.conv1.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, :, 0, 0]))
    red = np.broadcast_to(np.uint8([255, 0, 0]), (1, 16, 32, 3)).copy()
    with torch.no_grad():
        assert model(to_input(red, model.mean, model.std)).shape == (1, 19, 3, 5)
    assert seen[0].tolist() == pytest.approx([-104.00699, -116.66877, 132.32109], abs=1e-3)
