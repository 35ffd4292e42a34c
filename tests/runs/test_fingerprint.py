"""Editing a loss must not reuse its records; running its cell again must."""

import subprocess
import sys
import threading

import pytest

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
    return energy(z).mean()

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


def test_a_run_keeps_the_values_that_it_was_named_for(lab):
    runs = []
    for weight in (1, 2):
        runs += lab.benchmark("cifar10_c").runs(lambda z: weight * z)[:1]  # noqa: B023
    assert [run.method.function(1) for run in runs] == [1, 2] and runs[0] != runs[1]


def test_a_loss_that_cannot_reach_a_worker_is_refused(lab):
    lock = threading.Lock()
    with pytest.raises(ValueError, match="'<lambda>' cannot be copied"):
        lab.benchmark("cifar10_c").runs(lambda z: lock and z.sum())
