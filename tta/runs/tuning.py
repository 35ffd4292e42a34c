"""Choosing learning rates and other options, on a grid that grows until the best is inside it."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tta.data.corruptions import HELD_OUT
from tta.data.datasets import DATASETS
from tta.errors import InputError
from tta.runs.benchmark import Benchmark
from tta.runs.record import Record
from tta.runs.run import Run, TunedRate

Contenders = Mapping[str, tuple[Any, Mapping[str, Any]]]  # by label: a method and its options
Grid = dict[tuple[str, float], list[Run]]  # by label and rate
Tried = dict[tuple[str, float], list[Record]]
RATES = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_BETWEEN = tuple(float(f"{digit}e{power}") for power in range(-6, 1) for digit in (2, 5))

Trials = list[tuple[str, float]]  # labels, each with a rate


@dataclass(frozen=True)
class Tuning:
    """The `records` of the grid, by label and rate, and each label's `best` options."""

    records: Tried
    best: dict[str, dict[str, float]]
    contenders: Contenders

    def runs_on(self, benchmark: Benchmark) -> dict[str, list[Run]]:
        """Each label's runs with its best options."""
        return {
            label: benchmark.runs(method, **{**options, **self.best[label]})
            for label, (method, options) in self.contenders.items()
        }


def tuning(
    benchmark: Benchmark,
    contenders: Contenders,
    start: tuple[float, float] | None,
    find: Callable[[Grid], Tried],
    refine: bool = False,
) -> Tuning:
    """`find` gives the records of some runs."""
    held_out, first = _held_out(benchmark), {}
    tried: Tried = {}
    for label, (method, options) in contenders.items():
        resolved = held_out.runs(method, **options)[0].method.options
        if "lr" not in resolved:
            raise InputError(f"{label} has no learning rate to tune. Run it as it is.")
        first[label] = grid_between(*sorted(start)) if start else first_grid(resolved["lr"])

    def runs_at(label: str, lr: float) -> list[Run]:
        method, options = contenders[label]
        return held_out.runs(method, **{**options, "lr": lr})

    def scores(trials: Trials) -> list[float]:
        tried.update(find({trial: runs_at(*trial) for trial in trials}))
        return [_mean_score(tried[trial]) for trial in trials]

    best: dict[str, dict[str, float]] = {
        label: {"lr": _as_tuned(lr, benchmark, *contenders[label])}
        for label, lr in best_rates(first, scores, refine).items()
    }
    return Tuning(tried, best, contenders)


def best_options(
    benchmark: Benchmark,
    method: Any,
    options: Mapping[str, Any],
    find: Callable[[Any], Any],
) -> dict[str, Any]:
    """The best rate and, of each option that is given as a list, the best value."""
    held_out = _held_out(benchmark)
    lists = {name: x for name, x in options.items() if _is_searched(held_out, method, name, x)}
    if empty := [name for name, values in lists.items() if not values]:
        raise InputError(f"{empty[0]} is []. List the values to try.")
    settings = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    name = getattr(method, "__name__", str(method))
    contenders = {f"{name} {own or ''}".strip(): (method, {**options, **own}) for own in settings}
    has_rate = "lr" in held_out.runs(method, **{**options, **settings[0]})[0].method.options
    if not lists or (has_rate and "lr" not in options):
        rates = tuning(benchmark, contenders, None, find).best
        contenders = {label: (method, own | rates[label]) for label, (_, own) in contenders.items()}
    tried = find({label: held_out.runs(method, **own) for label, (_, own) in contenders.items()})
    _, best = contenders[max(tried, key=lambda label: _mean_score(tried[label]))]
    chosen = {name: best[name] for name in lists if name != "lr"}
    if not has_rate or (chosen and "lr" in options and "lr" not in lists):  # a given rate stays
        return chosen
    return {"lr": _as_tuned(best["lr"], benchmark, method, best), **chosen}


def _is_searched(benchmark: Benchmark, method: Any, name: str, value: Any) -> bool:
    """An option whose value is itself a list, such as a range, is searched by a list of lists."""
    if not isinstance(value, list):
        return False
    try:
        benchmark.runs(method, **{name: value})
    except InputError:
        return True
    return False


def _as_tuned(
    lr: float, benchmark: Benchmark, method: Any, options: Mapping[str, Any]
) -> TunedRate:
    rate = TunedRate(lr)
    rate.tuned_for = benchmark.tuned_for(method, options)
    return rate


def _held_out(benchmark: Benchmark) -> Benchmark:
    facts = DATASETS.get(str(benchmark.dataset))
    if facts and facts.domains and benchmark.origin == "released":
        raise InputError(
            f"{facts.title} has natural shifts, and no held-out corruptions to tune on. "
            "Give each method its rate, as in `benchmark.runs(method, lr=0.001)`."
        )
    own = set(benchmark.corruptions) <= set(HELD_OUT)
    corruptions = benchmark.corruptions if own else HELD_OUT
    return benchmark.replace(corruptions=corruptions, seeds=benchmark.seeds[:1])


def _mean_score(records: Sequence[Record]) -> float:
    if any(record.diverged for record in records):
        return 0.0
    return sum(score(record) for record in records) / len(records)


def score(record: Record) -> float:
    """Accuracy, or a segmenter's mIoU: its accuracy can rise while its small classes vanish."""
    if record.diverged:
        return 0.0
    return record.miou if record.run.shift.facts.dense else record.accuracy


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
