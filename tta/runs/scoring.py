"""A method's answers against the labels: the figures that a record keeps for each batch."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tta.losses import energy, entropy

Columns = dict[str, list[int | float | None]]
Scores = Callable[[Tensor, np.ndarray], dict[str, float]]

_DECIMALS = {"samples": 0, "correct": 4, "energy": 2, "entropy": 3, "top_share": 2, "seconds": 4}
_SIGNIFICANT = {"ssm_weight": 3, "ssm_ratio": 3}  # these span many orders of magnitude


class Step(NamedTuple):
    logits: Tensor
    labels: np.ndarray
    seconds: float
    log: dict[str, float]


def image_scores(logits: Tensor, labels: np.ndarray) -> dict[str, float]:
    predicted = logits.argmax(1).numpy()
    return {
        "correct": int((predicted == labels).sum()),
        "top_share": float(np.bincount(predicted).max() / len(labels)),
    }


def score(steps: Iterable[Step], scores: Scores = image_scores) -> tuple[Columns, bool]:
    """The rounded figures of each batch, and whether the stream ended early by diverging."""
    rows, diverged = [], False
    for logits, labels, seconds, log in steps:
        if diverged := not logits.isfinite().all():
            break
        figures = scores(logits, labels) | {
            "samples": len(labels),
            "energy": energy(logits).mean().item(),
            "entropy": entropy(logits).mean().item(),
            "seconds": seconds,
        }
        rows.append({name: _rounded(name, x) for name, x in (figures | log).items()})
    names = dict.fromkeys([*_DECIMALS, *(name for row in rows for name in row)])
    return {name: [row.get(name) for row in rows] for name in names}, diverged


def _rounded(name: str, x: float) -> float:
    if name in _SIGNIFICANT:
        return float(f"{x:.{_SIGNIFICANT[name]}g}")
    return round(x, _DECIMALS.get(name, 3))


def has_collapsed(samples: np.ndarray, top_share: np.ndarray, classes: int) -> bool:
    """In the stream's last quarter, one class took a share over half-way from chance to all."""
    late = (samples.cumsum() > 0.75 * samples.sum()) & (samples >= 8)  # fewer agree by chance
    if not late.any():
        return False
    return bool(np.average(top_share[late], weights=samples[late]) > (1 + 1 / classes) / 2)
