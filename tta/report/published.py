"""The values printed in the two papers. They are quoted, and never enter a mean of ours."""

from pathlib import Path

import pandas as pd

from tta.adapter.registry import METHODS
from tta.errors import InputError


def published(
    paper: str, table: int, dataset: str | None = None, field: str = "value"
) -> pd.DataFrame:
    """A table of "aea" or "retta", method by column. `field="std"` gives its deviations."""
    rows = pd.read_csv(Path(__file__).with_suffix(".csv"), dtype={"table": str})
    rows = rows[(rows.paper == paper) & (rows.table == str(table))]
    rows = rows[rows.dataset == dataset] if dataset else rows
    if rows.empty:
        raise InputError(f"Nothing is quoted for {paper!r}, table {table}, dataset {dataset!r}.")
    # A table of several datasets or models has a row for each.
    index = [level for level in ("dataset", "model") if rows[level].nunique() > 1]
    columns = "column" if rows.metric.nunique() == 1 else "metric"
    return rows.pivot(index=[*index, "method"], columns=columns, values=field)


def title(method: str) -> str:
    """A method's name as tables print it: "conjugate_pl" is "Conjugate PL"."""
    if method in METHODS:
        return METHODS[method].title
    return "EM + SFEA" if method == "em_sfea" else method
