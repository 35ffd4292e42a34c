"""The book, built in a copy of the checkout with no data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest
from commands import PROJECT, run

from tta.runs.notebooks import find_notebooks
from tta.runs.store import Store

BIN = Path(sys.executable).parent
TABLE_1 = "aea_table_01_cifar10"


def clone(folder):
    skip = shutil.ignore_patterns("generated", ".work", "smoke", "paper", "__pycache__")
    for name in ("book", "notebooks", "results", "tta"):
        shutil.copytree(PROJECT / name, folder / name, ignore=skip)
    shutil.copy(PROJECT / "_config.yml", folder)
    return folder


def build(folder):
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "empty")}
    command = [BIN / "jupyter-book", "build", "book", "-W"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_missing_record_fails_the_build_with_the_command(tmp_path):
    (first, *_) = find_notebooks([TABLE_1])[0].runs({})
    Store(clone(tmp_path) / "results").path(first).unlink()
    result = build(tmp_path)
    assert result.returncode != 0
    assert f"{TABLE_1}: 1 of 353" in result.stderr
    assert "`tta reproduce aea_table_01`" in result.stderr


def test_a_failing_cell_fails_the_build_and_names_the_page(tmp_path):
    (clone(tmp_path) / "notebooks" / "a_page.py").write_text("# %%\n1 / 0\n")
    (tmp_path / "book" / "_toc.yml").write_text(
        "format: jb-book\nroot: intro\nchapters:\n  - file: generated/a_page\n"
    )
    result = build(tmp_path)
    assert result.returncode != 0
    assert "a_page: ZeroDivisionError" in result.stderr and "tta reproduce a_page" in result.stderr


def test_a_prefix_must_fit_one_notebook(tmp_path):
    (tmp_path / "notebooks").mkdir()
    for name in ("table_1", "table_10", "figure"):
        (tmp_path / "notebooks" / f"{name}.py").touch()
    assert [n.name for n in find_notebooks(["f", "table_1"], tmp_path)] == ["figure", "table_1"]
    with pytest.raises(ValueError, match=r"fits several notebooks.*table_1, table_10"):
        find_notebooks(["table"], tmp_path)


@pytest.mark.slow
def test_every_notebook_at_smoke_scale(tmp_path):
    result = run(["reproduce", "--scale", "smoke", "--results", tmp_path, "--data", tmp_path])
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("notebooks/*.ipynb"))) == len(find_notebooks())
    assert "not a reproduction" in result.stdout


@pytest.mark.slow
def test_the_pipe_from_jupytext_to_papermill(lab, tmp_path):
    parameters = {"scale": "smoke", "compute": "true", "results": lab.results, "data": lab.data}
    flags = [
        word for item in (parameters | {"corruptions": "fog"}).items() for word in ("-p", *item)
    ]
    notebook = jupytext.writes(
        jupytext.read(PROJECT / "notebooks" / "aea_table_05_loss_terms.py"), "ipynb"
    )
    command = [BIN / "papermill", "-", tmp_path / "out.ipynb", *flags]
    subprocess.run(command, input=notebook, text=True, cwd=tmp_path, check=True)
    assert len(list(lab.results.glob("records/*.json"))) == 10


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = clone(tmp_path_factory.mktemp("clone"))
    result = build(folder)
    assert result.returncode == 0, result.stderr
    return folder / "_build" / "html"


@pytest.mark.slow
def test_the_site_holds_no_local_path(site):
    pages = [path for path in site.rglob("*") if path.suffix in (".html", ".ipynb")]
    assert len(pages) > 10
    for local in (site.parent.parent, PROJECT, sys.prefix):
        assert not [page for page in pages if str(local) in page.read_text()]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_tables_and_the_maths(site, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    page = (site / "generated" / f"{TABLE_1}.html").as_uri()
    command = ["chromium", *flags, "--virtual-time-budget=10000", "--dump-dom", page]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert dom.count('class="tta-table') == 4
    assert "<mjx-container" in dom and "<mjx-merror" not in dom
