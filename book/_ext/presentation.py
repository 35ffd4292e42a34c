"""What the site adds to an executed notebook: its answer first, its terms, and files to take.

The changes are made as Sphinx reads a page, so the notebook that a reader downloads has none.
"""

import json
from collections import Counter
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from downloads import how_to_run
from nbformat.v4 import new_markdown_cell
from result_first import result_first
from sphinx.application import Sphinx
from terms import TERMS, terms_html, with_terms

from tta.report.claims import VERDICTS
from tta.report.exhibits import Exhibit, exhibits
from tta.report.verdict_table import Finding

FILES = "files"  # the folder of tables and figures, beside the pages
_FORMATS = {".csv": "CSV", ".tex": "LaTeX", ".pdf": "PDF", ".png": "PNG"}


def write_files(pages: list[Path], site: Path) -> None:
    (site / FILES).mkdir(parents=True, exist_ok=True)
    for page in pages:
        for exhibit in exhibits(json.loads(page.read_bytes()), page.stem):
            for name, content in exhibit.files.items():
                (site / FILES / name).write_bytes(content)


def present(findings: list[Finding], app: Sphinx, document: str, source: list[str]) -> None:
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
    # The parameters matter only to a reader who runs the notebook.
    cells = result_first([cell for cell in notebook["cells"] if not _sets_parameters(cell)])
    own = [found for found in findings if found.page == path.stem]
    if opening := (_answer(own) if own else "") + terms_html(cells):
        cells.insert(1, new_markdown_cell(f"```{{raw}} html\n{opening}\n```"))
    cells.append(new_markdown_cell(how_to_run(path.stem, app.config.repository)))
    source[0] = json.dumps(notebook | {"cells": cells})


def _sets_parameters(cell: dict[str, Any]) -> bool:
    return bool({"parameters", "injected-parameters"} & set(cell["metadata"].get("tags", ())))


def _with_files(exhibit: Exhibit) -> str:
    page = BeautifulSoup("".join(exhibit.output["data"]["text/html"]), "html.parser")
    paths = {Path(name).suffix: f"{FILES}/{name}" for name in exhibit.files}
    if page.img:
        page.img["src"] = paths[".png"]
        page.img.wrap(page.new_tag("a", href=paths[".png"], title="Open at full size"))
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
