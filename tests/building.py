"""Building the book in a copy of the checkout, with no data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from commands import PROJECT

BIN = Path(sys.executable).parent
TABLE_1 = "aea_table_01_cifar10"


def clone(folder):
    skip = shutil.ignore_patterns("generated", ".work", "smoke", "paper", "tuned_*", "__pycache__")
    for name in ("book", "notebooks", "results", "tta"):
        shutil.copytree(PROJECT / name, folder / name, ignore=skip)
    for name in ("_config.yml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, folder)
    return folder


def build(folder):
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "empty")}
    command = [BIN / "jupyter-book", "build", "book", "-W"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def list_only(folder, page):
    (folder / "book" / "_toc.yml").write_text(f"format: jb-book\nroot: generated/{page}\n")
