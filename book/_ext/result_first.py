"""A notebook must define its runs before it shows them. A reader wants the result first."""

import re
from typing import Any

from nbformat.v4 import new_markdown_cell

Cell = dict[str, Any]

_RESULT = re.compile(r"## The (result|picture|answers)$", re.M)


def result_first(cells: list[Cell]) -> list[Cell]:
    """The title alone; then the result's section; then the rest, in order.

    A page with no such section only has its title split off.
    """
    title, *rest = [part for cell in cells for part in _split_at_headings(cell)]
    sections: list[list[Cell]] = [[]]
    for cell in rest:
        if _prose(cell).startswith("## "):
            sections.append([])
        sections[-1].append(cell)
    opening, *headed = sections
    result = next((section for section in headed if _RESULT.match(_prose(section[0]))), None)
    if not result:
        return [title, *rest]
    others = [cell for section in headed if section is not result for cell in section]
    return [title, *result, new_markdown_cell("## The question"), *opening, *others]


def _split_at_headings(cell: Cell) -> list[Cell]:
    """So that the title is a cell of its own, and each section starts one."""
    if not (text := _prose(cell)):
        return [cell]
    parts = re.split(r"^(?=## )", text, flags=re.M)
    if text.startswith("# "):
        title, _, below = parts[0].partition("\n")
        parts[:1] = [title, below]
    return [new_markdown_cell(part.strip()) for part in parts if part.strip()]


def _prose(cell: Cell) -> str:
    return _source(cell) if cell["cell_type"] == "markdown" else ""


def _source(cell: Cell) -> str:
    return "".join(cell["source"])
