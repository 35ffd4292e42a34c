"""Editing a loss must not reuse its records; running its cell again must."""

import importlib
import subprocess
import sys

import cloudpickle
import pytest
import torch

from tta.runs.fingerprint import fingerprint

CELL = """
import functools
import torch
from tta.losses import energy, entropy

WEIGHT, PRIOR = 0.1, torch.ones(10)
SETTINGS = {"power": 2, "names": {"a", "b", "c"}}

class Shape:
    gain = 3.0
    def __call__(self, x):
        return self.gain * x

def helper(z):
    return energy(z).mean() * helper.scale
helper.scale = 7

def make(offset):
    def loss(z, temperature=1.0, *, shape=Shape()):
        terms = [entropy(z / temperature + PRIOR) ** SETTINGS["power"] for _ in range(1)]
        return shape(terms[0]) + WEIGHT * helper(z) + offset
    return loss

loss = functools.partial(make(offset=5), temperature=1.5)
"""


def defined_by(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["loss"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ WEIGHT", "- WEIGHT"),
        ("0.1,", "0.2,"),
        ("ones(10)", "zeros(10)"),
        ('"power": 2', '"power": 3'),
        ("gain = 3.0", "gain = 4.0"),
        ("self.gain * x", "self.gain + x"),
        ("energy(z).mean()", "energy(z).sum()"),
        ("energy(z).mean()", "entropy(z).mean()"),
        ("scale = 7", "scale = 8"),
        ("range(1)", "range(2)"),
        ("offset=5", "offset=6"),
        ("temperature=1.5", "temperature=2.5"),
    ],
)
def test_an_edit_changes_it(old, new):
    assert old in CELL
    assert fingerprint(defined_by(CELL.replace(old, new))) != fingerprint(defined_by(CELL))


def test_comments_other_variables_and_another_process_do_not():
    tidied = "\n\n# a comment\nUNRELATED = 1\n" + CELL
    script = f"{tidied}\nfrom tta.runs.fingerprint import fingerprint\nprint(fingerprint(loss))"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed.strip() == fingerprint(defined_by(CELL))


def test_a_notebooks_loss_runs_in_workers_and_an_edit_runs_anew(lab):
    cell = "from tta.losses import entropy\nSCALE = 1\ndef loss(z): return SCALE * entropy(z)"
    benchmark = lab.benchmark("cifar10_c")
    runs = {
        "tent": benchmark.runs("tent", lr=0.1),
        "mine": benchmark.runs(defined_by(cell), lr=0.1),
        "edited": benchmark.runs(defined_by(cell.replace("= 1", "= -1")), lr=0.1),
    }
    records = lab.model_copy(update={"jobs": 2}).records(runs)
    energies = {label: [r.batches["energy"] for r in group] for label, group in records.items()}
    assert energies["tent"] == energies["mine"] != energies["edited"]


def test_the_way_to_a_worker_does_not_change_it(tmp_path):
    cell = f"""{CELL}
class Mine(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.norm, self.type = inner, torch.nn.Softplus(), torch.float32
    def forward(self, z):
        return self.norm(self.inner(z.to(self.type)))
inner = loss
loss = Mine()
"""
    loss = defined_by(cell)
    before = fingerprint(loss)
    loss(torch.ones(2, 10))
    script = "import pickle, sys; from tta.runs.fingerprint import fingerprint as f; "
    command = [sys.executable, "-c", f"{script}print(f(pickle.load(sys.stdin.buffer)))"]
    printed = subprocess.run(command, input=cloudpickle.dumps(loss), capture_output=True).stdout
    assert printed.decode().strip() == before == fingerprint(loss)


@pytest.mark.parametrize(
    "cell",
    [
        "import ours.terms\ndef loss(z): return ours.terms.term(z)",
        "def loss(z):\n    from ours.terms import term\n    return term(z)",
    ],
)
def test_an_edit_in_the_researchers_own_package_changes_it(tmp_path, monkeypatch, cell):
    (tmp_path / "ours").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for body in ("z", "2 * z"):
        (tmp_path / "ours" / "terms.py").write_text(f"def term(z): return {body}")
        importlib.invalidate_caches()
        hashes.add(fingerprint(defined_by(cell)))
        del sys.modules["ours"], sys.modules["ours.terms"]
    assert len(hashes) == 2


def test_a_run_whose_loss_has_since_changed_is_not_recorded(lab):
    runs = {}
    for weight in (1, 2):
        runs[weight] = lab.benchmark("cifar10_c").runs(lambda z: weight * z.sum())[:1]  # noqa: B023
    with pytest.raises(ValueError, match=r"(?s)1 of 2 runs failed.*functools\.partial"):
        lab.records(runs)
    assert [record.run for record in lab.workspace.store.readable()] == runs[2]
