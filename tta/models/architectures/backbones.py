"""Classifiers and segmenters on a backbone from timm."""

import copy
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from tta.data.datasets import DATASETS
from tta.errors import InputError
from tta.models.architectures.resnet import GlobalPool
from tta.models.recipes import Recipe

Channels = tuple[float, ...]


def from_timm(name: str, pretrained: bool, **options: Any) -> Any:
    import timm

    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get {name!r} from timm ({type(error).__name__}: {cause}). Check the tag "
            "and the connection to huggingface.co."
        ) from error


def statistics(recipe: Recipe) -> tuple[Channels, Channels]:
    """The mean and deviation to normalise by: those of the weights that training starts from."""
    if not recipe.fine_tuned:
        return DATASETS[recipe.dataset].mean, DATASETS[recipe.dataset].std
    import timm

    config: Any = timm.get_pretrained_cfg(str(recipe.backbone))
    return config.mean, config.std


def upsampled(logits: Tensor, labels: np.ndarray | Tensor) -> Tensor:
    """A segmenter's logits at the size of its labels; a classifier's as they are."""
    return F.interpolate(logits, labels.shape[1:], mode="bilinear") if logits.ndim > 2 else logits


def on_backbone(recipe: Recipe, pretrained: bool) -> nn.Module:
    if recipe.output_stride:
        options: dict[str, Any] = {"output_stride": recipe.output_stride, "global_pool": ""}
    else:
        options = {"img_size": recipe.side} if recipe.transformer else {}
    backbone = from_timm(str(recipe.backbone), pretrained, num_classes=0, **options)
    classes, width = DATASETS[recipe.dataset].classes, backbone.num_features
    if recipe.output_stride:
        return Headed(backbone, nn.Conv2d(width, classes, 1), recipe.side)
    kind = WithRotationHead if recipe.rotations else Headed
    return kind(backbone, nn.Linear(width, classes, bias=False), recipe.side)  # as TTAB's


class Headed(nn.Module):
    def __init__(self, backbone: Any, classifier: nn.Linear | nn.Conv2d, side: int | None) -> None:
        super().__init__()
        self.backbone, self.classifier, self.side = backbone, classifier, side
        nn.init.normal_(classifier.weight, std=0.01)

    def resized(self, images: Tensor) -> Tensor:
        if not self.side:
            return images
        size = [round(length * self.side / min(images.shape[2:])) for length in images.shape[2:]]
        return F.interpolate(images, size, mode="bilinear", antialias=size[0] < images.shape[2])

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.backbone(self.resized(images)))


class WithRotationHead(Headed):
    """A ResNet whose rotation head branches after the third stage."""

    def __init__(self, backbone: Any, classifier: nn.Linear, side: int | None) -> None:
        super().__init__(backbone, classifier, side)
        turns = nn.Linear(backbone.num_features, 4, bias=False)
        self.rotation_head = nn.Sequential(copy.deepcopy(backbone.layer4), GlobalPool(), turns)

    def rotation_logits(self, images: Tensor) -> Tensor:
        net = self.backbone
        stem = net.maxpool(net.act1(net.bn1(net.conv1(self.resized(images)))))
        return self.rotation_head(net.layer3(net.layer2(net.layer1(stem))))
