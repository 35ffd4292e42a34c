"""Tables of ours beside the published values, as HTML, LaTeX and plain text."""

import html
import math
import textwrap
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.io.formats.style import Styler

from tta.data.corruptions import CORRUPTIONS, HELD_OUT
from tta.data.datasets import DATASETS
from tta.report.captions import caption
from tta.report.frames import Rows, errors, mean_errors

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
_QUOTED = "quoted"
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "−": "$-$", "†": r"\dag{}", "–": "--"}
)


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text under a caption. It displays itself in a notebook."""

    cells: pd.DataFrame
    caption: str
    prose: bool = False  # the cells are sentences, which may wrap

    def to_latex(self) -> str:
        """A `table` environment; it needs the booktabs package."""
        styler = self._styler(lambda text: text.translate(_LATEX))
        return styler.to_latex(
            hrules=True, convert_css=True, caption=self.caption.translate(_LATEX)
        )

    def _repr_html_(self) -> str:
        table = self._styler(html.escape).set_uuid(self._id()).to_html()
        # These two classes keep MathJax away from a label with dollars in it.
        return (
            f'<div class="tta-table{" tta-prose" * self.prose} tex2jax_ignore mathjax_ignore">'
            f'<div style="overflow-x: auto">{table}</div>'
            f"<p>{html.escape(self.caption)}</p></div>"
        )

    def __repr__(self) -> str:
        return f"{self.cells.to_string()}\n\n{textwrap.fill(self.caption, 100)}"

    def _id(self) -> str:
        return f"{zlib.crc32(repr(self).encode()):x}"

    def _styler(self, escape: Callable[[str], str]) -> Styler:
        def style(row: pd.Series) -> list[str]:
            quoted = isinstance(row.name, tuple) and row.name[-1] == _QUOTED
            return ["font-style: italic; opacity: 0.75" if quoted else ""] * len(row)

        styler = self.cells.style.format(escape)
        if self.cells.index.is_unique:  # the styler's condition
            styler = styler.apply(style, axis=1)
        return styler.format_index(escape).format_index(escape, axis=1)


def error_table(
    rows: Rows, quoted: pd.DataFrame | None = None, benchmark: str | None = None
) -> Table:
    """Error by corruption, averaged over seeds. `quoted` holds published values by row label."""
    return _by_corruption(rows, quoted, benchmark, "error in %, lower", lambda error: error)


def accuracy_table(
    rows: Rows, quoted: pd.DataFrame | None = None, benchmark: str | None = None
) -> Table:
    """As `error_table`, in accuracy, which ReTTA reports."""
    return _by_corruption(rows, quoted, benchmark, "accuracy in %, higher", lambda e: 100 - e)


def _by_corruption(
    rows: Rows,
    quoted: pd.DataFrame | None,
    benchmark: str | None,
    metric: str,
    shown: Callable[[Any], Any],
) -> Table:
    frame = errors(rows)
    by_cell = frame.groupby(["row", "corruption"], sort=False)
    cells = _grid(shown(by_cell.error.mean(skipna=False)), frame).map(_one_decimal)
    cells += _grid(by_cell.collapsed.any(), frame).map(lambda collapsed: "†" if collapsed else "")
    means = [
        _one_decimal(shown(mean)) + (f" ± {std:.2f}" if not math.isnan(std) else "")
        for mean, std, _ in mean_errors(rows).itertuples(index=False)
    ]
    cells.insert(0, "mean", means)
    notes = f"Online {metric} is better; ± is the standard deviation of the mean over seeds."
    if frame.collapsed.any():
        notes += " † With some seed, one class took most of the predictions late in the stream."
    if frame.diverged.any():
        notes += " A run has diverged when its logits are no longer finite."
    shown_here = set(frame.corruption)
    if quoted is not None and shown_here < set(quoted.columns) - {"mean"}:
        quoted = quoted.assign(mean=quoted[sorted(shown_here)].mean(axis=1, skipna=False))
        notes += " We average the quoted values, too, over the corruptions shown."
    return _beside(cells, quoted, 1, f"{notes} {caption(rows, benchmark)}")


def spread_table(
    rows: Rows, quoted: pd.DataFrame | None = None, benchmark: str | None = None
) -> Table:
    """The standard deviation of each cell of `error_table` over seeds, and the mean of those."""
    frame = errors(rows)
    spread = _grid(frame.groupby(["row", "corruption"], sort=False).error.std(skipna=False), frame)
    spread.insert(0, "mean", spread.mean(axis=1, skipna=False))
    notes = (
        "Standard deviation of the error over seeds, in points, with n - 1 in the denominator; "
        "Mean is the mean of a row's deviations. One seed, or a diverged run, gives none."
    )
    return _beside(
        spread.map(_number, decimals=2), quoted, 2, f"{notes} {caption(rows, benchmark)}"
    )


def mean_table(
    frame: pd.DataFrame,
    columns: str,
    values: str,
    notes: str,
    setting: str = "",
    quoted: pd.DataFrame | None = None,
    decimals: int = 1,
    spread: bool = True,
) -> Table:
    """`values` by `row` and `columns`: the mean of each seed's mean, ± the deviation over seeds."""
    by_seed = frame.groupby(["row", columns, "seed"])[values].mean(skipna=False)
    cells = by_seed.groupby(["row", columns]).apply(_mean_and_spread, decimals, spread)
    cells = cells.unstack().reindex(index=frame.row.unique(), columns=frame[columns].unique())
    if spread and frame.seed.nunique() > 1:
        notes += " ± is the standard deviation over seeds."
    return _beside(cells.fillna("–"), quoted, decimals, f"{notes} {setting}".strip())


def _mean_and_spread(seeds: pd.Series, decimals: int, spread: bool) -> str:
    if seeds.isna().any():
        return "diverged"
    deviation = f" ± {_number(seeds.std(), decimals)}" if spread and len(seeds) > 1 else ""
    return _number(seeds.mean(), decimals) + deviation


def _grid(values: pd.Series, frame: pd.DataFrame) -> pd.DataFrame:
    return values.unstack().reindex(index=frame.row.unique(), columns=frame.corruption.unique())


def _one_decimal(error: float) -> str:
    return "diverged" if math.isnan(error) else f"{error:.1f}"


def _number(value: float, decimals: int) -> str:
    return "–" if math.isnan(value) else f"{value:.{decimals}f}".replace("-", "−")


def _beside(ours: pd.DataFrame, quoted: pd.DataFrame | None, decimals: int, text: str) -> Table:
    cells = ours.rename_axis(index=None, columns=None)
    if quoted is not None:
        theirs = (
            quoted.reindex(columns=ours.columns).dropna(how="all").map(_number, decimals=decimals)
        )
        lines = {}
        for label in ours.index:
            lines[label, "ours"] = ours.loc[label]
            if label in theirs.index:
                lines[label, _QUOTED] = theirs.loc[label]
        cells = pd.DataFrame(lines).T.rename_axis(columns=None)
        text += " Quoted rows are the paper's, on its own images; – marks a value that we lack."
    return Table(cells.rename(columns=_header), text)


def _header(name: object) -> str:
    text = f"{name:g}" if isinstance(name, float) else str(name)
    domains = (domain for dataset in DATASETS.values() for domain in dataset.domains)
    named = text in (*CORRUPTIONS, *HELD_OUT, *domains)
    return _HEADERS.get(text, text.replace("_", " ").capitalize() if named else text)
