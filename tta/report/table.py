"""Numbers and text under a caption, as HTML, LaTeX, CSV and plain text."""

import html
import math
import re
import shutil
import textwrap
import zlib
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.formats.style import Styler

from tta.errors import InputError
from tta.files import atomic_write
from tta.report.exhibits import attached, caption_html
from tta.report.margins import Margin
from tta.report.spreadsheet import to_csv

QUOTED = "quoted"
ABOVE, BELOW, COLLAPSED = "↑", "↓", "†"
SEEDS, INTERVAL = "standard deviation over seeds", "half of the 95 % interval"

_GREEK = {"α": "alpha", "β": "beta", "δ": "delta", "η": "eta", "λ": "lambda", "ρ": "rho"}
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "−": "$-$", COLLAPSED: r"\dag{}", "–": "--", "→": r"$\to$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$"}
    | {ABOVE: r"$^{\uparrow}$", BELOW: r"$^{\downarrow}$"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {low: f"$_{k}$" for k, low in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_NO_LIMIT = 10_000  # on the width of text that goes to no terminal


@dataclass(frozen=True)
class Measured:
    """A number as a table shows it, with the digits that a CSV keeps."""

    value: float
    text: str
    spread: float = math.nan
    kind_of_spread: str = SEEDS
    marks: str = ""

    def __str__(self) -> str:
        return self.text + self.marks


@dataclass(frozen=True, repr=False)
class Table:
    """Cells under a caption. It displays itself in a notebook.

    A cell may be given as text, a number or a `Margin`. Floats are shown by `formats`, which is
    one format or one for each column. Afterwards `cells` has the text, and a CSV the numbers.
    """

    cells: pd.DataFrame
    caption: str
    prose: bool = False  # the cells are sentences, which may wrap
    _: KW_ONLY
    best: frozenset[tuple[int, int]] = frozenset()  # the places of the cells to set in bold
    title: str = ""  # a page shows it above the cells
    folded: str = ""  # the end of the caption, which a page folds away
    formats: str | Mapping[str, str] = "{:.1f}"
    quantity: str = ""  # what the numbers are, for a CSV's headings
    abbreviations: Mapping[Any, str] = field(default_factory=dict)  # of headings, but not in a CSV
    entries: pd.DataFrame | None = None  # the cells, with their numbers

    def __post_init__(self) -> None:
        if self.entries is None:
            entries = self.cells.astype(object)
            for k, name in enumerate(entries.columns):
                form = (
                    self.formats
                    if isinstance(self.formats, str)
                    else self.formats.get(name, "{:.1f}")
                )
                entries.iloc[:, k] = [_entry(cell, form) for cell in entries.iloc[:, k]]
            object.__setattr__(self, "entries", entries)
            object.__setattr__(self, "cells", entries.map(str).rename(columns=self.abbreviations))

    def to_latex(
        self,
        label: str | None = None,
        caption: str | None = None,
        *,
        caption_is_latex: bool = False,
    ) -> str:
        """A `table` environment; it needs the booktabs package.

        A `caption` replaces the table's own, which says all that was measured. Either is text,
        unless `caption_is_latex` says that yours may hold maths and citations.
        """
        if label is not None and not re.fullmatch(r"[\w:./+-]+", label, re.ASCII):
            raise InputError(f"The label is {label!r}. Use letters, digits and : . - _ alone.")
        styler = self._styler(lambda text: text.translate(_LATEX), r"\textbf{{{}}}")
        text = self.caption if caption is None else caption
        if caption is None or not caption_is_latex:
            text = " ".join(text.split()).translate(_LATEX)
        return styler.to_latex(
            hrules=True,
            convert_css=True,
            caption=text,
            label=label,
        )

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """The cells as CSV, also written to `path` if that is given.

        A column of numbers holds only numbers: a ± and any marks get columns beside it.
        """
        assert self.entries is not None
        labels = self.cells.index.to_frame(index=False)
        names = enumerate(self.cells.index.names, start=1)
        labels.columns = [name or ("row" if k == 1 else f"row {k}") for k, name in names]
        parts = [_for_csv(str(name), cells, self.quantity) for name, cells in self.entries.items()]
        content = to_csv(pd.concat([labels, *parts], axis=1))
        if path is not None:
            with atomic_write(Path(path)) as file:
                file.write(content)
        return content.decode()

    def _repr_html_(self) -> str:
        table = self._styler(html.escape, "<b>{}</b>").set_uuid(self._id()).to_html()
        kind = "tta-table tta-prose" if self.prose else "tta-table"
        title = f'<p class="tta-title">{html.escape(self.title)}</p>' if self.title else ""
        # The last two classes keep MathJax away from a label with dollars in it.
        return (
            f'<div class="{kind} tex2jax_ignore mathjax_ignore">{title}'
            f'<div class="tta-cells" style="overflow-x: auto" tabindex="0">{table}</div>'
            f"{caption_html(self.caption.removesuffix(self.folded).strip(), self.folded)}</div>"
        )

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, attached(csv=self.to_csv().encode(), tex=self.to_latex().encode())

    def __repr__(self) -> str:
        width = shutil.get_terminal_size(fallback=(_NO_LIMIT, 0)).columns
        return f"{self._text(width)}\n\n{textwrap.fill(self.caption, min(width, 100))}"

    def _text(self, width: int) -> str:
        """Columns that do not fit go below; if one alone is too wide, each row is a paragraph."""
        text = self.cells.to_string(line_width=width - 4)  # pandas adds a mark where it breaks
        if max(map(len, text.splitlines())) <= width:
            return text
        rows = (
            f"{label}. " + "; ".join(f"{name}: {cell}" for name, cell in row.items() if cell != "")
            for label, row in self.cells.iterrows()
        )
        return "\n".join(textwrap.fill(row, width, subsequent_indent="  ") for row in rows)

    def _id(self) -> str:
        return f"{zlib.crc32((self.cells.to_string() + self.caption).encode()):x}"

    def _styler(self, escape: Callable[[str], str], bold: str) -> Styler:
        def style(row: pd.Series) -> list[str]:
            quoted = isinstance(row.name, tuple) and row.name[-1] == QUOTED
            return ["font-style: italic; opacity: 0.75" if quoted else ""] * len(row)

        def as_text(value: object) -> str:
            return escape(str(value))

        cells = self.cells.map(as_text)
        for place in self.best:
            cells.iat[place] = bold.format(cells.iat[place])
        styler = cells.style
        if cells.index.is_unique and cells.columns.is_unique:  # the styler's condition
            styler = styler.apply(style, axis=1)
        return styler.format_index(as_text).format_index(as_text, axis=1)


def _entry(cell: Any, form: str) -> Measured | str:
    if isinstance(cell, Margin):
        return Measured(cell.mean, cell.text(), cell.half_width, INTERVAL)
    if isinstance(cell, Measured | str):
        return cell
    if pd.isna(cell) is True:
        return Measured(math.nan, "–")
    if isinstance(cell, Real) and not isinstance(cell, bool):
        text = f"{cell:,}" if isinstance(cell, Integral) else form.format(cell)
        return Measured(float(cell), re.sub("^-", "−", text))
    return str(cell)


def _for_csv(name: str, cells: pd.Series, quantity: str) -> pd.DataFrame:
    numbers = [cell for cell in cells if isinstance(cell, Measured)]
    if not numbers:
        return pd.DataFrame({name: list(cells)})
    heading = f"{name} ({quantity})" if quantity else name
    each = [cell if isinstance(cell, Measured) else Measured(math.nan, cell) for cell in cells]
    columns: dict[str, list[Any]] = {heading: [_digits(cell.value) for cell in each]}
    if spread := next((cell for cell in numbers if not math.isnan(cell.spread)), None):
        columns[f"{name} ± ({spread.kind_of_spread})"] = [_digits(cell.spread) for cell in each]
    notes = [str(cell) if math.isnan(cell.value) else cell.marks for cell in each]
    if set(notes) - {"", "–"}:
        columns[f"{name} (note)"] = [note.strip("–") for note in notes]
    return pd.DataFrame(columns)


def _digits(value: float) -> float:
    return float(f"{value:.6g}")
