"""A measure taken again with each part of the images left out in turn: the jackknife.

How far those values scatter shows how much the measure owes to the images that happened to come.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from tta.runs.probes import PARTS, part_of_each
from tta.runs.record import Record

Measure = Callable[[Record], float]

BATCH, STRETCH, PROBE_PART = "batch", "stretch of video", "part of a probe"
_STRETCHES = 8  # neighbouring frames are alike, so a video is left out in long pieces


def accuracy(record: Record) -> float:
    return record.accuracy


def left_out(record: Record, measure: Measure) -> pd.Series | None:
    """The measure without each part, named by the kind of part; None if no part matters to it."""
    if record.diverged:
        return None
    if measure is not accuracy and record.probed:
        values = [measure(smaller) for smaller in _without_probe_parts(record)]
        if len(set(values)) > 1:
            return pd.Series(values, name=PROBE_PART)
    batches = len(record.batches["samples"])
    if batches < 2:
        return None
    if record.run.shift.facts.dense:
        kind, parts = STRETCH, np.array_split(np.arange(batches), min(_STRETCHES, batches))
    elif measure is accuracy:  # the same as below, and far quicker
        correct, samples = record.column("correct"), record.column("samples")
        return pd.Series(100 * (correct.sum() - correct) / (samples.sum() - samples), name=BATCH)
    else:
        kind, parts = BATCH, np.split(np.arange(batches), batches)
    with np.errstate(invalid="ignore"):
        values = [measure(_without_batches(record, part)) for part in parts]
    if np.isnan(values).any():  # it reads one batch, which cannot show how batches differ
        return None
    return pd.Series(values, name=kind) if len(set(values)) > 1 else None


def _without_batches(record: Record, part: np.ndarray) -> Record:
    """Those batches keep their place and lose their weight, so the others stay where they were."""
    emptied = {name: record.column(name) for name in ("samples", "correct")}
    for column in emptied.values():
        column[part] = 0
    batches = record.batches | {name: column.tolist() for name, column in emptied.items()}
    return record.model_copy(update={"batches": batches})


def _without_probe_parts(record: Record) -> Iterator[Record]:
    assert record.probed
    if record.probed_without:
        for part in range(PARTS):
            figures = {
                name: [turn[part] for turn in turns]
                for name, turns in record.probed_without.items()
            }
            yield record.model_copy(update={"probed": record.probed | figures})
        return
    # The probe kept a row for each image, on each of its turns and perhaps on both sides.
    rows = pd.DataFrame(record.probed)
    looks = [name for name in ("batches", "corrupted") if name in rows]
    parts = rows.groupby(looks).batches.transform(lambda look: part_of_each(len(look)))
    if parts.nunique() > 1:
        for part in range(parts.nunique()):
            yield record.model_copy(update={"probed": rows[parts != part].to_dict("list")})
