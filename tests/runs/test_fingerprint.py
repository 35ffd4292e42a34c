"""Editing a loss must not reuse its records; running its cell again must."""

import importlib
import subprocess
import sys

import pytest

from tta.losses import entropy
from tta.snapshot import Snapshot

CELL = """
import functools
import torch
from tta.losses import energy, entropy

WEIGHT, PRIOR = 0.1, torch.ones(10)
SETTINGS = {"power": 2, "names": {"a", "b", "c"}}

class Scale(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x)
    backward = staticmethod(lambda context, gradient: 4 * gradient)
scale = Scale.apply

class Slotted:
    __slots__ = ("value",)
slotted = Slotted()
slotted.value = 11

@functools.lru_cache
def cached():
    return 13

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
        return scale(shape(terms[0])) * slotted.value * cached() + WEIGHT * helper(z) + offset
    return loss

loss = functools.partial(make(offset=5), temperature=1.5)
"""


def fingerprint(value):
    return Snapshot.of(value, "it").fingerprint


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
        ("4 * gradient", "5 * gradient"),
        ("value = 11", "value = 12"),
        ("return 13", "return 14"),
        ("range(1)", "range(2)"),
        ("offset=5", "offset=6"),
        ("temperature=1.5", "temperature=2.5"),
    ],
)
def test_an_edit_changes_it(old, new):
    assert old in CELL and fingerprint(defined_by(CELL)) == fingerprint(defined_by(CELL))
    assert fingerprint(defined_by(CELL.replace(old, new))) != fingerprint(defined_by(CELL))


def test_comments_other_variables_and_another_process_do_not():
    tidied = "\n\n# a comment\nUNRELATED = 1\n" + CELL
    script = f"{tidied}\nimport tta.snapshot as s\nprint(s.Snapshot.of(loss, '').fingerprint)"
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


@pytest.mark.parametrize(
    "cell",
    [
        "import ours.terms\ndef loss(z): return ours.terms.term(z)",
        "def loss(z):\n    from ours.terms import term\n    return term(z)",
    ],
)
@pytest.mark.parametrize("decorator", ["", "import functools\n@functools.cache\n"])
def test_an_edit_in_the_researchers_own_package_changes_it(
    tmp_path, monkeypatch, capsys, cell, decorator
):
    (tmp_path / "ours").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for body in ("z", "2 * z"):
        (tmp_path / "ours" / "terms.py").write_text(f"{decorator}def term(z): return {body}")
        importlib.invalidate_caches()
        hashes.add(fingerprint(defined_by(cell)))
        for name in ("ours", "ours.terms"):
            sys.modules.pop(name, None)
    assert len(hashes) == 2
    assert ("run anew" in capsys.readouterr().err) == cell.startswith("def")


def test_a_run_has_the_values_of_the_moment_when_it_was_made(lab):
    fog = lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0])
    runs = {"tent": fog.runs("tent", lr=0.1)}
    for weight in (1, -1):
        runs[weight] = fog.runs(lambda z: weight * entropy(z), lr=0.1)  # noqa: B023
    energies = {label: r.batches["energy"] for label, (r,) in lab.records(runs).items()}
    assert energies["tent"] == energies[1] != energies[-1]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_run_has_the_module_as_the_notebook_has_it(lab, tmp_path, monkeypatch, jobs):
    (tmp_path / "settings_of_mine.py").write_text("WEIGHT = -1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "settings_of_mine", raising=False)
    cell = "import tta, settings_of_mine as s\ns.WEIGHT = 1\n"
    cell += "def loss(z): return getattr(s, 'WEI' + 'GHT') * tta.losses.entropy(z)"
    fog = lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0])
    runs = {"tent": fog.runs("tent", lr=0.1), "mine": fog.runs(defined_by(cell), lr=0.1)}
    tent, mine = lab.model_copy(update={"jobs": jobs}).records(runs).values()
    assert tent[0].batches["energy"] == mine[0].batches["energy"]


@pytest.mark.parametrize(
    "cell",
    [
        "W = 1\ndef loss(z): return globals()['W'] * z",
        "W = 1\ndef loss(z): return eval('W') * z",
        "import threading\nlock = threading.Lock()\ndef loss(z):\n with lock: return z",
    ],
)
def test_when_in_doubt_it_runs_again_and_says_so(cell, capsys):
    assert fingerprint(defined_by(cell)) != fingerprint(defined_by(cell))
    assert "will run anew each time" in capsys.readouterr().err
    assert Snapshot.of(defined_by(cell), "").load()(3) == 3


def test_loading_a_copy_leaves_the_users_class_tied_to_the_notebook():
    exec("W = 1\nclass Mine:\n def weight(self): return W", cells := {"__name__": "__main__"})
    copy = Snapshot.of(cells["Mine"], "").load()
    cells["W"] = 2
    assert (copy().weight(), cells["Mine"]().weight()) == (1, 2)


MODEL = """
import os, torch
def helper(x):
    return 1 * x
class Net(torch.nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.fc, self.power = torch.nn.Linear(3, 10), 1
        self.register_buffer("shift", torch.tensor(shift), persistent=False)
    def forward(self, x):
        x = helper(x.mean((2, 3)) + self.shift) ** self.power
        return self.fc(x) * float(os.environ.get("GAIN_OF_MINE", 1))
torch.manual_seed(0)
loss = Net(0.0)
"""


def test_an_edited_model_runs_anew_and_the_same_cell_does_not(lab, monkeypatch):
    def key(cell):
        return lab.benchmark("cifar10_c").replace(model=defined_by(cell)).runs("source")[0].key

    edits = [("Net(0.0)", "Net(1e-7)"), ("10), 1", "10), 3"), ("1 * x", "x.clamp(max=99)")]
    keys = {key(MODEL), key(MODEL), *(key(MODEL.replace(*edit)) for edit in edits)}
    monkeypatch.setenv("GAIN_OF_MINE", "2")
    assert len(keys | {key(MODEL)}) == 5


def test_a_file_or_variable_that_the_code_names_is_in_the_hash(tmp_path, monkeypatch):
    cell = f"import os\ndef loss(z): return open({str(tmp_path / 'w')!r}), os.environ['W_OF_MINE']"
    hashes = []
    for content, value in ("11", "11", "21", "12"):
        (tmp_path / "w").write_text(content)
        monkeypatch.setenv("W_OF_MINE", value)
        hashes.append(fingerprint(defined_by(cell)))
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


HOOKED = """
import pydantic, torch, tta
from typing import Annotated
class Options(tta.Learner.Options):
    weight: Annotated[float, pydantic.AfterValidator(lambda x: 2 * x)] = 1.0
    def _schedule(self):
        return 3
layer = torch.nn.ReLU()
layer.register_forward_hook(lambda module, x, y: 4 * y)
loss = Options, layer
"""


def test_hooks_and_the_code_of_options_count_and_their_addresses_do_not():
    cells = [HOOKED, HOOKED, *(HOOKED.replace(digit, "9") for digit in "234")]
    kept = [defined_by(cell) for cell in cells]
    assert len(set(map(fingerprint, kept))) == 4


def test_a_run_in_doubt_stays_in_this_process(lab):
    cell = "import threading\nlock = threading.Lock()\ndef loss(z):\n with lock: return z.sum()"
    runs = {"": lab.benchmark("cifar10_c").replace(seeds=[0]).runs(defined_by(cell))}
    assert len(lab.model_copy(update={"jobs": 2}).records(runs)[""]) == 2
