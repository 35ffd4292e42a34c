"""What each scale means for each benchmark. Notebooks read this, and never branch on the scale."""

from typing import Any

from tta.data.corruptions import FAMILIES
from tta.data.datasets import DATASETS
from tta.runs.benchmark import Benchmark

SCALES = ("smoke", "reduced", "paper")

# The first of each family in the papers' order: a rule that no result had a say in.
_FOUR = tuple(family[0] for family in FAMILIES.values())

_ONE_SEED = (2022,)
_IMAGENET_SAMPLE = {"dataset": "imagenet_5579", "images": 5579, "seeds": _ONE_SEED, "as_jpeg": True}
_AEAS_RESNET20, _RESNET56 = "resnet20_cifar10_aea", "resnet56_cifar100_chenyaofo"
_MEMOS_RESNET26, _GROUP_NORM_TOY = "resnet26_gn_cifar10_memo", "resnet8_gn_digits"
_RESNET50, _RESNET50_GN = "resnet50_imagenet", "resnet50_gn_imagenet"
_VIT_AS_SAR, _VIT_TOY = "vit_base_imagenet_as_sar", "vit_digits"

Scales = dict[str, Benchmark]


def _scales(
    dataset: str, theirs: str, ours: str = "", toy: str = "resnet8_digits", /, **settings: Any
) -> Scales:
    """One experiment with the paper's network, with our stand-in if it needs one, and with a toy.

    `settings` hold at every scale, except for those that are given under the name of one.
    """
    own = {scale: settings.pop(scale, {}) for scale in SCALES}
    whole = {"dataset": dataset, "images": DATASETS[dataset].test_images}
    affordable = _IMAGENET_SAMPLE if dataset == "imagenet" else whole
    usual: dict[str, dict[str, Any]] = {
        "smoke": {"model": toy, "dataset": "digits", "images": 192, "seeds": (0, 1)},
        "reduced": {"model": ours or theirs} | affordable,
        "paper": {"model": theirs, "origin": "released"} | whole,
    }
    shared = {"origin": "regenerated", "protocol": "ttab"} | settings
    return {scale: Benchmark(**shared | usual[scale] | own[scale]) for scale in SCALES}


def _with_no_reset(dataset: str, *models: str, order: str, **reduced: Any) -> Scales:
    """As in CoTTA's benchmark, and in that of Marsden, Döbler and Yang."""
    short = {"images": 64, "batch_size": 32, "options": reduced.get("options", {})}
    as_theirs = {"protocol": "continual", "continual": True, "order": order, "batch_size": 200}
    return _scales(dataset, *models, smoke=short, reduced=reduced, **as_theirs)


def _imagenet_in_ttab(smoke: int, paper: int) -> Scales:
    """With so many images at those scales."""
    rates = {name: {"lr": 2.5e-4} for name in ("tent", "shot", "conjugate_pl", "sar", "aea")}
    on_digits = {"images": smoke, "as_jpeg": True, "options": {}}
    return _scales("imagenet", _RESNET50, options=rates, smoke=on_digits, paper={"images": paper})


def _tinyimagenet(ours: str, **reduced: Any) -> Scales:
    model, unknown = "tuned_resnet50_tinyimagenet_full", "ResNet-50 of an unpublished recipe"
    return _scales("tinyimagenet", model, ours, stands_in_for=unknown, reduced=reduced)


def _vit_small(ours: str, **reduced: Any) -> Scales:
    model, unknown = "tuned_vit_small_cifar10_full", "ViT-S/16 of an unpublished recipe"
    return _scales("cifar10", model, ours, _VIT_TOY, stands_in_for=unknown, reduced=reduced)


def _pacs(source: str) -> Scales:
    """At `smoke` scale four corruptions play the styles."""
    styles = DATASETS["pacs"].domains
    targets = {style: c for style, c in zip(styles, _FOUR, strict=True) if style != source}
    models = f"tuned_resnet50_{source}", f"tuned_resnet18_{source}"
    on_digits = {"corruptions": tuple(targets.values()), "origin": "regenerated"}
    return _scales("pacs", *models, origin="released", corruptions=tuple(targets), smoke=on_digits)


def _segmentation(ours: str) -> Scales:
    """Frames come in time order and nothing is drawn at random, so one seed is all there is."""

    def frames(dataset: str, corruptions: tuple[str, ...] = ()) -> dict[str, Any]:
        facts = DATASETS[dataset]
        whole = {"dataset": dataset, "images": facts.test_images, "seeds": _ONE_SEED}
        return whole | {"corruptions": (*facts.domains, *corruptions)}

    own = {"smoke": frames("digit_scenes", _FOUR[:2]), "reduced": frames("camvid", _FOUR)}
    as_theirs = {"protocol": "oasis", "batch_size": 1, "order": "stored"}
    models = "deeplab_gta5", ours, "segmenter_digits"
    return _scales("cityscapes", *models, paper=frames("cityscapes"), **own, **as_theirs)


# ReTTA's stand-ins take the standard protocol, whose thresholds follow the class count.
_RETTA_ON_DIGITS = {"protocol": "standard", "options": {"memo": {"views": 4}}}
_RETTA_ON_IMAGENET = {"protocol": "imagenet", "dataset": "imagenet", "images": 50_000}


def _mild(ours: str) -> Scales:
    own = {"smoke": _RETTA_ON_DIGITS, "paper": _RETTA_ON_IMAGENET}
    return _scales("cifar100", _RESNET50, ours, protocol="standard", **own)


def _lifelong() -> Scales:
    """With EATA's penalty on forgetting, which the standard protocol leaves off."""
    on_eata = {"eata": {"fisher_weight": 1.0}, "retta": {"base": "eata", "fisher_weight": 1.0}}
    settings = {"protocol": "standard", "continual": True, "options": on_eata}
    paper = _RETTA_ON_IMAGENET | {"options": {"retta": {"base": "eata"}}}
    return _scales("cifar100", _RESNET50, "resnet26_cifar100", paper=paper, **settings)


def _label_shift(dataset: str, theirs: str, ours: str, **reduced: Any) -> Scales:
    """The stand-in learns at the published rate, on which a collapse depends.

    As in the paper, a class lasts 100 images. CIFAR-10 has more of each, so its classes return.
    """
    toy, lr = (_VIT_TOY, 1e-3) if theirs == _VIT_AS_SAR else (_GROUP_NORM_TOY, 2.5e-4)
    learners = ("tent", "eata", "sar", "deyo", "aea", "retta", "memo", "tea")
    reduced |= {"protocol": "standard", "options": {name: {"lr": lr} for name in learners}}
    paper = _RETTA_ON_IMAGENET | {"order": "sampled_by_class", "images": 100_000}
    own = {"smoke": _RETTA_ON_DIGITS, "reduced": reduced, "paper": paper}
    return _scales(dataset, theirs, ours, toy, order="by_class", **own)


def _natural_shift(dataset: str, model: str) -> Scales:
    """Two CPU cores cannot afford these, and no stand-in would be the same shift."""
    paper = {"protocol": "imagenet", "corruptions": tuple(DATASETS[dataset].domains)}
    scales = _scales(
        dataset, model, smoke=_RETTA_ON_DIGITS | {"corruptions": _FOUR[:1]}, paper=paper
    )
    del scales["reduced"]
    return scales


# For networks that stand in for the paper's ResNet-26 at every scale.
_IN_ITS_PLACE: dict[str, Any] = {"stands_in_for": "ResNet-26"}

BENCHMARKS: dict[str, Scales] = {
    "cifar10_c": _scales("cifar10", "resnet26_cifar10_full", "resnet26_cifar10"),
    "cifar100_c": _scales("cifar100", "resnet26_cifar100_full", "resnet26_cifar100"),
    "cifar10_c_full_training": _scales("cifar10", "resnet26_cifar10_full"),
    "cifar10_c_resnet20": _scales("cifar10", _AEAS_RESNET20, **_IN_ITS_PLACE),
    "cifar10_c_group_norm": _scales(
        "cifar10", _MEMOS_RESNET26, smoke={"model": _GROUP_NORM_TOY}, **_IN_ITS_PLACE
    ),
    "cifar100_c_resnet56": _scales("cifar100", _RESNET56, **_IN_ITS_PLACE),
    "cifar100_c_group_norm": _scales(
        "cifar100", "resnet26_gn_cifar100", smoke={"model": _GROUP_NORM_TOY}
    ),
    "continual_cifar100_c": _with_no_reset(
        "cifar100",
        "resnext29_cifar100",
        "resnet26_cifar100",
        order="stored",
        images=2000,
        options={"cotta": {"views": 8}},
    ),
    "sorted_cifar10_c": _with_no_reset(
        "cifar10", _MEMOS_RESNET26, _MEMOS_RESNET26, _GROUP_NORM_TOY, order="by_class"
    ),
    "imagenet_c": _scales("imagenet", _RESNET50, protocol="imagenet"),
    "imagenet_c_in_ttab": _imagenet_in_ttab(192, 50_000),
    "imagenet_c_in_ttab_short": _imagenet_in_ttab(128, 10_000),
    "tinyimagenet_c": _tinyimagenet("tuned_resnet50_tinyimagenet", images=2560),
    "tinyimagenet_c_as_jpeg": _tinyimagenet(
        "tuned_resnet50_tinyimagenet_second", images=5120, as_jpeg=True
    ),
    "vit_cifar10_c": _vit_small("tuned_vit_small_cifar10", images=2560),
    "vit_cifar10_c_96px": _vit_small("tuned_vit_small_cifar10_96px", images=5120),
    "vit_imagenet_c": _scales(
        "imagenet", "vit_base_imagenet", smoke={"model": _VIT_TOY, "images": 128}
    ),
    "vit_imagenet_c_as_sar": _scales(
        "imagenet", _VIT_AS_SAR, smoke={"model": _VIT_TOY, "images": 128}
    ),
    "vit_tiny_imagenet_c": _scales("imagenet", "vit_tiny_imagenet", smoke={"model": _VIT_TOY}),
    **{f"pacs_from_{source}": _pacs(source) for source in DATASETS["pacs"].domains},
    "segmentation": _segmentation("tuned_segmenter_camvid"),
    "segmentation_balanced": _segmentation("tuned_segmenter_camvid_balanced"),
    "mild": _mild("resnet26_cifar100"),
    "mild_resnet56": _mild(_RESNET56),
    "lifelong": _lifelong(),
    "label_shift_gn": _label_shift("cifar100", _RESNET50_GN, "resnet26_gn_cifar100"),
    "label_shift_gn_cifar10": _label_shift(
        "cifar10", _RESNET50_GN, _MEMOS_RESNET26, order="blocks"
    ),
    "label_shift_vit": _label_shift("cifar100", _VIT_AS_SAR, "vit_cifar100"),
    "label_shift_vit_pretrained": _label_shift(
        "cifar100", _VIT_AS_SAR, "tuned_vit_tiny_cifar100", images=5120
    ),
    "imagenet_r_gn": _natural_shift("imagenet_r", _RESNET50_GN),
    "imagenet_r_vit": _natural_shift("imagenet_r", _VIT_AS_SAR),
    "imagenet_v2": _natural_shift("imagenet_v2", _RESNET50),
    "imagenet_sketch": _natural_shift("imagenet_sketch", _RESNET50),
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
