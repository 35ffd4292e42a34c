"""What each scale means for each benchmark. Notebooks read this, and never branch on the scale."""

from typing import Any

from tta.data.corruptions import FAMILIES
from tta.runs.benchmark import Benchmark

SCALES = ("smoke", "reduced", "paper")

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
        "paper": Benchmark(
            model="resnet50_imagenet",
            dataset="imagenet",
            origin="released",
            protocol="imagenet",
            images=50_000,
        ),
    },
}

# The first of each family in the papers' order: a rule that no result had a say in.
_FOUR = tuple(family[0] for family in FAMILIES.values())
_GAUSSIAN = {"corruptions": ("gaussian_noise",)}


def _budgets(seed: int, corruptions: tuple[str, ...], costly: int) -> dict[str, dict[str, Any]]:
    one_seed = {"seeds": (seed,)}
    return {
        "baseline": one_seed,
        "sweep": one_seed | {"corruptions": corruptions},
        "costly": one_seed | {"corruptions": corruptions, "images": costly},
        "curve": _GAUSSIAN,
        "picture": one_seed | _GAUSSIAN,
    }


BUDGETS: dict[str, dict[str, dict[str, Any]]] = {
    "smoke": _budgets(0, _FOUR[:2], costly=64),
    "reduced": _budgets(2022, _FOUR, costly=2560),
    "paper": {"baseline": {}, "sweep": {}, "costly": {}}
    | {"curve": _GAUSSIAN, "picture": {"seeds": (2022,), **_GAUSSIAN}},
}
"""The part of a benchmark that each kind of experiment gets."""
