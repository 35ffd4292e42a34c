"""What a batch shows without labels. Logits are N × K here, with N > 1."""

import math

import torch
from torch import Tensor

_FEWEST_TO_COMPARE = 8  # images


def agreement(logits: Tensor) -> float:
    """The chance that two different images get the same class, if classes are drawn from p."""
    p = logits.detach().softmax(1)
    all_pairs, with_itself = p.sum(0).square().sum(), p.square().sum()
    return float((all_pairs - with_itself) / (len(p) * (len(p) - 1)))


def lopsidedness(agreement: float, classes: int) -> float:
    """How far `agreement` is above 1/K. It is about 0 for an even mix of classes.

    The unit is about the most that a shuffled, corrupted batch shows. It shrinks with K, since
    with many classes fewer answers are right, and the wrong ones seldom agree.
    """
    return (agreement - 1 / classes) / (0.2 / math.sqrt(max(classes, 10)))


def mixed_up_to(batch_norm: bool) -> float:
    """The most `lopsidedness` that still counts as a mix of classes.

    A batch's statistics suffer from a slight imbalance; a step on its loss, only from a strong one.
    """
    return 1 if batch_norm else 3


def lead(logits: Tensor, source: Tensor) -> float:
    """How much surer and more varied a model's answers are than the source's, on the same images.

    Confidence alone would favour a source that gives one class for every noisy image.
    """
    sure, source_sure = (float(z.detach().softmax(1).amax(1).mean()) for z in (logits, source))
    if 1 - sure > 5 * (1 - source_sure):  # more likely, the images really are of one class
        return sure - source_sure
    agree, source_agree = (max(agreement(z), 1 / z.shape[1]) for z in (logits, source))
    return sure - source_sure + 0.12 * math.log(source_agree / agree)


def looks(images: Tensor) -> Tensor:
    """Three numbers for each image: its brightness, and the logs of its contrast and roughness."""
    values, steps = images.flatten(1), images.diff().abs().flatten(1)
    contrast, roughness = values.std(1, correction=0), steps.mean(1).nan_to_num()
    return torch.stack([values.mean(1), (contrast + 1e-6).log(), (roughness + 1e-6).log()], 1)


def has_changed(before: Tensor, now: Tensor) -> bool:
    """Whether the `looks` of these images, or of their last few, are five standard errors away."""
    if min(len(before), len(now)) < _FEWEST_TO_COMPARE:
        return False

    def differ(later: Tensor) -> bool:
        error = before.std(0).maximum(later.std(0)) * math.sqrt(1 / len(before) + 1 / len(later))
        return bool(((before.mean(0) - later.mean(0)).abs() > 5 * error + 1e-4).any())

    return differ(now) or differ(now[-_FEWEST_TO_COMPARE:])
