"""Options and protocols, as data.

A method's options are resolved in layers, each over the last: the fields of its `Options` class,
the protocol's optimiser, the method's `defaults`, its entry for the protocol, and the caller's.
A value may be a rule, a function of the `Setting`.
"""

import ast
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tta.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Values = dict[str, Any]

_WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Setting:
    """What defaults may depend on. A run knows all of it without data or weights."""

    classes: int
    batch_size: int
    transformer: bool
    batch_norm: bool
    clean_images: bool


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class LearnerOptions(Options):
    lr: Weight
    optimizer: Literal["sgd", "nesterov", "plain_sgd", "adam", "adamw"]
    trainable: Literal["norm", "norm_low", "batch_norm", "feature_extractor", "all"] = "norm"
    restore_probability: Share = 0.0
    add: dict[Literal["sfea", "lcs", "tcc"], Weight] | None = None  # terms, with their weights


def in_turn(flags: Iterable[str]) -> list[tuple[str, str, Any]]:
    """Some `--option` flags, read and put in the order in which they apply.

    `base` goes first, since it decides which other options there are. An option for one method goes
    after those for all, and so overrides them.
    """
    return sorted(map(_read, flags), key=lambda flag: (flag[1] != "base", bool(flag[0])))


def _read(flag: str) -> tuple[str, str, Any]:
    """From "aea.lr=0.01": whose it is ("" for every method), its name and its value."""
    key, equals, text = (part.strip() for part in flag.partition("="))
    if not (key and equals and text) or re.fullmatch(r"\d+,\d+", text):  # 0,01 would be a pair
        raise InputError(
            f"Cannot read --option {flag!r}. Write it as optimizer=adam or aea.lr=0.01."
        )
    whose, _, name = key.rpartition(".")
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = _WORDS.get(text.lower(), text)
    return whose.lower(), name.replace("-", "_"), value


@dataclass(frozen=True)
class by_classes:
    """Values published for CIFAR-10, CIFAR-100 and ImageNet, chosen by the nearest class count."""

    few: Any
    some: Any
    many: Any

    def of(self, classes: int) -> Any:
        return self.few if classes <= 30 else self.some if classes <= 300 else self.many

    def __call__(self, setting: Setting) -> Any:
        return self.of(setting.classes)


def share_of_max_entropy(share: float) -> Callable[[Setting], float]:
    return lambda s: share * math.log(s.classes)


LCS_THRESHOLD = by_classes(0.99, 0.66, 0.33)  # AEA's C₀
IMAGENET_MARGIN = 0.4 * math.log(1000)


def norm_low_in_ttab(s: Setting) -> str:
    """TTAB spares only a ResNet's last stage, and so nothing of a transformer."""
    return "norm" if s.transformer else "norm_low"


def imagenet_lr(s: Setting) -> float:
    """SAR's rates, scaled to the batch size."""
    return 1e-3 * s.batch_size / 64 if s.transformer else 2.5e-4 * min(s.batch_size / 32, 1)


def imagenet_lr_doubled_for_one(s: Setting) -> float:
    return imagenet_lr(s) * (2 if s.batch_size == 1 else 1)


PROTOCOLS: dict[str, Values] = {
    "standard": {
        "optimizer": "sgd",
        "lr": lambda s: 2.5e-4 if s.classes > 200 and not s.transformer else 1e-3,
    },
    "ttab": {"optimizer": "nesterov", "lr": 1e-3},  # Zhao et al. (2023), as AEA uses it
    "imagenet": {"optimizer": "sgd", "lr": imagenet_lr},  # SAR, DeYO and ReTTA
    "continual": {"optimizer": "adam", "lr": 1e-3},  # CoTTA on CIFAR
    # The lowest rate of Volpi et al.'s sweep, and in the long run the same step as `ttab` takes.
    "oasis": {"optimizer": "plain_sgd", "lr": 1e-2},
}
