"""A record, a saved run or a tuned rate is used only for what it was made for."""

import numpy as np
import pytest

import tta
from tta.data.streams import Stream
from tta.launch.tasks import Task, perform


@pytest.fixture
def fog(lab):
    return lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0], images=128)


def test_a_folders_record_in_another_precision_is_neither_served_nor_lost(lab, fog):
    first = lab.records(runs := {"": fog.runs("bn")})
    with pytest.raises(ValueError, match="holds records in float32"):
        lab.model_copy(update={"precision": "bfloat16"}).records(runs)
    assert lab.records(runs) == first
    redone = lab.model_copy(update={"precision": "bfloat16", "fresh": True}).records(runs)
    assert redone[""][0].provenance.precision == "bfloat16"


def test_a_rate_is_tuned_only_for_its_own_method_model_and_stream(lab, fog):
    best = lab.tune(fog, "tent")
    assert fog.replace(corruptions=["snow"], seeds=[1]).runs("tent", **best)[0].method.tuned
    borrowed = [
        fog.runs("aea", **best),
        fog.runs("tent", optimizer="adam", **best),
        fog.replace(model="resnet8_gn_digits").runs("tent", **best),
        fog.replace(order="by_class").runs("tent", **best),
        fog.replace(batch_size=8).runs("tent", **best),
    ]
    assert not any(run.method.tuned for (run,) in borrowed)


@pytest.mark.parametrize(
    "damage", [lambda _: b"hello, garbage", lambda x: x.replace(b"samples", b"simples")]
)
def test_a_damaged_progress_file_starts_the_run_again(lab, fog, capsys, damage):
    (run,) = fog.runs("tent")
    assert perform(Task(run, deadline=0), lab.workspace).state == "paused"
    path = lab.workspace.progress(run.key)
    path.write_bytes(damage(path.read_bytes()))
    assert perform(Task(run), lab.workspace).state == "done"
    assert "starts again" in capsys.readouterr().err


class Hiding(tta.Method):
    def setup(self):
        seen = []
        self.count = lambda: seen.append(1) or len(seen)

    def __call__(self, images):
        return self.forward(images) * self.count()


def test_a_run_does_not_pause_if_it_could_not_resume_exactly(lab, fog, capsys):
    assert perform(Task(fog.runs(Hiding)[0], deadline=0), lab.workspace).state == "done"
    assert "does not resume exactly" in capsys.readouterr().err


def test_class_shares_by_hand():
    labels = np.arange(300) % 3
    stream = Stream(125, 25, class_shares=((0, 80), (2, 20)))
    drawn = np.concatenate(stream.indices(labels, seed=0))
    assert np.bincount(labels[drawn]).tolist() == [100, 0, 25] and len(set(drawn)) == 125
    with pytest.raises(ValueError, match="there are 125"):
        Stream(126, 25, class_shares=stream.class_shares).indices(labels, seed=0)


def test_a_run_among_two_classes_scores_the_choice_between_them(lab, fog):
    two = fog.replace(corruptions=["clean"], class_shares={3: 1, 8: 1}, images=40)
    (record,) = lab.records({"": two.replace(among_present=True).runs("source")})[""]
    assert record.accuracy > 80 and record.column("entropy").max() < np.log(2)
