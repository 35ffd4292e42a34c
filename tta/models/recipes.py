"""The source models by name: what each is, and how it is trained."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from tta.data.datasets import DATASETS

_BACKBONES = {
    "test_resnet": "toy ResNet",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "vit_small_patch16_224": "ViT-S/16",
}


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a source model. It is stored with the weights and in each record.

    LayerNorm means a ViT, trained by AdamW; the other norms a ResNet, trained by SGD with momentum
    0.9. `muon` replaces either. The weights kept are those after the last step. A new field
    defaults to None, which keeps the names of old records.
    """

    dataset: str
    blocks: int  # per stage of a ResNet, or in all of a ViT; 0 with a backbone
    epochs: int
    lr: float
    schedule: Literal["one_cycle", "steps"]
    rotations: float  # rotated copies per training image, for the rotation head; 0 for no head
    rotation_weight: float = 1.0
    restart_epoch: int | None = None  # a second cycle starts here, without momentum
    restart_lr: float | None = None
    norm: Literal["batch", "group", "layer"] = "batch"
    width: int | None = None  # of a ViT
    batch_size: int = 128
    shards: int = 1  # parts of a batch, each with its own BatchNorm statistics and CPU core
    weight_decay: float = 5e-4
    crop_and_flip: bool = True
    seed: int = 2022
    revision: int = 1  # raise it when the same recipe would train another model
    backbone: str | None = None  # a timm model; with a tag, training starts from those weights
    backbone_share: float | None = None  # of the rate, for all but the new linear layers
    side: int | None = None  # the backbone sees images resized to this shorter side
    output_stride: int | None = None  # makes it a segmenter, by dilating its last stages
    domain: str | None = None  # the only one that it learns from
    images_per_epoch: int | None = None  # a random part, so that a long training saves often
    label_smoothing: float | None = None
    jitter: bool | None = None  # random resized crops, flips, colour jitter and greyscale
    muon: bool | None = None

    @property
    def fine_tuned(self) -> bool:
        return "." in (self.backbone or "")

    @property
    def transformer(self) -> bool:
        return self.norm == "layer"

    @property
    def architecture(self) -> str:
        if self.backbone:
            name = _BACKBONES[self.backbone.split(".")[0]]
            return f"dilated {name}" if self.output_stride else name
        if self.transformer:
            return f"ViT ({self.blocks} blocks of width {self.width})"
        return f"ResNet-{6 * self.blocks + 2}" + (" (GroupNorm)" if self.norm == "group" else "")

    def lr_at(self, epoch: float) -> float:
        """The learning rate after that many epochs."""
        peak, start, end = self.lr, 0, self.restart_epoch or self.epochs
        if self.restart_lr and epoch >= end:
            peak, start, end = self.restart_lr, end, self.epochs
        progress = (epoch - start) / (end - start)
        if self.schedule == "one_cycle":
            return peak * min(progress / 0.15, (1 - progress) / 0.85)
        return peak * 0.1 ** ((progress >= 75 / 150) + (progress >= 125 / 150))


@dataclass(frozen=True)
class Pretrained:
    """Published weights, by their timm name with its tag. They bring their own preprocessing."""

    timm_name: str
    architecture: str
    transformer: bool = False
    norm: Literal["batch", "group", "layer"] = "batch"
    statistics_of: str | None = None  # a dataset to normalise by, where a paper ignored their own
    revision: int = 1


@dataclass(frozen=True)
class WeightFile:
    """Published weights that no hub serves. The user puts the file in the data folder."""

    file: str
    architecture: str
    url: str
    transformer: bool = False
    norm: Literal["batch"] = "batch"
    revision: int = 1


Source = Recipe | Pretrained | WeightFile

# TTAB's pre-training, on which AEA builds.
_FULL = Recipe("cifar10", blocks=4, epochs=150, lr=0.1, schedule="steps", rotations=4)
# What two CPU cores can afford. So few rotations give a noisy gradient, hence the lower weight.
_SHORT = replace(
    _FULL, epochs=18, lr=0.15, schedule="one_cycle", rotations=0.125, rotation_weight=0.25, shards=2
)
_BY_MUON = replace(_SHORT, dataset="cifar100", rotations=0, muon=True, weight_decay=0.05)
_GROUP_NORM = replace(_BY_MUON, epochs=8, lr=0.01, norm="group")
_VIT = replace(_BY_MUON, epochs=10, lr=5e-3, norm="layer", width=96)
_DIGITS: dict[str, Any] = {
    "dataset": "digits",
    "blocks": 1,
    "epochs": 5,
    "batch_size": 64,
    "shards": 1,
    "crop_and_flip": False,
}

# TTAB's for PACS. Its rotated copies would not fit one GPU in a single shard.
_PACS_FULL = replace(
    _FULL,
    dataset="pacs",
    blocks=0,
    lr=0.01,
    shards=4,
    weight_decay=1e-4,
    crop_and_flip=False,
    backbone="resnet50.tv_in1k",
    backbone_share=0.1,
    label_smoothing=0.1,
    jitter=True,
)
# The rest of the fine-tuning is our own choice: AEA gives no recipe.
_TUNE: dict[str, Any] = {"blocks": 0, "schedule": "one_cycle", "rotations": 0, "batch_size": 64}
_PACS = replace(
    _PACS_FULL, **_TUNE, epochs=4, lr=0.03, shards=1, backbone="resnet18.tv_in1k", side=96
)
_TINY_FULL = Recipe(
    "tinyimagenet", **_TUNE, epochs=10, lr=0.01, backbone="resnet50.tv_in1k", side=224
)
_TINY = replace(_TINY_FULL, side=None, images_per_epoch=10_000)
_VIT_SMALL_FULL = Recipe(
    "cifar10",
    **_TUNE,
    epochs=5,
    lr=1e-4,
    norm="layer",
    weight_decay=0.05,
    backbone="vit_small_patch16_224.augreg_in21k_ft_in1k",
    side=224,
)
_SEGMENTER = replace(
    _TINY_FULL,
    dataset="camvid",
    batch_size=8,
    epochs=8,
    lr=0.02,
    backbone="resnet18.tv_in1k",
    side=180,
    output_stride=8,
)
_VIT_BASE = Pretrained("vit_base_patch16_224.augreg_in21k_ft_in1k", "ViT-B/16", True, "layer")
_STYLES = DATASETS["pacs"].domains

# Those named tuned_… are too large to commit.
MODELS: dict[str, Source] = {
    "resnet8_digits": replace(_SHORT, **_DIGITS, lr=0.1),
    "resnet8_gn_digits": replace(_GROUP_NORM, **_DIGITS),
    "vit_digits": replace(_VIT, **_DIGITS, width=32, lr=0.03),
    "segmenter_digits": replace(
        _SEGMENTER,
        dataset="digit_scenes",
        epochs=4,
        lr=0.05,
        backbone="test_resnet",
        side=64,
        crop_and_flip=False,
    ),
    # One cycle leaves it underfitted, just over our limit of 10 % clean error.
    "resnet26_cifar10": replace(_SHORT, epochs=28, restart_epoch=18, restart_lr=0.05),
    "resnet26_cifar10_full": _FULL,
    "resnet26_cifar100": replace(_SHORT, dataset="cifar100", epochs=26),
    "resnet26_cifar100_full": replace(_FULL, dataset="cifar100"),
    "resnet26_gn_cifar100": _GROUP_NORM,
    "vit_cifar100": _VIT,
    "tuned_resnet50_tinyimagenet": _TINY,
    "tuned_resnet50_tinyimagenet_full": _TINY_FULL,
    "tuned_vit_small_cifar10": replace(_VIT_SMALL_FULL, side=64, images_per_epoch=5000),
    "tuned_vit_small_cifar10_full": _VIT_SMALL_FULL,
    "tuned_segmenter_camvid": _SEGMENTER,
    **{f"tuned_resnet18_{style}": replace(_PACS, domain=style) for style in _STYLES},
    **{f"tuned_resnet50_{style}": replace(_PACS_FULL, domain=style) for style in _STYLES},
    "resnext29_cifar100": WeightFile(
        "Hendrycks2020AugMix_ResNeXt.pt",
        "ResNeXt-29",
        "https://drive.google.com/uc?id=1ocnHbvDdOBLvgNr6K7vEYL08hUdkD1Rv",
    ),
    "deeplab_gta5": WeightFile(
        "dr2_model.pth", "DeepLab-v2", "https://download.europe.naverlabs.com/oasis/dr2_model.pth"
    ),
    "vit_base_imagenet": _VIT_BASE,
    "resnet50_imagenet": Pretrained("resnet50.tv_in1k", "ResNet-50"),
    "resnet50_gn_imagenet": Pretrained(
        "resnet50_gn.a1h_in1k", "ResNet-50 (GroupNorm)", norm="group"
    ),
    # SAR's and DeYO's code feeds it ImageNet's statistics, though it was trained with 0.5 and 0.5.
    "vit_base_imagenet_as_sar": replace(_VIT_BASE, statistics_of="imagenet"),
}
