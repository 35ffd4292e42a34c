"""Records as data frames, once they are shown to be comparable."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from tta.errors import InputError
from tta.runs.record import Record
from tta.runs.tuning import Tried, score

Block = TypeVar("Block")
Rows = Mapping[str, Sequence[Record]]
"""The records of each row of a table, by the row's label."""

# A diverged run is NaN, and must not drop out of a group's figure.
whole_mean, whole_std = partial(pd.Series.mean, skipna=False), partial(pd.Series.std, skipna=False)


def errors(rows: Rows) -> pd.DataFrame:
    """One line for each record: row, corruption, seed, its kind of stream, and its figures.

    They are error and accuracy (%), seconds, collapsed, collapse_known, diverged, and `kept`: the
    percentage of samples that passed the method's filter, or NaN if it has none.
    """
    require_comparable(rows)
    return pd.DataFrame(
        {
            "row": label,
            "corruption": record.run.shift.corruption,
            "seed": record.run.seed,
            "stream": _stream(record),
            "error": record.error,
            "accuracy": record.accuracy,
            "kept": _percent_kept(record),
            "seconds": record.seconds,
            "collapsed": bool(record.collapsed),
            "collapse_known": record.collapsed is not None,
            "diverged": record.diverged,
        }
        for label, records in rows.items()
        for whole in records
        for record in whole.by_corruption()
    )


def _stream(record: Record) -> str:
    """Its kind of stream, in words. Runs of two kinds must not be averaged."""
    run, facts = record.run, record.run.shift.facts
    words = [run.shift.dataset, run.stream.order, f"batches of {run.stream.batch_size}"]
    if not facts.domains:  # those have lengths of their own
        words.append(f"{run.stream.images} images")
    if run.sequence:
        words.append("mixed" if run.mixed else "gradual" if run.severities else "no reset")
    return ", ".join(words)


def require_one_kind(label: object, records: Sequence[Record]) -> None:
    """Refuse a row whose mean would be over several models, methods or kinds of stream."""
    kinds = {(r.run.model.name, r.run.method.identity, _stream(r)) for r in records}
    if len(kinds) > 1 or (records and not one_setting(records)):
        raise InputError(
            f"The row {label!r} mixes streams, models or methods. Give each its own row."
        )


def _percent_kept(record: Record) -> float:
    if "kept" not in record.batches:
        return math.nan
    return 100 * float(np.average(record.column("kept"), weights=record.column("samples")))


def by_batch(rows: Rows, window: int = 1) -> pd.DataFrame:
    """One line for each batch: row, corruption, seed, batches and seconds so far, its own figures.

    `accuracy` is in percent, over the last `window` batches. `step` is the batch's own seconds.
    """

    def frame(record: Record) -> pd.DataFrame:
        batches = pd.DataFrame(record.batches, dtype=float)
        recent = batches[["correct", "samples"]].rolling(window, min_periods=1).sum()
        return batches.assign(
            batches=batches.index + 1,
            step=batches.seconds,
            stream=_stream(record),
            seconds=batches.seconds.cumsum(),
            accuracy=100 * recent.correct / recent.samples,
        )

    return _stacked(rows, frame)


def by_rate(tried: Tried, name: str = "accuracy") -> pd.DataFrame:
    """One line for each record of a tuning's grid: row, "Learning rate", seed, and its score.

    The score, in the column `name`, is accuracy or a segmenter's mIoU, and 0 if the run diverged.
    """
    return pd.DataFrame(
        {"row": label, "Learning rate": lr, "seed": record.run.seed, name: score(record)}
        for (label, lr), records in tried.items()
        for record in records
    )


def probed(rows: Rows) -> pd.DataFrame:
    """What the runs' probes measured: row, corruption, seed, batches, and the probe's figures."""
    return _stacked(rows, lambda record: pd.DataFrame(record.probed))


def _stacked(rows: Rows, frame: Callable[[Record], pd.DataFrame]) -> pd.DataFrame:
    records = [record for group in rows.values() for record in group]
    require_same_weights(records)
    _require_one_machine(records)
    for label, group in rows.items():
        require_one_kind(label, group)
    parts = [
        frame(record).assign(
            row=label, corruption=record.run.shift.corruption, seed=record.run.seed
        )
        for label, group in rows.items()
        for record in group
    ]
    return pd.concat(parts, ignore_index=True)


def blocks(
    records: Mapping[tuple[Block, str], list[Record]],
) -> dict[Block, dict[str, list[Record]]]:
    """Records labelled (block, row), as the rows of each block."""
    found: dict[Block, dict[str, list[Record]]] = defaultdict(dict)
    for (block, label), row in records.items():
        found[block][label] = row
    return dict(found)


def common_part(rows: Rows) -> dict[str, list[Record]]:
    """Every row cut to the corruptions, seeds and length of stream that all of them have."""

    def cell(record: Record) -> tuple[str, int]:
        return record.run.shift.corruption, record.run.seed

    shared = set.intersection(*({*map(cell, records)} for records in rows.values()))
    images = min(record.run.stream.images for records in rows.values() for record in records)
    return {
        label: [record.first(images) for record in records if cell(record) in shared]
        for label, records in rows.items()
    }


def mean_errors(rows: Rows) -> pd.DataFrame:
    """Each row's error over all corruptions: its mean, standard deviation and count over seeds."""
    by_seed = errors(rows).groupby(["row", "seed"], sort=False).error.agg(whole_mean)
    seeds = by_seed.groupby("row", sort=False)
    return seeds.agg(mean=whole_mean, std=whole_std, n="size")


def require_comparable(rows: Rows) -> None:
    """Refuse records that one table would wrongly average or set side by side."""
    if not rows or not all(rows.values()):
        raise InputError("A table needs at least one row, and a record in every row.")
    every = [record for records in rows.values() for record in records]
    require_same_weights(every)
    _require_one_machine(every)
    first = next(iter(rows))
    expected = {_images(record) for record in rows[first]}
    for label, records in rows.items():
        require_one_kind(label, records)
        cells = {(r.run.shift.corruption, r.run.seed) for r in records}
        full = len({corruption for corruption, _ in cells}) * len({seed for _, seed in cells})
        if not len(records) == len(cells) == full:
            raise InputError(
                f"The row {label!r} would weigh some runs more than others. "
                "Give it each seed once on each corruption."
            )
        if {_images(record) for record in records} != expected:
            raise InputError(
                f"The rows {first!r} and {label!r} did not see the same images. "
                "Make their runs from one benchmark, or give each its own table."
            )


def one_setting(records: Sequence[Record]) -> bool:
    """Whether their streams are alike. A natural domain has a length of its own."""
    runs = [record.run for record in records]
    corrupted = {(replace(r.shift, corruption=""), r.stream) for r in runs if not r.shift.natural}
    domains = {(r.shift, r.stream) for r in runs if r.shift.natural}
    common = {(r.shift.dataset, r.stream.batch_size, r.stream.order, r.severities) for r in runs}
    choices = {r.among_present for r in runs}
    return len(corrupted) <= 1 == len(common) == len(choices) and len(domains) == len(dict(domains))


def _require_one_machine(records: list[Record]) -> None:
    timed = {(r.provenance.device, r.provenance.threads) for r in records if r.run.timed_on}
    if len(timed) > 1:
        machines = " and ".join(f"{device} with {n} threads" for device, n in sorted(timed))
        raise InputError(f"These runs were timed on {machines}. Redo them all with --fresh.")


def _images(record: Record) -> tuple[object, ...]:
    run = record.run
    return run.shift, run.stream, run.sequence, run.severities, run.among_present


def require_same_weights(records: list[Record]) -> None:
    groups: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        groups[record.run.model.name][record.provenance.weights].append(record)
    for model, by_weights in groups.items():
        if len(by_weights) > 1:
            most, *others = sorted(by_weights, key=lambda weights: -len(by_weights[weights]))
            odd = "".join(
                f"\n  {record.run}" for weights in others for record in by_weights[weights]
            )
            raise InputError(
                f"The records of {model} come from different weights: {most} and "
                f"{', '.join(others)}. Redo all with --fresh or, if {most} is the checkpoint "
                f"that you have, delete and redo:{odd}"
            )
