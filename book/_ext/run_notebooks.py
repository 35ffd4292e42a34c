"""Executes the notebooks in the contents before Sphinx reads the book. They only read records."""

import hashlib
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx

sys.path.insert(0, str(Path(__file__).parents[2]))  # this checkout's `tta`, installed or not

from by_number import index_files
from claims_page import claims_files
from downloads import read_repository, start_wheel, write_downloads
from findings import gather
from forked_kernels import kernel_manager
from garbage import collect_garbage_rarely
from presentation import drop_thebe, present, write_files

from tta.errors import InputError
from tta.files import COMMITTED, PROJECT, atomic_write
from tta.launch.notebooks import Notebook, find_notebooks
from tta.runs import Lab, Record
from tta.runs.behaviour import check_records

_MOST_KERNELS = 4  # each can take half a gigabyte


def run(app: Sphinx) -> None:
    collect_garbage_rarely()
    book = Path(app.srcdir)
    toc, generated = (book / "_toc.yml").read_text(), book / "generated"
    names = re.findall(r"^[ -]*(?:file|root): generated/(?!claims$|by_number$)(\S+)", toc, re.M)
    pages = [generated / f"{name}.ipynb" for name in names]
    try:
        records = _execute(find_notebooks(names), app.config.notebook_parameters, generated)
        findings = gather(pages)
        files = claims_files(book / "claims.yml", findings) | index_files(pages, findings)
    except InputError as error:
        sys.exit(f"error: {error}")  # Sphinx would bury the message in a traceback
    for name, content in files.items():
        path = generated / name
        if not path.exists() or path.read_bytes() != content:  # or Sphinx would read it anew
            path.write_bytes(content)
    Path(app.outdir).mkdir(parents=True, exist_ok=True)
    shutil.copy(generated / "claims.csv", app.outdir)
    write_files(pages, Path(app.outdir, "generated"))
    app.connect("source-read", partial(present, findings, records))


def _execute(
    notebooks: list[Notebook], parameters: dict[str, Any], generated: Path
) -> dict[str, list[Record]]:
    """Those whose source, records or library have changed. It returns every page's records."""
    workspace, runs = Lab(**parameters).workspace, {n: n.runs(parameters) for n in notebooks}
    store, every = workspace.store, dict.fromkeys(run for own in runs.values() for run in own)
    found = {run: record for run in every if (record := store.find(run))}
    check_records(found, workspace)
    library = (path for path in (PROJECT / "tta").rglob("*") if path.suffix in (".py", ".csv"))
    common = _digest([*sorted(library), COMMITTED / "benchmark.json"]) + json.dumps(parameters)
    stamps = {n: common + _digest([n.path, *map(store.located, runs[n])]) for n in notebooks}

    def update(notebook: Notebook) -> None:
        page, stamp = (generated / f"{notebook.name}.{end}" for end in ("ipynb", "stamp"))
        if not (page.exists() and stamp.exists() and stamp.read_text() == stamps[notebook]):
            print(f"executing {notebook.name}", flush=True)
            stamp.unlink(missing_ok=True)
            executed = _without_local_paths(notebook.execute(parameters, manager))
            with atomic_write(page) as file:
                file.write(nbformat.writes(executed).encode())
            stamp.write_text(stamps[notebook])

    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the kernels, which share the cores
    manager = kernel_manager()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_KERNELS)) as kernels:
        # A page with no records computes as it goes. Left to the end, it would keep cores idle.
        list(kernels.map(update, sorted(notebooks, key=lambda notebook: bool(runs[notebook]))))
    return {n.name: [found[run] for run in own if run in found] for n, own in runs.items()}


def _without_local_paths(executed: Any) -> Any:
    """Papermill's notes have some, and so may a warning."""
    executed.metadata.pop("papermill", None)
    for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
        cell.outputs = [shown for shown in cell.outputs if shown.get("name") != "stderr"]
    return executed


def _digest(paths: list[Path | None]) -> str:
    content = hashlib.sha256()
    for path in paths:
        content.update(path.read_bytes() if path and path.exists() else b"missing")
    return content.hexdigest()


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_config_value("notebook_parameters", {}, "env")
    app.add_config_value("repository", "", "env")
    app.connect("config-inited", read_repository)
    app.connect("builder-inited", start_wheel)
    app.connect("builder-inited", run)
    app.connect("build-finished", write_downloads)
    app.connect("html-page-context", drop_thebe)
    return {"parallel_read_safe": True}
