"""Choosing learning rates on held-out corruptions, on a grid that widens at need."""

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

RATES = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_BETWEEN = tuple(float(f"{digit}e{power}") for power in range(-6, 1) for digit in (2, 5))
_EITHER_SIDE = 2  # rates in the first grid, round the method's default

Contenders = Mapping[str, tuple[Any, Mapping[str, Any]]]  # by label: a method and its options
Grid = dict[tuple[str, float], list[Run]]  # by label and rate
Tried = dict[tuple[str, float], list[Record]]


@dataclass(frozen=True)
class Tuning:
    """A grid's runs, by label and rate, and each label's best options.

    While records are missing, `best` is empty and `runs` goes only as far as can be known.
    """

    runs: Grid
    best: dict[str, dict[str, float]]
    contenders: Contenders

    def runs_on(self, benchmark: Benchmark) -> dict[str, list[Run]]:
        """Each label's runs with its best options; none while `best` is empty."""
        return {
            label: benchmark.runs(method, **{**options, **self.best[label]})
            for label, (method, options) in self.contenders.items()
            if label in self.best
        }


def tuning(
    benchmark: Benchmark,
    contenders: Contenders,
    start: tuple[float, float] | None,
    find: Callable[[Grid], Tried | None],
    refine: bool = False,
) -> Tuning:
    """Every contender gets the same grid. `find` gives a grid's records, or None."""
    held_out = _held_out(benchmark)
    low, high = _first_grid(held_out, contenders, start)
    while True:
        grid = {
            (label, lr): held_out.runs(method, **{**options, "lr": lr})
            for label, (method, options) in contenders.items()
            for lr in RATES[low : high + 1]
        }
        if not (tried := find(grid)):
            return Tuning(grid, {}, contenders)
        best = {label: _best_rate(label, tried) for label in contenders}
        at_lowest = [label for label in contenders if best[label] == RATES[low]]
        lower = low > 0 and any(not _is_level(label, tried) for label in at_lowest)
        higher = high < len(RATES) - 1 and RATES[high] in best.values()
        if not (lower or higher):
            break
        low, high = low - 1 if lower else low, high + 1 if higher else high
    if refine:
        for label, (method, options) in contenders.items():
            for lr in _halfway_to_neighbours(best[label]):
                grid[label, lr] = held_out.runs(method, **{**options, "lr": lr})
        if not (tried := find(grid)):
            return Tuning(grid, {}, contenders)
    chosen: dict[str, dict[str, float]] = {
        label: {"lr": _as_tuned(_best_rate(label, tried), benchmark, *contenders[label])}
        for label in contenders
    }
    return Tuning(grid, chosen, contenders)


def _halfway_to_neighbours(lr: float) -> list[float]:
    """With these, no step from `lr` is over a factor of two."""
    return [rate for rate in _BETWEEN if lr / 2.01 < rate < 2.01 * lr]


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


def _first_grid(
    benchmark: Benchmark, contenders: Contenders, start: tuple[float, float] | None
) -> tuple[int, int]:
    """The places in `RATES` of its lowest rate and its highest."""
    defaults = []
    for label, (method, options) in contenders.items():
        resolved = benchmark.runs(method, **options)[0].method.options
        if "lr" not in resolved:
            raise InputError(f"{label} has no learning rate to tune. Run it as it is.")
        defaults.append(_place(resolved["lr"]))
    if start:
        return _place(min(start)), _place(max(start))
    return max(min(defaults) - _EITHER_SIDE, 0), min(max(defaults) + _EITHER_SIDE, len(RATES) - 1)


def _place(lr: float) -> int:
    lr = max(lr, RATES[0])
    return min(range(len(RATES)), key=lambda k: abs(math.log(RATES[k] / lr)))


def _best_rate(label: str, tried: Tried) -> float:
    """Of equals, the lowest."""
    scores = _scores_by_rate(label, tried)
    return max(scores, key=scores.__getitem__)


def _is_level(label: str, tried: Tried) -> bool:
    """Whether its two lowest rates work and tie. They then change too little to try a lower one."""
    scores = list(_scores_by_rate(label, tried).values())
    return len(scores) > 1 and scores[0] == scores[1] > 0


def _scores_by_rate(label: str, tried: Tried) -> dict[float, float]:
    """From the lowest rate to the highest."""
    return {lr: _mean_score(records) for (of, lr), records in sorted(tried.items()) if of == label}


def _mean_score(records: Sequence[Record]) -> float:
    if any(record.diverged for record in records):
        return 0.0
    return sum(score(record) for record in records) / len(records)


def score(record: Record) -> float:
    """Accuracy, or a segmenter's mIoU: its accuracy can rise while its small classes vanish."""
    if record.diverged:
        return 0.0
    return record.miou if record.run.shift.facts.dense else record.accuracy
