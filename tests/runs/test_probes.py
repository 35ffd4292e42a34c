"""Runs beyond one plain stream: probed, continual, offline, and scored on a prefix."""

import numpy as np
import pytest
import torch

import tta
from tta import report
from tta.data.clean import load_split
from tta.data.images import to_input
from tta.losses import energy
from tta.runs import probes


def records_of(lab, runs):
    return lab.records({"": runs})[""]


@pytest.fixture
def noise(lab):
    return lab.benchmark("cifar10_c").replace(corruptions=["gaussian_noise"], seeds=[0])


def without_time(record):
    return record.batches | {"seconds": None}


@pytest.mark.parametrize("method", ["tent", "note"])
def test_a_probe_leaves_the_run_as_it_was(lab, noise, method):
    runs = [b.runs(method, lr=0.1)[0] for b in (noise, noise.probing("alignment", range(9), 64))]
    plain, probed = records_of(lab, runs)
    assert plain.probed is None and probed.probed["batches"] == [0, 1, 2, 3]
    assert without_time(plain) == without_time(probed)


def test_a_probe_follows_a_continual_stream_through_its_corruptions(lab, noise):
    both = noise.replace(corruptions=["gaussian_noise", "contrast"], images=128)
    continual = both.replace(continual=True).probing("accuracy", [0, 2, 3, 99], images=128)
    (whole,) = records_of(lab, continual.runs("source"))
    alone = records_of(lab, both.probing("accuracy", [0], images=128).runs("source"))
    first, second = (record.probe("accuracy") for record in alone)
    assert first != second and whole.run.images == 256
    assert whole.probed == {"batches": [0, 2, 3, 4], "accuracy": [first, first, second, second]}
    parts = whole.by_corruption()
    assert [part.probed["batches"] for part in parts] == [[0, 2], [3, 4]]
    assert parts[1].probed_without["accuracy"] == 2 * alone[1].probed_without["accuracy"]


def test_the_clean_accuracy_of_the_unadapted_model_is_that_of_a_clean_stream(lab, noise):
    (probed,) = records_of(lab, noise.probing("clean_accuracy", [1], images=192).runs("source"))
    clean = noise.replace(corruptions=["clean"], order="stored", images=192)
    (plain,) = records_of(lab, clean.runs("source"))
    assert probed.probe("clean_accuracy") == pytest.approx(plain.accuracy, abs=0.005)
    contrast = noise.replace(corruptions=["contrast"])  # noise hardly moves this toy
    (faint,) = records_of(lab, contrast.probing("accuracy", [1], images=192).runs("source"))
    assert faint.probe("accuracy") < probed.probe("clean_accuracy") - 10


def test_a_probe_sees_the_model_after_that_many_steps(lab, noise):
    (run,) = noise.probing("alignment", after=[2], images=64).runs("tent", lr=0.5)
    (record,) = records_of(lab, [run])
    source, corrupted = lab.workspace.load_model(run.model), run.shift.load(lab.data)
    adapter = tta.adapt(source.model, "tent", "ttab", lr=0.5)
    for pixels, _ in run.stream.batches(corrupted, run.seed):
        adapter(to_input(pixels, source.mean, source.std))
    clean, noisy = (
        energy(adapter.model(to_input(side.images[:64].copy(), source.mean, source.std))).mean()
        for side in (load_split("digits", "test", lab.data), corrupted)
    )
    assert run.stream.images == 128
    assert record.probe("clean_energy", 2) == pytest.approx(clean.item(), abs=2e-3)
    assert record.probe("gap") == pytest.approx((noisy - clean).item(), abs=2e-3)


def test_alignment_by_hand():
    labels = torch.tensor([0, 0, 1, 1])
    clean = torch.tensor([[0.0, 0], [0, 0], [9, 0], [9, 0]])
    corrupted = clean + torch.tensor([[3.0, 4], [3, 4], [0, 1], [0, 1]])
    sides = probes.CleanAndCorrupted(
        lambda c: probes.Outputs(torch.zeros(4, 2) - int(c), [clean, corrupted][c], labels)
    )
    figures = {name: value for name, (value,) in probes.alignment(sides).items()}
    ln2 = 0.6931
    assert figures == pytest.approx(
        {"clean_energy": -ln2, "energy": 1 - ln2, "gap": 1, "entropy": ln2}
        | {"accuracy": 50, "distance": (5 + 1) / 2, "silhouette": 1}
    )


def test_confidence_by_hand():
    logits = torch.tensor([[0.0] * 10, [-50, -50, -50, 2, 2, 2, 2, 30, -50, -50]])
    seen = probes.Outputs(logits, logits, torch.tensor([3, 7]))
    assert probes.confidence(probes.CleanAndCorrupted(lambda _: seen)) == {
        "energy": [-2.3, -30],
        "entropy": [2.3, 0],
        "correct": [0, 1],
        "low_logit": [0, -50],
    }


def test_a_prefix_is_what_a_shorter_run_records(lab, noise):
    whole, short = records_of(lab, noise.runs("aea") + noise.replace(images=128).runs("aea"))
    cut = report.common_part({"whole": [whole], "short": [short]})["whole"][0]
    assert cut.run == short.run and without_time(cut) == without_time(short)
    with pytest.raises(ValueError, match="whole batches of 64"):
        whole.first(100)


def test_a_continual_run_carries_its_state_on(lab):
    continual = lab.benchmark("continual_cifar100_c").replace(seeds=[0])
    (record,) = records_of(lab, continual.runs("tent", lr=0.05))
    with_resets = records_of(lab, continual.replace(continual=False).runs("tent", lr=0.05))
    parts = record.by_corruption()
    assert [part.run.shift.corruption for part in parts] == ["gaussian_noise", "contrast"]
    assert without_time(parts[0]) == without_time(with_resets[0])
    assert parts[1].batches["entropy"] != with_resets[1].batches["entropy"]
    assert record.error == pytest.approx(np.mean([part.error for part in parts]))
    assert "no reset" in report.error_table({"TENT": [record]}).caption
    with pytest.raises(ValueError, match="did not see the same images"):
        report.error_table({"continual": [record], "reset": with_resets})


def test_offline_shot_trains_on_its_share_and_is_scored_on_all(lab, noise):
    (run,) = noise.probing("accuracy", after=[2], images=None).runs("shot_offline", epochs=1)
    (record,) = records_of(lab, [run])
    source, test_set = lab.workspace.load_model(run.model), run.shift.load(lab.data)
    images = to_input(test_set.images.copy(), source.mean, source.std)
    share = images[run.stream.indices(torch.zeros(512).long().numpy(), 0)[0]]
    model = tta.shot_offline(source.model, share, "ttab", epochs=1)
    assert record.batches["samples"] == [128]
    expected = 100 * (model(images).argmax(1).numpy() == test_set.labels).mean()
    assert record.probe("accuracy") == pytest.approx(expected, abs=0.01)


def test_times_from_two_machines_are_not_compared(lab, noise):
    (here,) = records_of(lab, noise.replace(timed_on="cpu").runs("bn"))
    other = here.provenance.model_copy(update={"device": "another CPU"})
    assert here.run not in noise.runs("bn")
    with pytest.raises(ValueError, match=r"timed on .*another CPU"):
        report.by_batch({"a": [here], "b": [here.model_copy(update={"provenance": other})]})


def test_a_summary_is_also_taken_without_each_sixteenth_of_the_images():
    labels = torch.zeros(64, dtype=torch.long)
    logits = torch.tensor([[0.0, 1]] * 4 + [[1.0, 0]] * 60)  # only the first part is wrong
    sides = probes.CleanAndCorrupted(lambda _: probes.Outputs(logits, logits, labels))
    assert probes.without_each_part("accuracy", sides) == {"accuracy": [100] + [93.33] * 15}
    assert probes.without_each_part("confidence", sides) == {}
