"""The search for a learning rate, on a grid that grows until the best rate is inside it."""

import math
from collections.abc import Callable, Mapping

RATES = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_BETWEEN = tuple(float(f"{digit}e{power}") for power in range(-6, 1) for digit in (2, 5))

Trials = list[tuple[str, float]]  # labels, each with a rate


def first_grid(default: float) -> list[float]:
    """Five rates round a method's default."""
    return [rate for k, rate in enumerate(RATES) if abs(k - _place(default)) <= 2]


def grid_between(lowest: float, highest: float) -> list[float]:
    return list(RATES[_place(lowest) : _place(highest) + 1])


def best_rates(
    first: Mapping[str, list[float]],
    score: Callable[[Trials], list[float]],
    refine: bool = False,
) -> dict[str, float]:
    """Each label's best rate, starting from its `first` grid. A diverged trial must score 0.

    With `refine`, the best rate's neighbours are at most a factor of two away, and not three.
    """
    scores: dict[str, dict[float, float]] = {label: {} for label in first}
    trials = [(label, rate) for label, rates in first.items() for rate in rates]
    while trials:
        for (label, rate), found in zip(trials, score(trials), strict=True):
            scores[label][rate] = found
        trials = [(label, rate) for label in first for rate in _next_rates(scores[label], refine)]
    return {label: _best(own) for label, own in scores.items()}


def _next_rates(scores: dict[float, float], refine: bool) -> list[float]:
    best, rates = _best(scores), sorted(scores)
    # Two lowest rates that work and tie change too little to try a lower one.
    is_level = len(rates) > 1 and scores[rates[0]] == scores[rates[1]] > 0
    if best == rates[0] and not is_level and best > RATES[0]:
        return [max(rate for rate in RATES if rate < best)]
    if best == rates[-1] and best < RATES[-1]:
        return [min(rate for rate in RATES if rate > best)]
    if refine and best in RATES:
        return [rate for rate in _BETWEEN if 0.49 < rate / best < 2.01 and rate not in scores]
    return []


def _best(scores: dict[float, float]) -> float:
    """Of equals, the lowest."""
    return max(sorted(scores), key=scores.__getitem__)


def _place(lr: float) -> int:
    return min(range(len(RATES)), key=lambda k: abs(math.log(RATES[k] / max(lr, RATES[0]))))
