"""What the site adds to an executed notebook: its answer first, its terms, and files to take.

The changes are made as Sphinx reads a page, so the notebook that a reader downloads has none.
"""

import io
import json
from collections import Counter
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from downloads import how_to_run
from nbformat.v4 import new_markdown_cell
from page_setting import steps_to_rerun, whose_html
from PIL import Image
from result_first import result_first
from short_tables import add_short_form, mark_each
from sphinx.application import Sphinx
from terms import TERMS, terms_html, with_terms

from tta.report.claims import VERDICTS
from tta.report.exhibits import Exhibit, exhibits
from tta.report.verdict_table import Finding
from tta.runs import Record

FILES = "files"  # the folder of tables and figures, beside the pages
_FORMATS = {".csv": "CSV", ".tex": "LaTeX", ".pdf": "PDF", ".png": "PNG"}
_WIDE = 1100  # pixels, from which a figure's labels would be too small at a phone's width


def write_files(pages: list[Path], site: Path) -> None:
    (site / FILES).mkdir(parents=True, exist_ok=True)
    for page in pages:
        for exhibit in exhibits(json.loads(page.read_bytes()), page.stem):
            for name, content in exhibit.files.items():
                (site / FILES / name).write_bytes(content)


def present(
    findings: list[Finding],
    records: dict[str, list[Record]],
    app: Sphinx,
    document: str,
    source: list[str],
) -> None:
    path = Path(app.env.doc2path(document))
    for file in (*Path(__file__).parent.glob("*.py"), TERMS):
        app.env.note_dependency(str(file))
    if path.suffix == ".md":
        source[0] = with_terms(source[0])
        return
    notebook = json.loads(source[0])
    for exhibit in exhibits(notebook, path.stem):
        if "text/html" in exhibit.output["data"]:
            exhibit.output["data"]["text/html"] = _with_files(exhibit)
    cells = result_first([cell for cell in notebook["cells"] if not _only_for_running(cell)])
    own, its_records = [f for f in findings if f.page == path.stem], records.get(path.stem, [])
    is_front = path.stem == "front_page"
    opening = "" if is_front else whose_html(path.stem, its_records)
    if opening := opening + (_answer(own) if own else "") + terms_html(cells):
        place = len(cells) if is_front else 1
        cells.insert(place, new_markdown_cell(f"```{{raw}} html\n{opening}\n```"))
    steps = [] if is_front else steps_to_rerun(path.stem, its_records)
    cells.append(new_markdown_cell(how_to_run(path.stem, app.config.repository, steps)))
    source[0] = json.dumps(notebook | {"cells": cells})


def _only_for_running(cell: dict[str, Any]) -> bool:
    """The parameters, and the command that the site's own steps replace."""
    tags = set(cell["metadata"].get("tags", ()))
    sets_parameters = bool(tags & {"parameters", "injected-parameters"})
    return sets_parameters or "report.remake(" in "".join(cell["source"])


def _with_files(exhibit: Exhibit) -> str:
    page = BeautifulSoup("".join(exhibit.output["data"]["text/html"]), "html.parser")
    paths = {Path(name).suffix: f"{FILES}/{name}" for name in exhibit.files}
    files = {Path(name).suffix: content for name, content in exhibit.files.items()}
    if page.img:
        page.img["src"] = paths[".png"]
        still = page.img.wrap(page.new_tag("a", href=paths[".png"], title="Open at full size"))
        if driven := exhibit.output["metadata"].get("driven"):  # driven.js takes its place
            still["data-driven"] = json.dumps(driven)
        elif Image.open(io.BytesIO(files[".png"])).width >= _WIDE:
            still["class"] = "tta-wide"
    else:
        add_short_form(page, files[".csv"])
        mark_each(page, page, r"--\S+", "tta-flag")  # or a line could end after its dashes
    links = (f'<a href="{path}" download>{_FORMATS[end]}</a>' for end, path in paths.items())
    line = f'<p class="tta-files">Download: {" ".join(links)}</p>'
    page.div.append(BeautifulSoup(line, "html.parser"))
    return str(page)


def _answer(findings: list[Finding]) -> str:
    """The page's primary parts in full, and a count of the rest. With no primary, all in full."""
    leading = [found for found in findings if found.primary] or findings
    others = [found for found in findings if found not in leading]
    lines = []
    for setting, group in groupby(leading, lambda found: found.setting):
        lines += map(_sentence, group)
        lines[-1] += f" <small>{escape(setting[:1].upper() + setting[1:])}.</small>"
    if others:
        counts = Counter(found.verdict for found in others)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
        lines.append(
            f'<a href="#{others[0].anchor}">Other parts of claims</a> on this page: {tally}.'
        )
    return (
        '<div class="admonition tta-answer tex2jax_ignore mathjax_ignore">'
        '<p class="admonition-title">What we found</p>'
        f"{''.join(f'<p>{line}</p>' for line in lines)}</div>"
    )


def _sentence(found: Finding) -> str:
    theirs = "" if found.published is None else f", and the paper's is {found.published_text}"
    return (
        f'<a href="#{found.anchor}">{escape(found.part)}</a>: <b>{found.verdict}</b>. '
        f"Our margin is {escape(found.margin_text)}{theirs}. {escape(found.reason)}"
    )


def drop_thebe(_app: Sphinx, _page: str, _template: str, context: dict[str, Any], _: Any) -> None:
    """No page runs code in the browser, and Jupyter Book's script for that logs an error."""
    scripts = context.get("script_files", [])
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}"]
