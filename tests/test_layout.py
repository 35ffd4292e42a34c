"""Imports point one way, the core stands alone, and notebooks use only what is public."""

import ast
import importlib
import subprocess
import sys
import tomllib

import pytest
from commands import PROJECT

# A module may import only from its own line and those above it.
CORE = [
    ["errors", "files", "replay", "substitution"],
    ["losses", "score_matching", "snapshot", "augmentations"],
    ["kernels"],
    ["hardware"],
    ["layers"],
    ["derivatives"],
    ["methods"],
    ["adapter"],
]
LAB = [
    ["workers"],
    ["data"],
    ["models"],
    ["inputs"],
    ["runs"],
    ["launch"],
    ["report"],
    ["advice"],
    ["speed"],
    ["check"],
    ["cli", "__main__"],
    ["__init__", "runs.__init__"],  # these only gather the public names
]
PUBLIC = ["tta", "tta.losses", "tta.score_matching", "tta.runs", "tta.report"]


def level(module):
    fits = [
        (len(name), k)
        for k, line in enumerate(CORE + LAB)
        for name in line
        if f"{module}.".startswith(f"{name}.")
    ]
    return max(fits)[1] if fits else len(CORE + LAB) - 1  # a public name of `tta` itself


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def library_imports():
    for path in sorted((PROJECT / "tta").rglob("*.py")):
        module = ".".join(path.relative_to(PROJECT / "tta").with_suffix("").parts)
        for name in imports(path):
            if name.startswith("tta."):
                yield module, name.removeprefix("tta.")


def test_imports_point_one_way():
    pairs = list(library_imports())
    assert len(pairs) > 300
    assert [(a, b) for a, b in pairs if level(b) > level(a)] == []


def test_nothing_looks_past_the_kernels_entry_point():
    outside = [(a, b) for a, b in library_imports() if not a.startswith("kernels.")]
    assert not [(a, b) for a, b in outside if b.startswith("kernels.") and b.count(".") > 1]


def test_adapting_loads_only_the_core():
    script = """
import sys, torch, tta
model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 3))
tta.adapt(model, "aea")(torch.randn(8, 4))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"pandas", "matplotlib", "requests", "papermill", "jupytext", "scipy", "timm", "loky"}
    assert not heavy & set(loaded)
    assert not [n for n in loaded if n.startswith("tta.") and level(n[4:]) >= len(CORE)]


@pytest.mark.parametrize("path", sorted(PROJECT.glob("notebooks/*.py")), ids=lambda path: path.stem)
def test_a_notebook_imports_public_names_only(path):
    public = {f"{m}.{name}" for m in PUBLIC for name in importlib.import_module(m).__all__}
    assert {name for name in imports(path) if name.split(".")[0] == "tta"} <= {*public, *PUBLIC}


def test_every_folder_goes_into_the_wheel():
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = (path.parent.relative_to(PROJECT) for path in PROJECT.glob("tta/**/__init__.py"))
    beside = {"tta.notebooks", "tta.results", "tta.results.checkpoints"}
    assert set(settings["packages"]) - beside == {".".join(folder.parts) for folder in folders}
