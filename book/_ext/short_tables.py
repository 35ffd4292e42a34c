"""A table of fifteen corruptions is shown by their four families, with the whole a click away."""

import copy
import io
import re

import pandas as pd
from bs4 import BeautifulSoup, Tag

from tta.report.table import COLLAPSED
from tta.runs import CORRUPTIONS, FAMILIES


def add_short_form(page: BeautifulSoup, csv: bytes) -> None:
    """`csv` has the table's numbers. Any other table stays as it is."""
    frame = pd.read_csv(io.BytesIO(csv))
    quantity = {name.partition(" (")[0]: name for name in frame if not name.endswith("(note)")}
    whole = page.select_one(".tta-cells")
    if not whole or [name for name in quantity if name in CORRUPTIONS] != list(CORRUPTIONS):
        return
    short = copy.copy(whole)
    for tag in short.select("[id]"):
        del tag["id"]
    headings = short.select("thead .col_heading")[-len(CORRUPTIONS) :]
    _by_family(headings, [family.capitalize() for family in FAMILIES])
    for line, (_, row) in zip(short.select("tbody tr"), frame.iterrows(), strict=True):
        cells = dict(zip(CORRUPTIONS, line.select("td")[-len(CORRUPTIONS) :], strict=True))
        decimals = max(len(cell.text.strip("↑↓†").partition(".")[2]) for cell in cells.values())
        texts = []
        for names in FAMILIES.values():
            mean = row[[quantity[name] for name in names]].astype(float).mean(skipna=False)
            mark = COLLAPSED if any(COLLAPSED in cells[name].text for name in names) else ""
            texts.append("–" if pd.isna(mean) else f"{mean:.{decimals}f}{mark}")
        _by_family(list(cells.values()), texts)
        if "quoted" in [label.text for label in line.select("th")]:
            line["class"] = "tta-quoted"
    short["class"].append("tta-short")
    mark_each(page, short, r" ± \S+", "tta-spread")
    whole.insert_before(short)
    summary = page.new_tag("summary", string="Each of the fifteen corruptions")
    whole.wrap(page.new_tag("details")).insert(0, summary)


def _by_family(cells: list[Tag], texts: list[str]) -> None:
    for cell, text in zip(cells, texts, strict=False):
        cell.string = text
    for cell in cells[len(texts) :]:
        cell.decompose()


def mark_each(page: BeautifulSoup, table: Tag, pattern: str, kind: str) -> None:
    """Put each match in the table's cells into a span of that class, for the style sheet."""
    for cell in table.select("td"):
        for text in cell.find_all(string=re.compile(pattern)):
            parts = re.split(f"({pattern})", text)
            for k in range(1, len(parts), 2):
                parts[k] = page.new_tag("span", string=parts[k], attrs={"class": kind})
            text.replace_with(*parts)
