"""Cells of text under a caption, as HTML, LaTeX, CSV and plain text."""

import html
import re
import shutil
import textwrap
import zlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.formats.style import Styler

from tta.errors import InputError
from tta.files import atomic_write
from tta.report.exhibits import attached, caption_html
from tta.report.spreadsheet import to_csv

QUOTED = "quoted"
ABOVE, BELOW, COLLAPSED = "↑", "↓", "†"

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
_NUMBER = r"[+−-]?\d+(?:\.\d+)?"
_MEASURED = re.compile(rf"({_NUMBER})(?: ± ({_NUMBER}))?([{ABOVE}{BELOW}{COLLAPSED}]*)")
_NO_LIMIT = 10_000  # on the width of text that goes to no terminal
_NO_VALUE = ("–", "diverged")


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text under a caption. It displays itself in a notebook."""

    cells: pd.DataFrame
    caption: str
    prose: bool = False  # the cells are sentences, which may wrap
    _: KW_ONLY
    best: frozenset[tuple[int, int]] = frozenset()  # the places of the cells to set in bold
    title: str = ""  # a page shows it above the cells
    folded: str = ""  # the end of the caption, which a page folds away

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
        labels = self.cells.index.to_frame(index=False)
        labels.columns = ["row", *(f"row {k + 2}" for k in range(labels.shape[1] - 1))]
        parts = [_split(str(name), column) for name, column in self.cells.items()]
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


def _split(name: str, cells: pd.Series) -> pd.DataFrame:
    texts = [str(cell) for cell in cells]
    matches = [_MEASURED.fullmatch(text) for text in texts]
    if not all(match or text in _NO_VALUE for match, text in zip(matches, texts, strict=True)):
        return pd.DataFrame({name: texts})
    rows = [
        (_value(match[1]), _value(match[2]), match[3] or None)
        if match
        else (None, None, _why(text))
        for match, text in zip(matches, texts, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=[name, f"{name} ±", f"{name} note"])
    return pd.concat([frame.iloc[:, :1], frame.iloc[:, 1:].dropna(axis=1, how="all")], axis=1)


def _value(text: str | None) -> float | None:
    return float(text.replace("−", "-")) if text else None


def _why(text: str) -> str | None:
    return None if text == "–" else text
