"""A benchmark with a researcher's own method, model, folder or stream."""

import copy
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import tta
from tta import report
from tta.data.clean import load_split
from tta.runs import Lab
from tta.runs.store import read_record

CELL = """
import tta
from tta.losses import entropy

class Mine(tta.Learner):
    class Options(tta.Learner.Options):
        weights: tuple[float, float] = (1.0, 0.0)

    def setup(self):
        super().setup()
        self.steps = 0

    def loss(self, logits):
        self.steps += 1
        self.log |= {"steps": self.steps, "entropy": self.features.sum()}
        first, second = self.options.weights
        return first * entropy(logits) + second * self.features.mean()
"""


def defined_by(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["Mine"]


@pytest.fixture
def fog(lab):
    return lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0])


@pytest.fixture
def module(lab, fog):
    return lab.workspace.load_model(fog.runs("source")[0].model).model


def only(lab, runs):
    (record,) = lab.records({"": runs})[""]
    return record


def test_a_notebooks_class_runs_in_workers_and_an_edit_retires_its_records(lab, fog):
    runs = {
        "tent": fog.runs("tent", lr=0.1),
        "mine": fog.runs(defined_by(CELL), lr=0.1),
        "edited": fog.runs(defined_by(CELL.replace("first *", "-first *")), lr=0.1),
        "other options": fog.runs(defined_by(CELL), lr=0.1, weights=(1.0, 2.0)),
    }
    assert runs["mine"] == fog.runs(defined_by(f"# a comment\n{CELL}"), lr=0.1)
    records = lab.model_copy(update={"jobs": 2}).records(runs)
    tent, mine, edited, other = (row[0].batches for row in records.values())
    assert tent["entropy"] == mine["entropy"] not in (edited["entropy"], other["entropy"])
    assert mine["steps"] == [1, 2, 3] and "logged_entropy" in mine
    assert "weights = [1.0, 2.0]" in report.error_table(records).caption


def test_another_draw_is_other_images_that_cannot_be_paired_with_the_first(lab, fog):
    rows = lab.records({draw: fog.replace(draw=draw).runs("source") for draw in (1, 2)})
    assert [record.run for record in rows[1]] == fog.runs("source")
    assert rows[1][0].batches["entropy"] != rows[2][0].batches["entropy"]
    assert ["draw 2" in report.caption({"": row}) for row in rows.values()] == [False, True]
    with pytest.raises(ValueError, match="not scored on the same images"):
        report.margin(rows, 1, 2)


def test_a_module_scores_as_its_name_does(lab, fog, module):
    named, own = (only(lab, b.runs("tent")) for b in (fog, fog.replace(model=module)))
    assert own.batches["entropy"] == named.batches["entropy"]
    assert f"CifarResNet (weights {named.provenance.weights[:8]}" in report.caption({"": [own]})


def test_a_module_is_keyed_by_its_weights_layers_and_normalisation(fog, module):
    nudged, relu, tanh = (
        copy.deepcopy(module),
        *(nn.Sequential(module, f()) for f in (nn.ReLU, nn.Tanh)),
    )
    nudged.classifier.weight.data[0, 0] += 1e-3
    same = {fog.replace(model=m).runs("bn")[0] for m in (module, copy.deepcopy(module))}
    others = {fog.replace(model=m).runs("bn")[0] for m in (nudged, relu, tanh)}
    assert (
        len(same) == 1
        and len(same | others | {*fog.replace(model=module, mean=0.1).runs("bn")}) == 5
    )


def test_a_model_from_a_file_reaches_the_workers(lab, fog, tmp_path):
    (tmp_path / "nets.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Sequential): pass\n"
        "def build(): return Net(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(768, 10))\n"
    )
    own = fog.replace(model=f"{tmp_path}/nets.py:build", seeds=[0, 1])
    records = lab.model_copy(update={"jobs": 2}).records({"TENT": own.runs("tent")})
    assert [record.run.model.source.architecture for record in records["TENT"]] == ["Net"] * 2


def test_a_timm_name_is_keyed_by_its_tag_with_no_download():
    (run, *_) = Lab().benchmark("imagenet_c").replace(model="vit_tiny_patch16_224").runs("tent")
    assert run.model.name == "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    assert run.model.source.transformer and run.model.source.norm == "layer"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "resnet56_cifar100_chenyaofo"}, "100 outputs, and .* has 10 classes"),
        ({"model": "resnet20_cifar10"}, "Did you mean .*resnet20_cifar10_aea"),
        ({"model": 3}, "Give a name or a torch.nn.Module"),
        ({"mean": 0.5}, "needs a module"),
        ({"size": 32}, "needs a folder"),
        ({"concentration": 0.1}, 'needs order="dirichlet"'),
        ({"mixed": True, "gradual": True}, "Choose one"),
        ({"gradual": True, "severity": 3}, "all five"),
        ({"draw": 2, "origin": "released"}, "only one draw"),
    ],
)
def test_what_would_be_wrong_or_without_effect_is_refused(fog, changes, message):
    with pytest.raises(ValueError, match=message):
        fog.replace(**changes).runs("tent")


@pytest.fixture
def folder(lab, tmp_path):
    digits = load_split("digits", "test", lab.data)
    for k, (image, label) in enumerate(zip(digits.images, digits.labels, strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "photos" / str(label) / f"{k}.png")
    return tmp_path / "photos"


def test_a_folder_scores_as_the_dataset_that_it_holds(lab, fog, folder):
    named = fog.replace(corruptions=["clean"], images=512)
    own = fog.replace(dataset=folder, corruptions=["clean", "fog"])
    records = lab.model_copy(update={"jobs": 2}).records({"Source": own.runs("source")})
    assert records["Source"][0].error == only(lab, named.runs("source")).error
    assert records["Source"][0].error == pytest.approx(
        records["Source"][0].provenance.clean_error, abs=0.01
    )
    assert list(report.error_table(records, benchmark=own).cells) == ["Mean", "Clean", "Fog"]
    path = lab.workspace.store.path(records["Source"][0].run)
    assert "photos" not in path.read_text() and read_record(path).run.shift.facts.classes == 10


def test_a_folder_is_keyed_by_its_content_alone(fog, folder, tmp_path):
    def key(root):
        return fog.replace(dataset=str(root)).runs("bn")[0].key

    before, moved = key(folder), shutil.copytree(folder, tmp_path / "moved")
    first = next((moved / "3").iterdir()).rename(moved / "3" / "renamed.png")
    assert key(moved) == before
    first.rename(moved / "4" / "renamed.png")
    assert key(moved) != before


def test_a_corruption_may_come_again(lab, fog):
    record = only(lab, fog.replace(continual=True, corruptions=["fog", "snow", "fog"]).runs("bn"))
    cells = report.error_table({"BN": [record]}).cells.loc["BN"]
    assert len(cells) == 4 and cells["Fog"] == cells["fog (2)"] != cells["Snow"]
    assert report.amount([record]).mean == pytest.approx(record.accuracy)


def test_a_gradual_stream_goes_up_and_down(lab, fog):
    record = only(lab, fog.replace(gradual=True, corruptions=["fog", "snow"]).runs("bn"))
    passes = record.column("correct").reshape(2, 9, 3).sum(2)
    assert np.array_equal(passes, passes[:, ::-1]) and passes[0, 0] > passes[0, 4]
    hardest = record.at_severity(5).by_corruption()[0]
    assert hardest.error == only(lab, fog.runs("bn")).error
    assert "severities 1 2 3 4 5 4 3 2 1" in report.caption({"BN": [record]})


def test_mixing_changes_nothing_for_the_unadapted_model(lab, fog):
    both = fog.replace(corruptions=["fog", "snow"], images=512)
    records = lab.records(
        {"apart": both.runs("source"), "mixed": both.replace(mixed=True).runs("source")}
    )
    assert records["mixed"][0].accuracy == pytest.approx(report.amount(records["apart"]).mean)
    assert list(report.error_table({"Source": records["mixed"]}).cells) == ["Mean", "Mixed"]


@pytest.mark.parametrize("batch_size", [1, 2, 64])
@pytest.mark.parametrize("order", ["shuffled", "by_class"])
def test_a_collapse_does_not_depend_on_the_batch_size(lab, fog, batch_size, order):
    class Stuck(tta.Method):
        def __call__(self, images):
            return torch.eye(10)[[0] * len(images)]

    stream = fog.replace(corruptions=["clean"], batch_size=batch_size, order=order)
    assert (
        only(lab, stream.runs(Stuck)).collapsed and not only(lab, stream.runs("source")).collapsed
    )
