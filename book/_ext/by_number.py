"""The index of both papers' tables and figures, by the papers' own numbers."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from docutils.nodes import make_id
from PIL import Image

from tta.report.exhibits import exhibits
from tta.report.verdict_table import Finding
from tta.report.wording import listed

_PAPERS = {"aea": "AEA", "retta": "ReTTA"}  # by the start of a notebook's name
_NUMBERED = re.compile(r"\w+ (?:Table|Figure) (?P<number>\d+): .+")
_THUMBNAIL = (480, 300)


@dataclass(frozen=True)
class Entry:
    page: str
    heading: str
    is_section: bool  # of another table's page
    figure: bytes | None

    @property
    def paper(self) -> str:
        return _PAPERS[self.page.split("_")[0]]

    @property
    def is_table(self) -> bool:
        return "_table_" in self.page

    @property
    def number(self) -> float:
        """What has no number in our copy of its paper comes last."""
        match = _NUMBERED.fullmatch(self.heading)
        return int(match["number"]) if match else inf


def index_files(pages: list[Path], findings: list[Finding]) -> dict[str, bytes]:
    """The page and its thumbnails, by their names."""
    entries = sorted((e for page in pages for e in _entries(page)), key=lambda e: e.number)
    parts = [
        "# Every table and figure",
        "Each has the number that its paper gives it, where we know one. A verdict here is that "
        "of a claim's primary part; [The claims](claims) has the other parts.",
    ]
    for paper in _PAPERS.values():
        own = [entry for entry in entries if entry.paper == paper]
        rows = [_row(entry, findings) for entry in own if entry.is_table]
        cards = [_card(entry, findings) for entry in own if not entry.is_table]
        parts += [
            f"## {paper}'s tables",
            "\n".join(["| Table | Verdicts |", "|---|---|", *rows]),
            f"## {paper}'s figures",
            "\n\n".join(["::::{grid} 1 2 3 3\n:gutter: 2", *cards, "::::"]),
        ]
    thumbnails = {f"{e.page}.png": _thumbnail(e.figure) for e in entries if e.figure}
    return {"by_number.md": ("\n\n".join(parts) + "\n").encode(), **thumbnails}


def _entries(path: Path) -> Iterator[Entry]:
    paper, _, rest = path.stem.partition("_")
    if paper not in _PAPERS or not rest.startswith(("table_", "figure_")):
        return
    notebook = json.loads(path.read_bytes())
    text = "\n".join(
        "".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "markdown"
    )
    title, *sections = re.findall(r"^#+ (.+)$", text, re.M)
    figure = None if "_table_" in path.stem else _first_png(notebook, path.stem)
    yield Entry(path.stem, title, is_section=False, figure=figure)
    for heading in filter(_NUMBERED.fullmatch, sections):
        yield Entry(path.stem, heading, is_section=True, figure=None)


def _first_png(notebook: dict[str, Any], page: str) -> bytes | None:
    for exhibit in exhibits(notebook, page):
        for name, content in exhibit.files.items():
            if name.endswith(".png"):
                return content
    return None


def _verdicts(entry: Entry, findings: list[Finding]) -> str:
    own = [found for found in findings if found.page == entry.page]
    if primaries := [found for found in own if found.primary]:
        return " ".join(f"Claim {found.claim}: {found.verdict}." for found in primaries)
    if claims := sorted({found.claim for found in own}):
        return f"Bears on {listed(f'claim {claim}' for claim in claims)}."
    return "No verdict."


def _row(entry: Entry, findings: list[Finding]) -> str:
    label = entry.heading.removeprefix(f"{entry.paper} Table ")
    if entry.is_section:
        link = f'<a href="{entry.page}.html#{make_id(entry.heading)}">{label}</a>'
        return f"| {link} | See Table {int(entry.page.split('_')[2])}, whose runs it shares. |"
    return f"| [{label}]({entry.page}) | {_verdicts(entry, findings)} |"


def _card(entry: Entry, findings: list[Finding]) -> str:
    label = entry.heading.removeprefix(f"{entry.paper} ") if entry.number < inf else entry.heading
    lines = [
        f":::{{grid-item-card}} {label}",
        f":link: {entry.page}\n:link-type: doc",
    ]
    if entry.figure:
        lines.append(f":img-top: {entry.page}.png\n:img-alt: A small copy of {entry.heading}")
    return "\n".join([*lines, "", _verdicts(entry, findings), ":::"])


def _thumbnail(png: bytes) -> bytes:
    image = Image.open(io.BytesIO(png))
    image.thumbnail(_THUMBNAIL)
    image.save(file := io.BytesIO(), "png")
    return file.getvalue()
