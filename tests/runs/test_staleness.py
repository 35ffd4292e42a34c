"""Records that no longer describe what is here, and tables that would mix them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from building import clone
from commands import TTA, run
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tta import losses, report
from tta.files import COMMITTED
from tta.launch.notebooks import Notebook
from tta.methods import aea, deyo
from tta.runs import Lab, behaviour
from tta.runs.behaviour import check_records
from tta.runs.store import Store


def test_the_methods_still_behave_as_for_every_committed_record():
    """`behaviour.json` speaks for the records that hold no behaviour of their own."""
    known = json.loads(Path(__file__).with_name("behaviour.json").read_bytes())

    def with_a_behaviour(record):
        provenance = record.provenance.model_copy(update={"versions": known["versions"]})
        numbers = known["behaviours"][behaviour.name_of(record.run)]
        return record.model_copy(update={"behaviour": numbers, "provenance": provenance})

    records = (r if r.behaviour else with_a_behaviour(r) for r in Store(COMMITTED).readable())
    check_records({record.run: record for record in records}, Lab().workspace)


@pytest.fixture
def fog(lab):
    return lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0])


@pytest.mark.parametrize(
    ("method", "module", "name", "edited"),
    [
        ("aea", aea, "lcs", lambda *args: -losses.lcs(*args)),
        ("aea", aea, "sfea", lambda *args, **more: 1.1 * losses.sfea(*args, **more)),
        ("deyo", deyo, "shuffle_patches", lambda images, *_: images.flip(-1)),
    ],
)
def test_an_edit_to_the_library_is_noticed(lab, fog, monkeypatch, method, module, name, edited):
    lab.records(runs := {"": fog.runs(method)})
    monkeypatch.setattr(module, name, edited)
    with pytest.raises(ValueError, match=f"{method} no longer behaves.*revision"):
        lab.records(runs)
    assert lab.model_copy(update={"fresh": True}).records(runs)[""][0].behaviour


@pytest.mark.slow
def test_reproduce_says_so_of_the_committed_records(tmp_path):
    path = clone(tmp_path) / "tta" / "methods" / "aea.py"
    path.write_text(path.read_text().replace("+ o.lcs_weight", "- o.lcs_weight"))
    assert TTA[1] == "-m"  # so the copy in the current folder is the one that runs
    result = run(["reproduce", "aea_table_06", "--dry-run"], cwd=tmp_path)
    assert "aea no longer behaves" in result.stderr


@pytest.mark.parametrize(
    "source", ["float(os.environ['weight'.upper()])", "float(open(PATH[1:]).read())"]
)
def test_a_loss_that_reads_from_outside_never_gets_the_old_record(
    lab, fog, monkeypatch, tmp_path, source
):
    cell = (
        f"import os\nPATH = '?' + {str(tmp_path / 'w')!r}\ndef loss(z): return {source} * z.amax(1)"
    )
    exec(cell, notebook := {"__name__": "__main__"})

    def with_weight(weight):
        monkeypatch.setenv("WEIGHT", weight)
        (tmp_path / "w").write_text(weight)
        return lab.records({"": fog.runs(notebook["loss"])})

    assert with_weight("1") == with_weight("1")
    with pytest.raises(ValueError, match="environment variable"):
        with_weight("2")


def test_taking_a_behaviour_leaves_the_global_generator(fog):
    before, (noisy,) = torch.get_rng_state(), fog.runs(lambda z: (z * torch.randn_like(z)).sum())
    assert behaviour.behaviour_of(noisy) == behaviour.behaviour_of(noisy) is not None
    assert torch.get_rng_state().equal(before)


def test_other_weights_get_a_warning(lab, fog, capsys):
    lab.records(runs := {"": fog.runs("bn")})
    assert "Warning" not in capsys.readouterr().err
    path = shutil.copy(original := lab.workspace.checkpoint("resnet8_digits"), lab.results / "old")
    with safe_open(path, "pt") as file:
        save_file({k: x + 1 for k, x in load_file(path).items()}, original, file.metadata())
    lab.records(runs)
    assert "its checkpoint here has" in capsys.readouterr().err


@pytest.mark.parametrize(
    "other", [{"continual": True, "images": 128}, {"continual": True}, {"batch_size": 32}]
)
def test_no_function_averages_two_kinds_of_stream(lab, fog, other):
    rows = lab.records({"a": fog.runs("bn"), "b": fog.replace(seeds=[1], **other).runs("bn")})
    together = {"BN": rows["a"] + rows["b"]}
    for frame in (report.by_batch, report.errors):
        with pytest.raises(ValueError, match="mixes streams"):
            frame(together)
    with pytest.raises(ValueError, match="mixes streams"):
        report.mean_table(report.by_batch(rows).assign(all="all"), "all", "accuracy", "")


def test_an_amount_drops_no_record(lab, fog):
    rows = lab.records({"": fog.runs("bn") + fog.runs("tent")})
    with pytest.raises(ValueError, match="same corruption and seed"):
        report.amount(rows[""])


@pytest.mark.parametrize("line", ["images = 2 * batch_size", "title = f'{batch_size} at a time'"])
def test_a_parameter_that_another_was_computed_from_is_refused(tmp_path, line):
    cells = (
        f'# %% tags=["parameters"]\nbatch_size = 64\n{line}\n\n# %% tags=["runs"]\nruns = {{}}\n'
    )
    (path := tmp_path / "page.py").write_text(cells)
    assert Notebook(path).runs({}) == []
    with pytest.raises(ValueError, match="computes something from batch_size"):
        Notebook(path).runs({"batch_size": 8})
