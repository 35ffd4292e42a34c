"""By how much one thing exceeds another: paired differences, with an interval."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tta.errors import InputError
from tta.report import intervals
from tta.report.frames import Rows, errors, one_setting, require_same_weights, whole_mean, whole_std
from tta.report.left_out import Measure, accuracy, left_out
from tta.report.prose import signed
from tta.runs.record import Record

_CELL = ["corruption", "seed"]
_MOST_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Margin:
    """Values by corruption and seed, and their records. Arithmetic pairs the cells of both.

    `left_out` has each value again, in a column for each batch (or part of a probe) left out.
    Without it, the interval rests on the seeds alone.
    """

    values: pd.Series
    records: Sequence[Record]
    left_out: pd.DataFrame | None = None

    def __sub__(self, other: "Margin") -> "Margin":
        return self._paired(other, operator.sub)

    def __truediv__(self, other: "Margin") -> "Margin":
        return self._paired(other, operator.truediv)

    def __rmul__(self, factor: float) -> "Margin":
        return self._each(lambda values: factor * values)

    def __abs__(self) -> "Margin":
        return self._each(abs)

    def joined(self, *others: "Margin") -> "Margin":
        """With the cells of finished margins from other models, as more of the same."""
        parts = (self, *others)
        values = pd.concat([part.values for part in parts])
        records = [record for part in parts for record in part.records]
        frames = [part.left_out for part in parts if part.left_out is not None]
        if len(frames) < len(parts):
            return Margin(values, records)
        return Margin(values, records, _padded(pd.concat(frames), values))

    def only(self, corruptions: Iterable[str] = (), seeds: Iterable[int] = ()) -> "Margin":
        """The same margin on some of its corruptions, or with some of its seeds."""
        wanted = {"corruption": list(corruptions), "seed": list(seeds)}
        kept = pd.Series(True, range(len(self.values))).to_numpy()
        for level, names in wanted.items():
            if names:
                kept = kept & self.values.index.get_level_values(level).isin(names)
        if not kept.any():
            raise InputError(f"This margin has no run with {wanted}. Choose among its `values`.")
        cells = self._each(lambda values: values[kept])
        return Margin(cells.values, _records_in(cells.values, self.records), cells.left_out)

    @property
    def corruptions(self) -> list[str]:
        """The corruptions that it covers."""
        return list(self.values.index.unique("corruption"))

    @property
    def repeats(self) -> pd.Series:
        """The mean for each seed or, with one seed, for each corruption."""
        by = "seed" if self._seeds > 1 else "corruption"
        return self.values.groupby(by).agg(whole_mean)

    @property
    def mean(self) -> float:
        """The margin itself, averaged over corruptions and seeds."""
        return float(self.repeats.mean(skipna=False))

    @property
    def batch_error(self) -> float:
        """The standard error of one seed's margin, from its batches; NaN if it has none."""
        return math.nan if self.left_out is None else intervals.batch_error(self.left_out)

    @cached_property
    def _uncertainty(self) -> intervals.Uncertainty:
        return intervals.uncertainty(self.values, self.left_out, self.records)

    @property
    def half_width(self) -> float:
        """Of the 95 % interval over images and orders; NaN if a run diverged or seeds lack."""
        return self._uncertainty.half_width

    @property
    def low(self) -> float:
        """The lower end of its 95 % interval."""
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        """The upper end of that interval."""
        return self.mean + self.half_width

    @property
    def sign(self) -> int:
        """1 if the interval lies above zero, −1 if below, and else 0."""
        return (self.low > 0) - (self.high < 0)

    @property
    def why_no_interval(self) -> str:
        """Empty if there is one."""
        return self._uncertainty.lacking

    def p_value(self, true_margin: float = 0.0) -> float:
        """Two-sided, and below 0.05 just when the interval excludes `true_margin`."""
        return self._uncertainty.p_value(self.mean - true_margin)

    def text(self, unit: str = "") -> str:
        """As "+1.20 ± 0.31 points", with enough digits to show the interval's side of zero."""
        if math.isnan(self.mean):
            return "diverged"
        decimals = _decimals(self.mean, self.half_width)
        interval = "" if self.why_no_interval else f" ± {self.half_width:.{decimals}f}"
        return f"{signed(self.mean, decimals)}{interval} {unit}".rstrip()

    def __format__(self, unit: str) -> str:
        """In an f-string, `{margin:points}` is `margin.text("points")`."""
        return self.text(unit) if unit else str(self)

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "diverged"
        return f"{self.text()} ({self.seeds_text})"

    @property
    def seeds_text(self) -> str:
        """As in "3 seeds" or "one seed"."""
        seeds = len({record.run.seed for record in self.records})
        return f"{seeds} seeds" if seeds > 1 else "one seed"

    @property
    def _seeds(self) -> int:
        index = self.values.index
        return len(index.unique("seed")) if "seed" in index.names else 1

    def _each(self, operation: Callable[[Any], Any]) -> "Margin":
        frame = None if self.left_out is None else operation(self.left_out)
        return Margin(operation(self.values), self.records, frame)

    def _paired(self, other: "Margin", operation: Callable[[Any, Any], Any]) -> "Margin":
        records = [*self.records, *other.records]
        require_same_weights(records)
        values = operation(*self.values.align(other.values, join="inner"))
        if values.empty or not _scored_alike(records):
            raise InputError(
                f"{self.records[0].run} and {other.records[0].run} were not scored on the same "
                "images. Make the runs from one benchmark, or cut them with `report.common_part`."
            )
        frame = None
        if self.left_out is not None and other.left_out is not None:
            frame = operation(*self.left_out.align(other.left_out, join="inner", axis=0))
        return Margin(values, _records_in(values, records), frame)


def _decimals(mean: float, half_width: float) -> int:
    """Two, or as many more as it takes to tell the mean from zero and from the half-width."""
    least = 3 if max(abs(mean), half_width) < 0.1 else 2
    for decimals in range(least, _MOST_DECIMALS):
        shown = round(abs(mean), decimals)
        if mean == 0 or shown not in (0, round(half_width, decimals)):
            return decimals
    return _MOST_DECIMALS


def _records_in(values: pd.Series, records: Sequence[Record]) -> list[Record]:
    """Those that the values come from."""
    if "seed" not in values.index.names:
        return [r for r in records if r.run.shift.corruption in values.index]
    cells = set(values.index.reorder_levels(_CELL))
    return [r for r in records if (r.run.shift.corruption, r.run.seed) in cells]


def _padded(frame: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """Leaving out a batch that a shorter stream lacks changes nothing."""
    return frame.where(frame.notna(), values.to_numpy()[:, None].repeat(frame.shape[1], axis=1))


def _scored_alike(records: Sequence[Record]) -> bool:
    if any(record.run.probe for record in records):
        return len({*map(_scored_on, records)}) == 1
    return one_setting(records)


def _scored_on(record: Record) -> tuple[object, ...]:
    shift, probe = record.run.shift, record.run.probe
    images = probe.images if probe else record.run.stream
    return shift.dataset, shift.severity, shift.origin, shift.draw, images


def amount(records: Sequence[Record], measure: Measure = accuracy) -> Margin:
    """A measure of each record, as a margin over zero.

    The interval covers the images if the measure reads a probe, or weighs batches by `samples`.
    """
    parts = [part for record in records for part in record.by_corruption()]
    cells = {(part.run.shift.corruption, part.run.seed): part for part in parts}
    if len(cells) < len(parts):
        raise InputError(
            "Some of these records have the same corruption and seed, so they mix streams, models "
            "or methods. Take the amount of each kind apart."
        )
    index = pd.MultiIndex.from_tuples(cells, names=_CELL)
    values = pd.Series([math.nan if p.diverged else measure(p) for p in cells.values()], index)
    lines = [left_out(part, measure) for part in cells.values()]
    kinds = {line.name for line in lines if line is not None}
    if len(kinds) != 1:
        return Margin(values, parts)
    rows: list[list[float]] = [[] if line is None else line.tolist() for line in lines]
    frame = pd.DataFrame(rows, index, dtype=float).rename_axis(columns=kinds.pop())
    return Margin(values, parts, _padded(frame, values))


def margin(rows: Rows, higher: str, lower: str, measure: Measure = accuracy) -> Margin:
    """By how much one row's `measure` exceeds another's, on the corruptions and seeds of both."""
    return amount(rows[higher], measure) - amount(rows[lower], measure)


def thirds(rows: Rows, higher: str, lower: str) -> dict[str, Margin]:
    """One row's lead in accuracy in the "first", "middle" and "last" third of the batches."""

    def accuracy_in(third: int, record: Record) -> float:
        correct = np.array_split(record.column("correct"), 3)[third]
        samples = np.array_split(record.column("samples"), 3)[third]
        return float(100 * correct.sum() / samples.sum())

    return {
        name: margin(rows, higher, lower, partial(accuracy_in, third))
        for third, name in enumerate(["first", "middle", "last"])
    }


def spread(rows: Rows, higher: str, lower: str) -> Margin:
    """By how much one row's standard deviation over seeds exceeds another's, by corruption.

    A deviation uses the seeds up, so the interval comes from how the corruptions differ.
    """
    first, second = (
        Margin(errors({label: rows[label]}).groupby("corruption").error.agg(whole_std), rows[label])
        for label in (higher, lower)
    )
    return first - second
