"""Executes the notebooks in the contents before Sphinx reads the book. They only read records."""

import re
import sys
from pathlib import Path

from sphinx.application import Sphinx

sys.path.insert(0, str(Path(__file__).parents[2]))  # this checkout's `tta`, installed or not


def run(app: Sphinx) -> None:
    from tta.errors import InputError
    from tta.runs.notebooks import find_notebooks

    book = Path(app.srcdir)
    listed = re.findall(r"^[ -]*file: generated/(\S+)", (book / "_toc.yml").read_text(), re.M)
    try:
        for notebook in find_notebooks(listed, book.parent):
            notebook.execute({}, book / "generated" / f"{notebook.name}.ipynb", public=True)
    except InputError as error:
        sys.exit(f"error: {error}")  # Sphinx would bury the message in a traceback


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", run)
    return {"parallel_read_safe": True}
