"""The source models by name. Those named tuned_… are too large to commit."""

from typing import Any

from tta.data.datasets import DATASETS
from tta.models.published import CHECKPOINTS
from tta.models.recipes import Pretrained, Recipe, Source

_VIT_TINY = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
_VIT_SMALL = "vit_small_patch16_224.augreg_in21k_ft_in1k"
_VIT_BASE = "vit_base_patch16_224.augreg_in21k_ft_in1k"


def _as_in_ttab(dataset: str) -> Recipe:
    """TTAB's pre-training of a ResNet-26, on which AEA builds."""
    return Recipe(dataset, blocks=4, epochs=150, lr=0.1, schedule="steps", rotations=4)


def _pacs_as_in_ttab(style: str) -> Recipe:
    return Recipe(
        "pacs",
        domain=style,
        backbone="resnet50.tv_in1k",
        blocks=0,
        epochs=150,
        lr=0.01,
        backbone_share=0.1,
        schedule="steps",
        rotations=4,
        shards=4,  # the rotated copies would not fit one GPU in a single shard
        weight_decay=1e-4,
        label_smoothing=0.1,
        crop_and_flip=False,
        jitter=True,
    )


def _briefly(dataset: str, **settings: Any) -> Recipe:
    """What two CPU cores can afford. So few rotations give a noisy gradient, hence their weight."""
    return Recipe(dataset, schedule="one_cycle", rotation_weight=0.25, **settings)


def _fine_tuned(dataset: str, backbone: str, batch_size: int = 64, **settings: Any) -> Recipe:
    """By a recipe of our own: AEA gives none."""
    return Recipe(
        dataset,
        backbone=backbone,
        blocks=0,
        schedule="one_cycle",
        rotations=0,
        batch_size=batch_size,
        **settings,
    )


def _on_tinyimagenet(seed: int) -> Recipe:
    return _fine_tuned(
        "tinyimagenet", "resnet50.tv_in1k", epochs=10, images_per_epoch=10_000, lr=0.01, seed=seed
    )


def _pacs_briefly(style: str) -> Recipe:
    return _fine_tuned(
        "pacs",
        "resnet18.tv_in1k",
        domain=style,
        side=96,
        epochs=4,
        lr=0.03,
        backbone_share=0.1,
        weight_decay=1e-4,
        label_smoothing=0.1,
        crop_and_flip=False,
        jitter=True,
    )


def _on_digits(**settings: Any) -> Recipe:
    return _briefly("digits", blocks=1, epochs=5, batch_size=64, crop_and_flip=False, **settings)


_BY_MUON: dict[str, Any] = {"muon": True, "weight_decay": 0.05, "rotations": 0}
_ADAMW_ON_A_VIT: dict[str, Any] = {"norm": "layer", "lr": 1e-4, "weight_decay": 0.05}
_STYLES = DATASETS["pacs"].domains

MODELS: dict[str, Source] = {
    "resnet8_digits": _on_digits(lr=0.1, rotations=0.125),
    "resnet8_gn_digits": _on_digits(norm="group", lr=0.01, **_BY_MUON),
    "vit_digits": _on_digits(norm="layer", width=32, lr=0.03, **_BY_MUON),
    "segmenter_digits": _fine_tuned(
        "digit_scenes",
        "test_resnet",
        output_stride=8,
        side=64,
        batch_size=8,
        epochs=4,
        lr=0.05,
        crop_and_flip=False,
    ),
    # One cycle leaves it underfitted, just over our limit of 10 % clean error.
    "resnet26_cifar10": _briefly(
        "cifar10",
        blocks=4,
        epochs=28,
        lr=0.15,
        restart_epoch=18,
        restart_lr=0.05,
        rotations=0.125,
        shards=2,
    ),
    "resnet26_cifar10_full": _as_in_ttab("cifar10"),
    "resnet26_cifar100": _briefly(
        "cifar100", blocks=4, epochs=26, lr=0.15, rotations=0.125, shards=2
    ),
    "resnet26_cifar100_full": _as_in_ttab("cifar100"),
    "resnet26_gn_cifar100": _briefly(
        "cifar100", norm="group", blocks=4, epochs=8, lr=0.01, shards=2, **_BY_MUON
    ),
    "vit_cifar100": _briefly(
        "cifar100", norm="layer", blocks=4, width=96, epochs=10, lr=5e-3, shards=2, **_BY_MUON
    ),
    "tuned_resnet50_tinyimagenet": _on_tinyimagenet(seed=2022),
    "tuned_resnet50_tinyimagenet_second": _on_tinyimagenet(seed=2023),
    "tuned_resnet50_tinyimagenet_full": _fine_tuned(
        "tinyimagenet", "resnet50.tv_in1k", side=224, epochs=10, lr=0.01
    ),
    "tuned_vit_tiny_cifar100": _fine_tuned(
        "cifar100",
        _VIT_TINY,
        side=64,
        epochs=8,
        images_per_epoch=10_000,
        norm="layer",
        lr=3e-4,
        weight_decay=0.05,
    ),
    "tuned_vit_small_cifar10": _fine_tuned(
        "cifar10", _VIT_SMALL, side=64, epochs=5, images_per_epoch=5000, **_ADAMW_ON_A_VIT
    ),
    "tuned_vit_small_cifar10_96px": _fine_tuned(
        "cifar10", _VIT_SMALL, side=96, epochs=3, images_per_epoch=5000, **_ADAMW_ON_A_VIT
    ),
    "tuned_vit_small_cifar10_full": _fine_tuned(
        "cifar10", _VIT_SMALL, side=224, epochs=5, **_ADAMW_ON_A_VIT
    ),
    "tuned_segmenter_camvid": _fine_tuned(
        "camvid", "resnet18.tv_in1k", output_stride=8, side=180, batch_size=8, epochs=8, lr=0.02
    ),
    # On single frames, as Volpi et al. train, and with the class weights that are usual on CamVid.
    "tuned_segmenter_camvid_balanced": _fine_tuned(
        "camvid",
        "resnet18.tv_in1k",
        output_stride=16,
        side=180,
        batch_size=1,
        epochs=5,
        lr=0.005,
        balanced=True,
    ),
    **{f"tuned_resnet18_{style}": _pacs_briefly(style) for style in _STYLES},
    **{f"tuned_resnet50_{style}": _pacs_as_in_ttab(style) for style in _STYLES},
    **{name: checkpoint.source for name, checkpoint in CHECKPOINTS.items()},
    "vit_base_imagenet": Pretrained(_VIT_BASE, "ViT-B/16", transformer=True, norm="layer"),
    "vit_tiny_imagenet": Pretrained(_VIT_TINY, "ViT-Ti/16", transformer=True, norm="layer"),
    "resnet50_imagenet": Pretrained("resnet50.tv_in1k", "ResNet-50"),
    "resnet50_gn_imagenet": Pretrained(
        "resnet50_gn.a1h_in1k", "ResNet-50 (GroupNorm)", norm="group"
    ),
    # AEA, SAR and DeYO feed it ImageNet's statistics, though it was trained with 0.5 and 0.5.
    "vit_base_imagenet_as_sar": Pretrained(
        _VIT_BASE, "ViT-B/16", transformer=True, norm="layer", statistics_of="imagenet"
    ),
}
