import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from tta import report
from tta.files import RESULTS
from tta.runs import Lab
from tta.runs.scoring import Scores, Step
from tta.runs.store import Store, read_record

CIFAR = Lab().benchmark("cifar10_c")


def first_record(lab, method, **options):
    run = lab.benchmark("cifar10_c").runs(method, **options)[0]
    return lab.records({"only": [run]})["only"][0]


def test_a_record_of_format_1_opens_whole():
    (path,) = (Path(__file__).parent / "format_1").glob("*.json")
    opened = read_record(path).model_dump(mode="json", exclude_unset=True)
    stored = json.loads(path.read_text())
    for part in (lambda r: r["model"]["source"], lambda r: r["shift"], lambda r: r["stream"]):
        for name in part(opened["run"]).keys() - part(stored["run"]).keys():
            assert part(opened["run"]).pop(name) is None  # a field that it lacks
    assert opened == stored


def test_a_record_of_a_dataset_that_is_no_longer_read_still_makes_a_table():
    (path,) = (Path(__file__).parent / "retired_dataset").glob("*.json")
    batches = json.loads(path.read_text())["batches"]
    error = 100 - 100 * sum(batches["correct"]) / sum(batches["samples"])
    table = report.error_table({"Old": [read_record(path)]})
    assert table.cells.loc["Old", "Mean"] == f"{error:.1f}" and "sample of ImageNet" in table.title


def test_a_record_is_saved_without_its_empty_fields_and_opens_the_same(tmp_path):
    (path,) = (Path(__file__).parent / "format_1").glob("*.json")
    record, store = read_record(path), Store(tmp_path)
    unknown = record.provenance.model_copy(update={"commit": None, "clean_error": None})
    record = record.model_copy(update={"provenance": unknown})
    store.save(record)
    assert "commit" not in json.loads(store.path(record.run).read_text())["provenance"]
    assert store.find(record.run).model_dump() == record.model_dump()


def test_every_committed_record_opens_and_is_small():
    paths = list(RESULTS.glob("records/*.json"))
    for record in map(read_record, paths):
        # A model that sticks to one class gets nothing right if a short stream never reaches it.
        misses_a_class = record.run.stream.order == "blocks" and record.run.images < 1000
        assert record.error < 100 or (record.collapsed and misses_a_class), record.run
        assert record.error > 0 or record.run.among_present, record.run  # two classes can be easy
    assert paths and np.mean([path.stat().st_size for path in paths]) < 7000


def test_every_part_of_a_run_is_in_its_key():
    changes = {
        "images": 640,
        "batch_size": 32,
        "severity": 4,
        "seeds": (0,),
        "corruptions": ("fog",),
        "origin": "released",
        "protocol": "standard",
        "model": "resnet26_cifar10_full",
    }
    runs = [CIFAR.replace(**{name: value}).runs("tent")[0] for name, value in changes.items()]
    runs += [CIFAR.runs("tent")[0], CIFAR.runs("tent", lr=0.01)[0], CIFAR.runs("aea")[0]]
    assert len({run.key for run in runs}) == len(runs)


def test_spelling_out_a_default_keeps_the_key():
    assert CIFAR.runs("aea") == CIFAR.runs("aea", lcs_weight=25, confidence_threshold=0.99)


@pytest.mark.parametrize("options", [{}, {"base": "sar"}, {"base": "eata", "tcc_weight": 2}])
def test_a_runs_own_options_leave_out_the_defaults_of_its_base(options):
    assert CIFAR.runs("retta", **options)[0].own_options == options


def test_a_new_revision_retires_old_records(monkeypatch):
    before = CIFAR.runs("tent")[0]
    monkeypatch.setattr("tta.methods.tent.Tent.revision", 2)
    assert CIFAR.runs("tent")[0] != before


def test_error_is_weighted_by_image(lab):
    right, wrong = (torch.eye(2)[[k]] for k in (0, 1))
    scores = Scores(part=2)
    for logits, count in ((right, 64), (wrong, 16)):
        scores.add(Step(logits.repeat(count, 1), 0.5, {}), np.zeros(count))
    record = first_record(lab, "source").model_copy(update={"batches": scores.columns})
    assert (record.error, record.seconds) == (pytest.approx(20), 1)


def test_a_tiny_ssm_weight_is_not_rounded_to_zero():
    log = {"ssm_weight": 3.2249e-7, "ssm_ratio": 5153.8, "kept": 1 / 3}
    (scores := Scores(part=1)).add(Step(torch.eye(2), 0.5, log), np.zeros(2))
    assert [scores.columns[name] for name in log] == [[3.22e-7], [5150], [0.333]]


def test_a_caption_counts_the_steps_on_which_the_rule_dropped_score_matching(lab):
    def caption(weights, **options):
        run = lab.benchmark("cifar10_c").runs("retta", **options)[0]
        update = {"run": run, "batches": record.batches | {"ssm_weight": weights}}
        return report.caption({"ReTTA": [record.model_copy(update=update)]})

    record = first_record(lab, "source")
    assert "(no score matching) on 1 of the 2 steps of ReTTA." in caption([0.0, None, 1e-7])
    assert "no score matching" not in caption([0.5, None, 1e-7])
    assert "no score matching" not in caption([0.0, 0.0, 0.0], ssm_weight=0)


def test_a_record_holds_what_the_method_logs_and_no_path(lab):
    record = first_record(lab, "retta")
    assert {"energy", "entropy", "top_share", "kept", "ssm_weight"} <= record.batches.keys()
    assert record.run.seed == 0 and record.batches["samples"] == [64, 64, 64]
    assert "/" not in lab.workspace.store.path(record.run).read_text()


def test_a_collapse_is_recorded_and_summed_up(lab, capsys):
    assert not first_record(lab, "tent").collapsed
    record = first_record(lab, lambda z: -z[:, 0], lr=10)
    assert record.collapsed and record.batches["top_share"][-1] == 1
    assert "1 of 1 runs collapsed" in capsys.readouterr().err


def test_a_record_without_the_column_says_nothing_of_collapse(lab):
    record = first_record(lab, "source")
    batches = record.batches | {"top_share": [1, 1, 1], "correct": [0, 0, 0]}
    del batches["collapsed"]
    old = record.model_copy(update={"batches": batches})
    table = report.error_table({"Old": [old], "New": [record]})
    assert old.collapsed is None and "†" not in str(table)
    assert "Collapse was not recorded for some runs of Old." in table.caption


def test_a_last_batch_of_one_is_no_collapse(lab):
    assert not first_record(lab.model_copy(update={"images": 129}), "bn").collapsed


def test_a_diverged_run_is_recorded_as_such(lab, capsys):
    record = first_record(lab, "tent", lr=1e38)
    assert record.diverged and math.isnan(record.error)
    assert 1 <= len(record.batches["samples"]) < 3
    assert "1 of 1 runs diverged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "damaged.*delete it"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"seed":0', '"seed":5'), "another run"),
        (lambda text: text.replace("[64,64,64]", "[64,64]"), "differ in length"),
        (lambda text: text.replace('"format":1', '"format":99'), "format 99. Upgrade"),
    ],
)
def test_a_bad_record_is_named_and_left_as_it_is(lab, damage, message):
    path = lab.workspace.store.path(first_record(lab, "bn").run)
    path.write_text(text := damage(path.read_text()))
    with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
        first_record(lab, "bn")
    assert path.read_text() == text
