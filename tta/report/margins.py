"""By how much one thing exceeds another: paired differences, with an interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
from scipy import stats

from tta.errors import InputError
from tta.report.frames import Rows, errors, one_setting, require_same_weights
from tta.report.prose import signed
from tta.runs.record import Record

Measure = Callable[[Record], float]


@dataclass(frozen=True, eq=False)
class Margin:
    """Values by corruption and seed, and their records. Arithmetic pairs the cells of both."""

    values: pd.Series
    records: Sequence[Record]

    def __sub__(self, other: "Margin") -> "Margin":
        return self._paired(other, pd.Series.sub)

    def __truediv__(self, other: "Margin") -> "Margin":
        return self._paired(other, pd.Series.div)

    def __rmul__(self, factor: float) -> "Margin":
        return Margin(factor * self.values, self.records)

    def joined(self, *others: "Margin") -> "Margin":
        """With the cells of finished margins from other models, as more of the same."""
        parts = (self, *others)
        values = pd.concat([part.values for part in parts])
        return Margin(values, [record for part in parts for record in part.records])

    def __abs__(self) -> "Margin":
        return Margin(self.values.abs(), self.records)

    @property
    def repeats(self) -> pd.Series:
        """The values that count as independent: one for each seed, or else for each corruption."""
        index = self.values.index
        seeds = index.get_level_values("seed").nunique() if "seed" in index.names else 1
        return self.values.groupby("seed" if seeds > 1 else "corruption").mean(skipna=False)

    @property
    def mean(self) -> float:
        return float(self.repeats.mean(skipna=False))

    @property
    def half_width(self) -> float:
        """Of the 95 % t interval; NaN with a single repeat, or if a run diverged."""
        repeats = self.repeats
        return float(stats.t.ppf(0.975, len(repeats) - 1) * repeats.sem(skipna=False))

    @property
    def sign(self) -> int:
        """1 if the interval lies above zero, −1 if below, and else 0."""
        return (self.mean - self.half_width > 0) - (self.mean + self.half_width < 0)

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "diverged"
        count, unit = len(self.repeats), self.repeats.index.name
        if unit == "corruption" and any(record.run.shift.natural for record in self.records):
            unit = "shift"
        decimals = 3 if max(abs(self.mean), self.half_width) < 0.1 else 2
        interval = f"± {self.half_width:.{decimals}f} ({count} {unit}s)"
        return f"{signed(self.mean, decimals)} {interval if count > 1 else '(one stream)'}"

    def _paired(self, other: "Margin", operation: Callable[..., pd.Series]) -> "Margin":
        records = [*self.records, *other.records]
        require_same_weights(records)
        values = operation(*self.values.align(other.values, join="inner"))
        if values.empty or not _scored_alike(records):
            raise InputError(
                f"{self.records[0].run} and {other.records[0].run} were not scored on the same "
                "images. Make the runs from one benchmark, or cut them with `report.common_part`."
            )
        paired = set(values.index.get_level_values("corruption"))
        return Margin(values, [r for r in records if r.run.shift.corruption in paired])


def _scored_alike(records: Sequence[Record]) -> bool:
    if any(record.run.probe for record in records):
        return len({*map(_scored_on, records)}) == 1
    return one_setting(records)


def _scored_on(record: Record) -> tuple[object, ...]:
    shift, probe = record.run.shift, record.run.probe
    return shift.dataset, shift.severity, shift.origin, probe.images if probe else record.run.stream


def amount(records: Sequence[Record], measure: Measure = lambda r: r.accuracy) -> Margin:
    """A measure of each record, as a margin over zero."""
    parts = [part for record in records for part in record.by_corruption()]
    values = pd.Series(
        {
            (p.run.shift.corruption, p.run.seed): math.nan if p.diverged else measure(p)
            for p in parts
        }
    )
    return Margin(values.rename_axis(["corruption", "seed"]), parts)


def margin(rows: Rows, higher: str, lower: str, measure: Measure = lambda r: r.accuracy) -> Margin:
    """By how much one row's `measure` exceeds another's, on the corruptions and seeds of both."""
    return amount(rows[higher], measure) - amount(rows[lower], measure)


def spread(rows: Rows, higher: str, lower: str) -> Margin:
    """By how much one row's standard deviation over seeds exceeds another's, by corruption."""
    first, second = (
        Margin(
            errors({label: rows[label]}).groupby("corruption").error.std(skipna=False), rows[label]
        )
        for label in (higher, lower)
    )
    return first - second
