"""What a table marks beside its numbers: the best, a clear difference, and a tuned rate."""

from collections.abc import Hashable

import pandas as pd

from tta.errors import require_known
from tta.report.frames import Rows
from tta.report.margins import margin
from tta.report.table import ABOVE, BELOW


def best_cells(errors: pd.DataFrame, decimals: int = 1) -> set[tuple[Hashable, Hashable]]:
    """The row and column of each column's lowest error, as printed. One row has no best."""
    shown = errors.round(decimals)
    lowest = shown.eq(shown.min()).stack()
    return set(lowest[lowest].index) if len(errors) > 1 else set()


def difference_mark(
    rows: Rows, label: str, against: str | None, corruption: str | None = None
) -> str:
    """An arrow if a row is clearly more accurate than the row `against`, or clearly less."""
    if against is None or label == against:
        return ""
    require_known("row", against, rows)
    lead = margin(rows, label, against)
    return {1: ABOVE, 0: "", -1: BELOW}[(lead.only([corruption]) if corruption else lead).sign]


def difference_note(against: str) -> str:
    return (
        f"{ABOVE} is more accurate than {against} and {BELOW} less, by a paired 95 % interval over "
        "images and orders."
    )


def tuning_marks(*blocks: Rows) -> tuple[dict[str, str], str]:
    """New labels, and a sentence, where some rows' learning rates were tuned."""
    tuned: dict[str, set[bool]] = {}
    for label, records in (row for rows in blocks for row in rows.items()):
        learners = [r.run.method for r in records if "lr" in r.run.method.options]
        tuned.setdefault(label, set()).update(method.tuned for method in learners)
    kinds = set().union(*tuned.values())
    if True not in kinds:
        return {}, ""
    if kinds == {True}:
        return {}, "Each learning rate was tuned on held-out corruptions."
    labels = {}
    for label, own in tuned.items():
        if own == {True, False}:
            labels[label] = f"{label} (partly tuned)"
        elif own == {True} and not str(label).endswith(", tuned"):
            labels[label] = f"{label} (tuned)"
    return labels, "Only the rows marked tuned had their rates chosen on held-out corruptions."
