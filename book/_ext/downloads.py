"""How a reader leaves with the code: the package, and notebooks that read well outside the book.

The variable REPOSITORY is the address of the project's git repository. Without it, the site offers
a wheel.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nbformat.v4 import new_code_cell, new_markdown_cell
from pybtex.database import BibliographyData, parse_file
from sphinx.application import Sphinx
from sphinx.config import Config

from tta.files import PROJECT

_COLAB = "https://colab.research.google.com/github"
_BRANCH = "built-notebooks"  # which the Pages workflow fills
_NOT_SHIPPED = shutil.ignore_patterns(".*", "__pycache__", "smoke", "paper", "tuned_*", "*.ipynb")


def wheel_name() -> str:
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    return f"energy_tta-{version}-py3-none-any.whl"


def read_repository(_app: Sphinx, config: Config) -> None:
    address = config.repository = os.environ.get("REPOSITORY", "").rstrip("/")
    if not address:
        return
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        sys.exit(f"error: REPOSITORY is {address!r}. Give https://github.com/OWNER/NAME, or none.")
    config.html_theme_options |= {
        "repository_url": address,
        "use_repository_button": True,
        "use_issues_button": True,
    }


def how_to_run(page: str, repository: str, steps: Sequence[str] = ()) -> str:
    """The end of a page on the site, as MyST. `steps` follow the install."""
    notebook = f'<a href="../_sources/generated/{page}.ipynb" download>this page as a notebook</a>'
    if repository:
        source = f"[its source]({repository}/blob/HEAD/notebooks/{page}.py)"
        project = repository.removeprefix("https://github.com/")
        colab = f"[open it in Colab]({_COLAB}/{project}/blob/{_BRANCH}/{page}.ipynb)"
        lead = f"Download {notebook}, {colab}, or read {source}. This installs"
    else:
        wheel = f'<a href="../{wheel_name()}" download>the package</a>'
        lead = f"Download {notebook}, and {wheel}. This installs"
    install = (
        f"{lead} the `tta` module and command, with our records:\n\n"
        f"```bash\n{_install_line(repository)}\n```"
    )
    items = (f"1. {textwrap.indent(step, '   ').lstrip()}" for step in [install, *steps])
    return "\n\n".join(
        ["````{admonition} Run it yourself", *(items if steps else [install]), "````"]
    )


def _install_line(repository: str) -> str:
    return f"pip install git+{repository}" if repository else f"pip install {wheel_name()}"


def install_cell(repository: str) -> dict[str, Any]:
    """With an address, it installs the package where that is missing, as in Colab."""
    line = _install_line(repository)
    if not repository:
        text = f"This notebook needs `{line}`. The book's site has that file."
        return new_markdown_cell(text, id="install")
    code = f'from importlib.util import find_spec\n\nif not find_spec("tta"):\n    %{line}'
    return new_code_cell(code, id="install")


def write_downloads(app: Sphinx, failure: Exception | None) -> None:
    if failure:
        return
    book, site = Path(app.srcdir), Path(app.outdir)
    sources = parse_file(book / "references.bib")
    for download in site.glob("_sources/generated/*.ipynb"):
        notebook = json.loads((book / "generated" / download.name).read_bytes())
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                cell["source"] = plain_markdown("".join(cell["source"]), sources)
        notebook["cells"].insert(1, install_cell(app.config.repository))
        download.write_text(json.dumps(notebook, indent=1), "utf-8")


def start_wheel(app: Sphinx) -> None:
    """It is built beside the pages, and the build waits for it at its end."""
    if not app.config.repository:
        wheel = ThreadPoolExecutor(1).submit(_build_wheel, Path(app.outdir))
        app.connect("build-finished", lambda app, failure: wheel.result())


def plain_markdown(text: str, sources: BibliographyData) -> str:
    """Without what only the book can resolve: citations, equations' labels and links to pages."""

    def cited(match: re.Match[str]) -> str:
        return f"({'; '.join(_author_and_year(key, sources) for key in match[1].split(','))})"

    text = re.sub(r"{cite}`(.+?)`", cited, text)
    text = re.sub(r"^\$\$ \((.+)\)$", r"\\tag{\1}\n$$", text, flags=re.M)
    text = re.sub(r"{eq}`(.+?)`", r"(\1)", text)
    text = re.sub(r"```{(include|raw)}.*?```", "The book's site has this part.", text, flags=re.S)
    return re.sub(r"\[([^\[\]]+)\]\((?:\.\./guide/)?\w+\)", r"\1", text)


def _author_and_year(key: str, sources: BibliographyData) -> str:
    entry = sources.entries[key]
    first, *others = entry.persons["author"]
    name = " ".join(part.render_as("text") for part in first.rich_last_names)
    return f"{name}{' et al.' if others else ''}, {entry.fields['year']}"


def _build_wheel(site: Path) -> None:
    """From a copy: in the checkout, setuptools would also pack what earlier builds left."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tta", "notebooks", "results"):
            shutil.copytree(PROJECT / name, Path(folder, name), ignore=_NOT_SHIPPED)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(PROJECT / name, folder)
        offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", *offline, "-w", site, folder]
        subprocess.run(command, check=True)
