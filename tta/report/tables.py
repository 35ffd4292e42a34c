"""Tables of ours beside the published values, as HTML, LaTeX and plain text."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tta.data.corruptions import CORRUPTIONS, HELD_OUT
from tta.data.datasets import DATASETS
from tta.data.shifts import CLEAN, MIXED
from tta.errors import InputError, require_known, some_of
from tta.report import marks
from tta.report.captions import caption, caption_of_columns, stand_in
from tta.report.frames import Rows, errors, mean_errors, whole_mean, whole_std
from tta.report.table import COLLAPSED, QUOTED, Measured, Table
from tta.runs.benchmark import Benchmark

# At most five letters, so that sixteen columns fit a page.
_HEADERS = {
    "mean": "Mean",
    "gaussian_noise": "Gauss",
    "shot_noise": "Shot",
    "impulse_noise": "Impul",
    "defocus_blur": "Defoc",
    "glass_blur": "Glass",
    "motion_blur": "Motn",
    "zoom_blur": "Zoom",
    "brightness": "Brght",
    "contrast": "Contr",
    "elastic_transform": "Elast",
    "pixelate": "Pixel",
    "jpeg_compression": "JPEG",
    "speckle_noise": "Speck",
    "gaussian_blur": "GBlur",
    "saturate": "Satur",
}
_METRICS: dict[str, tuple[str, Callable[[Any], Any]]] = {  # its words, and its value from an error
    "error": ("error in %, lower", lambda error: error),
    "accuracy": ("accuracy in %, higher", lambda error: 100 - error),
}
_SIGN_OF_WORSE = {"error": 1, "accuracy": -1, "miou": -1}


def error_table(
    rows: Rows,
    quoted: pd.DataFrame | None = None,
    benchmark: Benchmark | str | None = None,
    *,
    against: str | None = None,
) -> Table:
    """Error by corruption, averaged over seeds.

    Args:
        quoted: published values, by row label.
        benchmark: where the runs came from, so that the caption can list its departures.
        against: a row; the others are marked where they clearly differ from it.
    """
    return _by_corruption(rows, quoted, benchmark, "error", against)


def accuracy_table(
    rows: Rows,
    quoted: pd.DataFrame | None = None,
    benchmark: Benchmark | str | None = None,
    *,
    against: str | None = None,
) -> Table:
    """As `error_table`, in accuracy, which ReTTA reports."""
    return _by_corruption(rows, quoted, benchmark, "accuracy", against)


def _by_corruption(
    rows: Rows,
    quoted: pd.DataFrame | None,
    benchmark: Benchmark | str | None,
    metric: str,
    against: str | None,
) -> Table:
    frame, means, shown = errors(rows), mean_errors(rows), _METRICS[metric][1]
    by_cell = frame.groupby(["row", "corruption"], sort=False)
    error = _grid(by_cell.error.agg(whole_mean), frame)
    collapsed = _grid(by_cell.collapsed.any(), frame)
    cells = shown(error).map(_ours)
    cells.insert(0, "mean", _means(means, metric))
    for label, column in cells.stack().index:
        only = None if column == "mean" else column
        cells.at[label, column] = replace(
            cells.at[label, column],
            marks=(COLLAPSED if only and collapsed.at[label, only] else "")
            + marks.difference_mark(rows, label, against, only),
        )
    labels, tuning = marks.tuning_marks(rows)
    notes = _notes(frame, metric, against, tuning)
    shown_here = set(frame.corruption)
    if quoted is not None and shown_here < set(quoted.columns) - {"mean"}:
        quoted = quoted.assign(mean=quoted[sorted(shown_here)].mean(axis=1, skipna=False))
        notes += " We average the quoted values, too, over the corruptions shown."
    best = marks.best_cells(error.assign(mean=means["mean"]))
    table = _beside(cells, quoted, 1, notes, caption(rows, benchmark), best, labels)
    return replace(table, title=_title(metric.capitalize(), rows), quantity=f"{metric} in %")


def _title(subject: str, rows: Rows) -> str:
    return f"{subject} on {stand_in([record for row in rows.values() for record in row])}"


def summary_table(
    columns: Mapping[Any, Rows], metric: str = "accuracy", *, against: str | None = None
) -> Table:
    """Methods by stream, batch size or checkpoint: each cell is a mean over corruptions.

    Each column has its own rows, as `blocks` gives them, and nothing is averaged across columns.
    `metric` is "accuracy" or "error", and `against` is as in `error_table`.
    """
    require_known("metric", metric, _METRICS)
    if not columns or not all(isinstance(rows, Mapping) for rows in columns.values()):
        raise InputError(
            "A summary needs the rows of each column. Label the runs (column, row), and pass "
            "`report.blocks(lab.records(runs))`."
        )
    entries, error, frames = {}, {}, []
    named = {
        ", ".join(map(str, column)) if isinstance(column, tuple) else str(column): rows
        for column, rows in columns.items()
    }
    for name, rows in named.items():
        frames.append(errors(rows))
        means, collapsed = mean_errors(rows), frames[-1].groupby("row").collapsed.any()
        error[name] = means["mean"]
        entries[name] = {
            label: replace(
                mean,
                marks=marks.difference_mark(rows, label, against)
                + (COLLAPSED if collapsed[label] else ""),
            )
            for label, mean in _means(means, metric).items()
        }
    order = list(dict.fromkeys(label for rows in columns.values() for label in rows))
    cells = pd.DataFrame(entries).reindex(order)
    labels, tuning = marks.tuning_marks(*columns.values())
    notes = _notes(pd.concat(frames), metric, against, tuning)
    best = marks.best_cells(pd.DataFrame(error))
    table = _beside(cells, None, 1, notes, caption_of_columns(named), best, labels)
    return replace(table, title=f"Mean {metric} over the corruptions", quantity=f"{metric} in %")


def _means(means: pd.DataFrame, metric: str) -> dict[Any, Measured]:
    shown = _METRICS[metric][1]
    return {label: _ours(shown(row["mean"]), row["std"], 1, 2) for label, row in means.iterrows()}


def _notes(frame: pd.DataFrame, metric: str, against: str | None, tuning: str) -> str:
    words = _METRICS[metric][0]
    seeds = "; ± is the standard deviation of the mean over seeds"
    notes = [f"Online {words} is better{seeds if frame.seed.nunique() > 1 else ''}."]
    if against is not None:
        notes.append(marks.difference_note(against))
    if frame.collapsed.any():
        notes.append(f"{COLLAPSED} In some run, the predictions collapsed onto few classes.")
    if unknown := list(frame.row[~frame.collapse_known].unique()):
        notes.append(f"Collapse was not recorded for some runs of {', '.join(map(str, unknown))}.")
    if frame.diverged.any():
        notes.append("A run has diverged when its logits are no longer finite.")
    return " ".join([*notes, tuning]).strip()


def spread_table(
    rows: Rows, quoted: pd.DataFrame | None = None, benchmark: Benchmark | str | None = None
) -> Table:
    """The standard deviation of each cell of `error_table` over seeds, and the mean of those."""
    frame = errors(rows)
    spread = _grid(frame.groupby(["row", "corruption"], sort=False).error.agg(whole_std), frame)
    spread.insert(0, "mean", spread.mean(axis=1, skipna=False))
    notes = (
        "Standard deviation of the error over seeds, in points, with n - 1 in the denominator; "
        "Mean is the mean of a row's deviations. One seed, or a diverged run, gives none."
    )
    table = _beside(spread, quoted, 2, notes, caption(rows, benchmark))
    return replace(table, title=_title("Spread of the error", rows), quantity="points of error")


def mean_table(
    frame: pd.DataFrame,
    columns: str,
    values: str,
    notes: str,
    setting: str = "",
    quoted: pd.DataFrame | None = None,
    decimals: int = 1,
    spread: bool = True,
    *,
    title: str = "",
) -> Table:
    """`values` by `row` and `columns`: the mean of each seed's mean, ± the deviation over seeds.

    If `values` is "error", "accuracy" or "miou", the best of each column is marked.
    """
    if "stream" in frame:
        for column, kinds in frame.groupby(columns).stream.unique().items():
            if len(kinds) > 1:
                raise InputError(
                    f"The column {column!r} mixes streams: {some_of(kinds)}. Give each its own "
                    "column, or its own table."
                )
    by_seed = frame.groupby(["row", columns, "seed"])[values].agg(whole_mean)
    entries: dict[Any, dict[Any, Measured]] = {column: {} for column in frame[columns].unique()}
    for (label, column), seeds in by_seed.groupby(["row", columns]):
        deviation = seeds.std() if spread else math.nan
        entries[column][label] = _ours(seeds.mean(skipna=False), deviation, decimals, decimals)
    cells = pd.DataFrame(entries).reindex(frame.row.unique())
    if spread and frame.seed.nunique() > 1:
        notes += " ± is the standard deviation over seeds."
    best = None
    if sign := _SIGN_OF_WORSE.get(values):
        means = by_seed.groupby(["row", columns]).agg(whole_mean).unstack()
        best = marks.best_cells(sign * means, decimals)
    return replace(_beside(cells, quoted, decimals, notes, setting, best), title=title)


def _grid(values: pd.Series, frame: pd.DataFrame) -> pd.DataFrame:
    return values.unstack().reindex(index=frame.row.unique(), columns=frame.corruption.unique())


def _ours(
    value: float, deviation: float = math.nan, decimals: int = 1, decimals_of_deviation: int = 1
) -> Measured:
    if math.isnan(value):
        return Measured(value, "diverged")
    spread = "" if math.isnan(deviation) else f" ± {deviation:.{decimals_of_deviation}f}"
    return Measured(value, f"{value:.{decimals}f}{spread}".replace("-", "−"), deviation)


def _beside(
    ours: pd.DataFrame,
    quoted: pd.DataFrame | None,
    decimals: int,
    notes: str,
    setting: str,
    best: set[tuple[Hashable, Hashable]] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """`best` names cells of `ours`, and `labels` renames some of its rows."""
    cells = ours.rename_axis(index=None, columns=None)
    if quoted is not None:
        theirs = quoted.reindex(columns=ours.columns).dropna(how="all").astype(float)
        lines = {}
        for label in ours.index:
            lines[label, "ours"] = ours.loc[label]
            if label in theirs.index:
                lines[label, QUOTED] = theirs.loc[label]
        cells = pd.DataFrame(lines).T.rename_axis(columns=None)
        lacking = "; – marks a value that we lack" if cells.isna().any(axis=None) else ""
        notes += f" Quoted rows are the paper's, on its own images{lacking}."
    places = set()
    for label, column in best or ():
        row = cells.index.get_loc(label if quoted is None else (label, "ours"))
        places.add((row, cells.columns.get_loc(column)))
    return Table(
        cells.rename(index=labels or {}),
        f"{notes} {setting}".strip(),
        best=frozenset(places),
        folded=setting,
        formats=f"{{:.{decimals}f}}",
        abbreviations={name: _header(name) for name in cells.columns},
    )


def _header(name: object) -> str:
    text = f"{name:g}" if isinstance(name, float) else str(name)
    domains = (domain for dataset in DATASETS.values() for domain in dataset.domains)
    named = text in (*CORRUPTIONS, *HELD_OUT, *domains, CLEAN, MIXED)
    return _HEADERS.get(text, text.replace("_", " ").capitalize() if named else text)
