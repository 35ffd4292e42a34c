"""What each scale means for each benchmark. Notebooks read this, and never branch on the scale."""

from typing import Any

from tta.data.corruptions import FAMILIES
from tta.runs.benchmark import Benchmark

SCALES = ("smoke", "reduced", "paper")

# The first of each family in the papers' order: a rule that no result had a say in.
_FOUR = tuple(family[0] for family in FAMILIES.values())

_SMOKE = Benchmark(
    model="resnet8_digits",
    dataset="digits",
    origin="regenerated",
    protocol="ttab",
    images=192,
    seeds=(0, 1),
)


def _cifar_c(dataset: str) -> dict[str, Benchmark]:
    model = f"resnet26_{dataset}"
    paper = Benchmark(
        model=f"{model}_full", dataset=dataset, origin="released", protocol="ttab", images=10_000
    )
    reduced = paper.replace(model=model, origin="regenerated")
    return {"smoke": _SMOKE, "reduced": reduced, "paper": paper}


_CIFAR100_C = _cifar_c("cifar100")
_CONTINUAL = {"protocol": "continual", "continual": True, "order": "stored"}  # as in CoTTA
_FEW_VIEWS = {"cotta": {"views": 8}}

_IMAGENET_C = Benchmark(
    model="resnet50_imagenet",
    dataset="imagenet",
    origin="released",
    protocol="imagenet",
    images=50_000,
)
# ReTTA's stand-ins take the standard protocol, whose thresholds follow the class count.
_MILD = {
    "smoke": _SMOKE.replace(protocol="standard", options={"memo": {"views": 4}}),
    "reduced": _CIFAR100_C["reduced"].replace(protocol="standard"),
    "paper": _IMAGENET_C,
}


def _label_shift(smoke: str, reduced: str, paper: str) -> dict[str, Benchmark]:
    return {
        "smoke": _MILD["smoke"].replace(model=smoke, order="by_class"),
        "reduced": _MILD["reduced"].replace(model=reduced, order="by_class"),
        "paper": _IMAGENET_C.replace(model=paper, order="sampled_by_class", images=100_000),
    }


BENCHMARKS = {
    "cifar10_c": _cifar_c("cifar10"),
    "cifar100_c": _CIFAR100_C,
    "continual_cifar100_c": {
        "smoke": _SMOKE.replace(**_CONTINUAL, images=64, batch_size=32, options=_FEW_VIEWS),
        "reduced": _CIFAR100_C["reduced"].replace(
            **_CONTINUAL, images=2000, batch_size=200, options=_FEW_VIEWS
        ),
        "paper": _CIFAR100_C["paper"].replace(
            **_CONTINUAL, batch_size=200, stands_in_for="ResNeXt-29"
        ),
    },
    "imagenet_c": {
        "smoke": _SMOKE.replace(protocol="imagenet"),
        "reduced": _IMAGENET_C.replace(
            dataset="imagenet_sample",
            origin="regenerated",
            images=1000,
            corruptions=_FOUR,
            seeds=(2022,),
        ),
        "paper": _IMAGENET_C,
    },
    "mild": _MILD,
    "label_shift_gn": _label_shift(
        "resnet8_gn_digits", "resnet26_gn_cifar100", "resnet50_gn_imagenet"
    ),
    "label_shift_vit": _label_shift("vit_digits", "vit_cifar100", "vit_base_imagenet_as_sar"),
}

_GAUSSIAN = {"corruptions": ("gaussian_noise",)}
_SCATTER = {"corruptions": ("contrast", "jpeg_compression")}
_ZOOM_FOG = {"corruptions": ("zoom_blur", "fog")}


def _budgets(seed: int, few: tuple[str, ...], short: int, long: int) -> dict[str, dict[str, Any]]:
    one_seed = {"seeds": (seed,)}
    sweep = one_seed | {"corruptions": few}
    return {
        "baseline": one_seed,
        "short": one_seed | {"images": short},
        "sweep": sweep,
        "grid": one_seed | {"corruptions": few[:2]},
        "costly": sweep | {"images": short},
        "costliest": sweep | {"images": max(short // 8, 64)},
        "match": {"corruptions": few, "images": long},
        "curve": _GAUSSIAN,
        "picture": one_seed | _GAUSSIAN,
        "scatter": _SCATTER | {"images": short},
        "zoom_fog": _ZOOM_FOG,
    }


_REDUCED = _budgets(2022, _FOUR, short=2560, long=5120)

BUDGETS: dict[str, dict[str, dict[str, Any]]] = {
    "smoke": _budgets(0, _FOUR[:2], short=64, long=128),
    "reduced": _REDUCED,
    "paper": {name: {} for name in _REDUCED}
    | {"curve": _GAUSSIAN, "picture": _REDUCED["picture"]}
    | {"scatter": _SCATTER, "zoom_fog": _ZOOM_FOG},
}
"""The part of a benchmark that each kind of experiment gets."""
