"""What each scale means for each benchmark. Notebooks read this, and never branch on the scale."""

from typing import Any

from tta.data.corruptions import FAMILIES
from tta.data.datasets import DATASETS
from tta.runs.benchmark import Benchmark

SCALES = ("smoke", "reduced", "paper")

# The first of each family in the papers' order: a rule that no result had a say in.
_FOUR = tuple(family[0] for family in FAMILIES.values())

_ONE_SEED = (2022,)
Scales = dict[str, Benchmark]


def _on_digits(model: str = "resnet8_digits", **settings: Any) -> Benchmark:
    usual: dict[str, Any] = {"protocol": "ttab", "images": 192, "seeds": (0, 1)}
    return Benchmark(model=model, dataset="digits", origin="regenerated", **usual | settings)


def _regenerated(model: str, dataset: str, **settings: Any) -> Benchmark:
    usual: dict[str, Any] = {"protocol": "ttab", "images": 10_000}
    return Benchmark(model=model, dataset=dataset, origin="regenerated", **usual | settings)


def _released(model: str, dataset: str, **settings: Any) -> Benchmark:
    usual: dict[str, Any] = {"protocol": "ttab", "images": DATASETS[dataset].test_images}
    return Benchmark(model=model, dataset=dataset, origin="released", **usual | settings)


def _on_imagenet_sample(model: str, **settings: Any) -> Benchmark:
    sample: dict[str, Any] = {"images": 5579, "seeds": _ONE_SEED, "as_jpeg": True}
    return _regenerated(model, "imagenet_5579", **sample | settings)


def _cifar_c(dataset: str) -> Scales:
    return {
        "smoke": _on_digits(),
        "reduced": _regenerated(f"resnet26_{dataset}", dataset),
        "paper": _released(f"resnet26_{dataset}_full", dataset),
    }


def _on_checkpoint(model: str, dataset: str, smoke: str = "resnet8_digits") -> Scales:
    """As `_cifar_c`, with a network that other people trained."""
    return {
        "smoke": _on_digits(smoke),
        "reduced": _regenerated(model, dataset, stands_in_for="ResNet-26"),
        "paper": _released(model, dataset, stands_in_for="ResNet-26"),
    }


def _continual() -> Scales:
    as_in_cotta: dict[str, Any] = {"protocol": "continual", "continual": True, "order": "stored"}
    few_views = {"cotta": {"views": 8}}
    return {
        "smoke": _on_digits(images=64, batch_size=32, options=few_views, **as_in_cotta),
        "reduced": _regenerated(
            "resnet26_cifar100",
            "cifar100",
            images=2000,
            batch_size=200,
            options=few_views,
            **as_in_cotta,
        ),
        "paper": _released("resnext29_cifar100", "cifar100", batch_size=200, **as_in_cotta),
    }


def _sorted_by_class() -> Scales:
    """As in the benchmark of Marsden, Döbler and Yang, who call this stream "correlated"."""
    as_theirs: dict[str, Any] = {"protocol": "continual", "continual": True, "order": "by_class"}
    memo = "resnet26_gn_cifar10_memo"
    return {
        "smoke": _on_digits("resnet8_gn_digits", images=64, batch_size=32, **as_theirs),
        "reduced": _regenerated(memo, "cifar10", batch_size=200, **as_theirs),
        "paper": _released(memo, "cifar10", batch_size=200, **as_theirs),
    }


# ReTTA's stand-ins take the standard protocol, whose thresholds follow the class count.
_RETTA_ON_DIGITS: dict[str, Any] = {"protocol": "standard", "options": {"memo": {"views": 4}}}


def _label_shift(
    smoke: str, reduced: str, paper: str, lr: float, dataset: str = "cifar100", images: int = 10_000
) -> Scales:
    """The stand-in learns at the published rate `lr`, on which a collapse depends.

    As in the paper, a class lasts 100 images. CIFAR-10 has more of each, so its classes return.
    """
    learners = ("tent", "eata", "sar", "deyo", "aea", "retta", "memo", "tea")
    rates = {name: {"lr": lr} for name in learners}
    order = "blocks" if dataset == "cifar10" else "by_class"
    return {
        "smoke": _on_digits(smoke, order="by_class", **_RETTA_ON_DIGITS),
        "reduced": _regenerated(
            reduced, dataset, protocol="standard", images=images, order=order, options=rates
        ),
        "paper": _released(
            paper, "imagenet", protocol="imagenet", order="sampled_by_class", images=100_000
        ),
    }


def _mild(model: str) -> Scales:
    return {
        "smoke": _on_digits(**_RETTA_ON_DIGITS),
        "reduced": _regenerated(model, "cifar100", protocol="standard"),
        "paper": _released("resnet50_imagenet", "imagenet", protocol="imagenet"),
    }


def _lifelong() -> Scales:
    """With EATA's penalty on forgetting, which the standard protocol leaves off."""
    on_eata = {"eata": {"fisher_weight": 1.0}, "retta": {"base": "eata", "fisher_weight": 1.0}}
    small: dict[str, Any] = {"protocol": "standard", "continual": True, "options": on_eata}
    published: dict[str, Any] = {"continual": True, "options": {"retta": {"base": "eata"}}}
    return {
        "smoke": _on_digits(**small),
        "reduced": _regenerated("resnet26_cifar100", "cifar100", **small),
        "paper": _released("resnet50_imagenet", "imagenet", protocol="imagenet", **published),
    }


def _at_defaults(smoke: str, reduced: str, paper: str, dataset: str) -> Scales:
    """As a user of `tta.adapt` meets the methods: with no option given, and with its warnings."""
    as_met: dict[str, Any] = {"protocol": "standard", "watched": True}
    return {
        "smoke": _on_digits(smoke, **as_met),
        "reduced": _regenerated(reduced, dataset, **as_met),
        "paper": _released(paper, dataset, **as_met),
    }


def _at_defaults_on_imagenet(smoke: str, model: str) -> Scales:
    scales = _at_defaults(smoke, model, model, "imagenet")
    sample = {"dataset": "imagenet_5579", "images": 5579, "as_jpeg": True}
    return scales | {"reduced": scales["reduced"].model_copy(update=sample)}


_RATES_ON_IMAGENET = {
    name: {"lr": 2.5e-4} for name in ("tent", "shot", "conjugate_pl", "sar", "aea")
}


def _imagenet(smoke: Benchmark, model: str, images: int = 50_000, **settings: Any) -> Scales:
    """`images` is the paper's number. Our sample has fewer than any of those."""
    return {
        "smoke": smoke,
        "reduced": _on_imagenet_sample(model, protocol=smoke.protocol, **settings),
        "paper": _released(model, "imagenet", protocol=smoke.protocol, images=images, **settings),
    }


def _imagenet_in_ttab(smoke: int, paper: int) -> Scales:
    """With so many images at those scales."""
    digits = _on_digits(images=smoke, as_jpeg=True)
    return _imagenet(digits, "resnet50_imagenet", paper, options=_RATES_ON_IMAGENET)


def _fine_tuned(model: str, dataset: str, smoke: str, network: str, /, **reduced: Any) -> Scales:
    """`reduced` has changes to that scale alone."""
    theirs = f"{network} of an unpublished recipe"
    usual: dict[str, Any] = {"model": model, "images": 2560, "stands_in_for": theirs}
    return {
        "smoke": _on_digits(smoke),
        "reduced": _regenerated(dataset=dataset, **usual | reduced),
        "paper": _released(f"{model}_full", dataset, stands_in_for=theirs),
    }


def _tinyimagenet(**reduced: Any) -> Scales:
    return _fine_tuned(
        "tuned_resnet50_tinyimagenet", "tinyimagenet", "resnet8_digits", "ResNet-50", **reduced
    )


def _vit_small(**reduced: Any) -> Scales:
    return _fine_tuned("tuned_vit_small_cifar10", "cifar10", "vit_digits", "ViT-S/16", **reduced)


def _pacs(source: str) -> Scales:
    """At `smoke` scale four corruptions play the styles."""
    styles = DATASETS["pacs"].domains
    targets = {style: c for style, c in zip(styles, _FOUR, strict=True) if style != source}
    return {
        "smoke": _on_digits(corruptions=tuple(targets.values())),
        "reduced": _released(f"tuned_resnet18_{source}", "pacs", corruptions=tuple(targets)),
        "paper": _released(f"tuned_resnet50_{source}", "pacs", corruptions=tuple(targets)),
    }


def _natural_shift(model: str, dataset: str) -> Scales:
    """Two CPU cores cannot afford these, and no stand-in would be the same shift."""
    domains = tuple(DATASETS[dataset].domains)
    return {
        "smoke": _on_digits(corruptions=_FOUR[:1], **_RETTA_ON_DIGITS),
        "paper": _released(model, dataset, protocol="imagenet", corruptions=domains),
    }


def _frames(model: str, dataset: str, corruptions: tuple[str, ...] = ()) -> Benchmark:
    """Frames come in time order and nothing is drawn at random, so one seed is all there is."""
    return Benchmark(
        model=model,
        dataset=dataset,
        origin="regenerated" if corruptions else "released",
        protocol="oasis",
        images=DATASETS[dataset].test_images,
        batch_size=1,
        corruptions=(*DATASETS[dataset].domains, *corruptions),
        seeds=_ONE_SEED,
        order="stored",
    )


def _segmentation(stand_in: str) -> Scales:
    return {
        "smoke": _frames("segmenter_digits", "digit_scenes", _FOUR[:2]),
        "reduced": _frames(stand_in, "camvid", _FOUR),
        "paper": _frames("deeplab_gta5", "cityscapes"),
    }


BENCHMARKS: dict[str, Scales] = {
    "cifar10_c": _cifar_c("cifar10"),
    "cifar100_c": _cifar_c("cifar100"),
    "cifar10_c_full_training": _cifar_c("cifar10")
    | {"reduced": _regenerated("resnet26_cifar10_full", "cifar10")},
    "cifar10_c_resnet20": _on_checkpoint("resnet20_cifar10_aea", "cifar10"),
    "cifar10_c_group_norm": _on_checkpoint(
        "resnet26_gn_cifar10_memo", "cifar10", "resnet8_gn_digits"
    ),
    "cifar100_c_resnet56": _on_checkpoint("resnet56_cifar100_chenyaofo", "cifar100"),
    "continual_cifar100_c": _continual(),
    "sorted_cifar10_c": _sorted_by_class(),
    "imagenet_c": _imagenet(_on_digits(protocol="imagenet"), "resnet50_imagenet"),
    "imagenet_c_in_ttab": _imagenet_in_ttab(192, 50_000),
    "imagenet_c_in_ttab_short": _imagenet_in_ttab(128, 10_000),
    "tinyimagenet_c": _tinyimagenet(),
    "tinyimagenet_c_as_jpeg": _tinyimagenet(
        model="tuned_resnet50_tinyimagenet_second", images=5120, as_jpeg=True
    ),
    "vit_cifar10_c": _vit_small(),
    "vit_cifar10_c_96px": _vit_small(model="tuned_vit_small_cifar10_96px", images=5120),
    "vit_imagenet_c": _imagenet(_on_digits("vit_digits", images=128), "vit_base_imagenet"),
    "vit_imagenet_c_as_sar": _imagenet(
        _on_digits("vit_digits", images=128), "vit_base_imagenet_as_sar"
    ),
    **{f"pacs_from_{source}": _pacs(source) for source in DATASETS["pacs"].domains},
    "segmentation": _segmentation("tuned_segmenter_camvid"),
    "segmentation_balanced": _segmentation("tuned_segmenter_camvid_balanced"),
    "mild": _mild("resnet26_cifar100"),
    "mild_resnet56": _mild("resnet56_cifar100_chenyaofo"),
    "lifelong": _lifelong(),
    "label_shift_gn": _label_shift(
        "resnet8_gn_digits", "resnet26_gn_cifar100", "resnet50_gn_imagenet", lr=2.5e-4
    ),
    "label_shift_gn_cifar10": _label_shift(
        "resnet8_gn_digits",
        "resnet26_gn_cifar10_memo",
        "resnet50_gn_imagenet",
        lr=2.5e-4,
        dataset="cifar10",
    ),
    "label_shift_vit": _label_shift(
        "vit_digits", "vit_cifar100", "vit_base_imagenet_as_sar", lr=1e-3
    ),
    "label_shift_vit_pretrained": _label_shift(
        "vit_digits", "tuned_vit_tiny_cifar100", "vit_base_imagenet_as_sar", lr=1e-3, images=5120
    ),
    "defaults_bn": _at_defaults(
        "resnet8_digits", "resnet26_cifar10", "resnet26_cifar10_full", "cifar10"
    ),
    "defaults_gn": _at_defaults(
        "resnet8_gn_digits", "resnet26_gn_cifar10_memo", "resnet26_gn_cifar10_memo", "cifar10"
    ),
    "defaults_bn_cifar100": _at_defaults(
        "resnet8_digits", "resnet26_cifar100", "resnet26_cifar100_full", "cifar100"
    ),
    "defaults_gn_cifar100": _at_defaults(
        "resnet8_gn_digits", "resnet26_gn_cifar100", "resnet26_gn_cifar100", "cifar100"
    ),
    "defaults_resnet56": _at_defaults(
        "resnet8_digits", "resnet56_cifar100_chenyaofo", "resnet56_cifar100_chenyaofo", "cifar100"
    ),
    "defaults_resnet50": _at_defaults_on_imagenet("resnet8_digits", "resnet50_imagenet"),
    "defaults_vit": _at_defaults_on_imagenet("vit_digits", "vit_tiny_imagenet"),
    "imagenet_r_gn": _natural_shift("resnet50_gn_imagenet", "imagenet_r"),
    "imagenet_r_vit": _natural_shift("vit_base_imagenet_as_sar", "imagenet_r"),
    "imagenet_v2": _natural_shift("resnet50_imagenet", "imagenet_v2"),
    "imagenet_sketch": _natural_shift("resnet50_imagenet", "imagenet_sketch"),
}

_GAUSSIAN = {"corruptions": ("gaussian_noise",)}


def _budgets(seed: int, few: tuple[str, ...], half: int, many: int) -> dict[str, dict[str, Any]]:
    return {
        "baseline": {"seeds": (seed,)},
        "sweep": {"seeds": (seed,), "corruptions": few},
        "spread": {"corruptions": few},
        "match": {"corruptions": few, "images": half},
        "many_seeds": {"seeds": tuple(range(seed, seed + many))},
        "curve": _GAUSSIAN,
        "picture": {"seeds": (seed,), **_GAUSSIAN},
    }


_REDUCED = _budgets(2022, _FOUR, half=5120, many=20)

BUDGETS: dict[str, dict[str, dict[str, Any]]] = {
    "smoke": _budgets(0, _FOUR[:2], half=128, many=2),
    "reduced": _REDUCED,
    "paper": {name: _REDUCED[name] if name in ("curve", "picture") else {} for name in _REDUCED},
}
"""The part of a benchmark that each kind of experiment gets."""
