"""What comparing and predicting share: one adapter's pass over the images, and its figures."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from tta.errors import InputError
from tta.losses import energy, entropy
from tta.methods.adapter import Adapter

_ENOUGH = 16  # images; fewer agree by chance


@dataclass
class Trial:
    """An adapter, and a few numbers for each image that it has seen, in the order seen."""

    adapter: Adapter
    seconds: float = 0.0
    diverged: bool = False
    predicted: list[int] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    entropy: list[float] = field(default_factory=list)
    energy: list[float] = field(default_factory=list)

    def step(self, images: Tensor) -> None:
        if self.diverged:
            return
        start = time.perf_counter()
        logits = self.adapter(images).cpu()
        self.seconds += time.perf_counter() - start
        self.diverged = not logits.softmax(1).isfinite().all()
        if not self.diverged:
            self.predicted += logits.argmax(1).tolist()
            self.confidence += logits.softmax(1).amax(1).tolist()
            self.entropy += entropy(logits).tolist()
            self.energy += energy(logits).tolist()


def count_classes(source: Adapter, image: Tensor) -> int:
    logits = source(torch.stack([image, image]))
    if logits.ndim != 2 or logits.shape[1] < 2:
        raise InputError(
            f"The model gives {tuple(logits.shape[1:])} values for an image. This needs one logit "
            "for each of two or more classes; `tta.adapt` also takes logits for each pixel."
        )
    if not logits.softmax(1).isfinite().all():
        raise InputError("The unadapted model's logits are not finite. Check its weights.")
    return logits.shape[1]


def effective_classes(classes: np.ndarray) -> float:
    """The number of equally common classes that would be as varied as these: exp(entropy)."""
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    return math.exp(-(shares * np.log(shares)).sum())


def has_narrowed(predicted: np.ndarray, expected: np.ndarray) -> bool:
    """Overall or in the last quarter, the classes have under half the entropy of `expected`."""
    return any(
        effective_classes(predicted[start:]) ** 2 < effective_classes(expected[start:]) - 1e-9
        for start in (0, 3 * len(predicted) // 4)
        if len(predicted) - start >= _ENOUGH
    )


def one_class_dominates(predicted: np.ndarray, classes: int) -> bool:
    """Its share is over half-way from chance to all."""
    share = np.bincount(predicted).max() / len(predicted)
    return bool(len(predicted) >= _ENOUGH and share > (1 + 1 / classes) / 2)


def require_batch_size(batch_size: object) -> None:
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise InputError(f"The batch size is {batch_size!r}. Give a whole number, 1 or above.")
