"""Records as data frames, once they are shown to be comparable."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from tta.errors import InputError
from tta.runs.record import Record

Rows = Mapping[str, Sequence[Record]]
"""The records of each row of a table, by the row's label."""


def errors(rows: Rows) -> pd.DataFrame:
    """One line for each record: row, corruption, seed, error (%), seconds, collapsed, diverged."""
    require_comparable(rows)
    return pd.DataFrame(
        {
            "row": label,
            "corruption": record.run.shift.corruption,
            "seed": record.run.seed,
            "error": record.error,
            "seconds": record.seconds,
            "collapsed": record.collapsed,
            "diverged": record.diverged,
        }
        for label, records in rows.items()
        for record in records
    )


def mean_errors(rows: Rows) -> pd.DataFrame:
    """Each row's error over all corruptions: its mean, standard deviation and count over seeds."""
    by_seed = errors(rows).groupby(["row", "seed"], sort=False).error.mean(skipna=False)
    seeds = by_seed.groupby("row", sort=False)
    return pd.DataFrame(
        {"mean": seeds.mean(skipna=False), "std": seeds.std(skipna=False), "n": seeds.size()}
    )


def require_comparable(rows: Rows) -> None:
    """Refuse records that one table would wrongly average or set side by side."""
    if not rows or not all(rows.values()):
        raise InputError("A table needs at least one row, and a record in every row.")
    _require_same_weights([record for records in rows.values() for record in records])
    first = next(iter(rows))
    expected = {_images(record) for record in rows[first]}
    for label, records in rows.items():
        settings = {(r.run.stream, r.run.shift.severity, r.run.shift.origin) for r in records}
        methods = {r.run.method.model_dump_json() for r in records}
        if len(settings) > 1 or len(methods) > 1:
            raise InputError(
                f"The row {label!r} mixes streams or methods. Give each its own row or table."
            )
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


def _images(record: Record) -> tuple[object, ...]:
    return record.run.shift, record.run.stream


def _require_same_weights(records: list[Record]) -> None:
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
