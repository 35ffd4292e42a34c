import errno
import os
import shlex

import pytest

from tta.launch.estimates import Estimator, duration
from tta.launch.local import spread
from tta.losses import entropy
from tta.runs import Lab
from tta.runs.loop import execute


def stamps(lab):
    return {path: path.stat().st_mtime_ns for path in lab.results.glob("records/*.json")}


def test_only_what_is_missing_is_computed_unless_fresh(lab):
    runs = lab.benchmark("cifar10_c").runs("bn")
    lab.records({"bn": runs[:2]})
    before = stamps(lab)
    lab.records({"bn": runs})
    assert len(stamps(lab)) == 4 and before.items() <= stamps(lab).items()
    lab.model_copy(update={"fresh": True}).records({"bn": runs})
    assert not before.items() & stamps(lab).items()


def test_an_interrupted_fresh_continues(lab, monkeypatch):
    runs, done = {"bn": lab.benchmark("cifar10_c").runs("bn")}, []
    lab.records(runs)

    def interrupted_once(run, *rest):
        done.append(run)
        if len(done) == 3:
            raise KeyboardInterrupt
        return execute(run, *rest)

    monkeypatch.setattr("tta.launch.tasks.execute", interrupted_once)
    fresh = lab.model_copy(update={"fresh": True})
    with pytest.raises(KeyboardInterrupt):
        fresh.records(runs)
    fresh.records(runs), fresh.records(runs)
    assert [runs["bn"].index(run) for run in done] == [0, 1, 2, 2, 3, 0, 1, 2, 3]


def test_a_page_gives_its_runs_in_the_lab_that_asks():
    lab = Lab(compute=False, seeds=[7])
    runs = lab.runs_of("aea_table_05")["CIFAR-10-C", "TENT"]
    assert runs == lab.benchmark("cifar10_c").runs("tent") and {run.seed for run in runs} == {7}


@pytest.mark.parametrize(
    ("scale", "images", "corruptions"),
    [("smoke", 64, 1), ("reduced", 320, 1), ("paper", 10_000, 15)],
)
def test_a_page_cuts_its_benchmark_down_but_not_at_paper_scale(scale, images, corruptions):
    part = Lab(scale=scale).benchmark("cifar10_c", images=320, corruptions=["fog"])
    assert (part.images, len(part.corruptions)) == (images, corruptions)


def test_a_reader_is_told_the_command(tmp_path):
    lab = Lab(notebook="aea_table_01", results=tmp_path / "my results", compute=False, seeds="1,2")
    with pytest.raises(ValueError, match="30 of 30 records are missing") as error:
        lab.records({"bn": lab.benchmark("cifar10_c").runs("bn")})
    command = shlex.split(str(error.value).split("`")[1])
    assert command[2:] == ["aea_table_01", "--results", str(lab.results), "-p", "seeds", "[1, 2]"]


def test_papermills_strings_mean_what_they_say():
    lab = Lab(fresh="false", seeds="[1,2]", corruptions="fog", images="64")
    assert (lab.fresh, lab.seeds, lab.corruptions, lab.images) == (False, (1, 2), ("fog",), 64)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"batchsize": 32}, "Did you mean 'batch_size'"),
        ({"scale": "small"}, "smoke, reduced, paper"),
        ({"fresh": "maybe"}, "fresh is 'maybe'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"severity": 6}, "severity is 6"),
        ({"corruptions": "foggy"}, "Did you mean 'fog'"),
        ({"images": 20_000}, "20,000 images, and there are 10,000"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        Lab(**parameters).benchmark("cifar10_c").runs("tent")


def test_a_failing_run_does_not_stop_the_rest(lab):
    benchmark = lab.benchmark("cifar10_c")
    runs = {"bad": benchmark.runs(lambda z: 1 / 0)[:1], "good": benchmark.runs("bn")}
    with pytest.raises(ValueError, match=r"(?s)1 of 5 runs failed.*ZeroDivision.*gaussian_noise"):
        lab.records(runs)
    assert len(stamps(lab)) == 4


def test_nor_does_a_worker_that_dies(lab):
    benchmark = lab.benchmark("cifar10_c")
    runs = {"bad": benchmark.runs(lambda z: os._exit(1))[:1], "good": benchmark.runs(entropy)}
    with pytest.raises(ValueError, match=r"(?s)1 of 5 runs failed.*worker died"):
        lab.model_copy(update={"jobs": 2}).records(runs)
    assert len(stamps(lab)) == 4


def test_a_full_disk_stops_the_runs_and_keeps_the_old_records(lab, monkeypatch):
    runs = {"bn": lab.benchmark("cifar10_c").runs("bn")}
    lab.records(runs)
    before = stamps(lab)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        lab.model_copy(update={"fresh": True}).records(runs)
    assert stamps(lab) == before and not list(lab.results.rglob("*.partial"))


def test_the_estimate_scales_records_of_the_same_method(lab):
    benchmark = lab.benchmark("cifar10_c")
    records = lab.records({"tent": benchmark.runs("tent"), "bn": benchmark.runs("bn")})
    longer = benchmark.replace(images=384).runs("tent")
    total = sum(map(Estimator(lab.workspace), longer))
    assert total == pytest.approx(2 * sum(record.seconds for record in records["tent"]))
    assert [duration(s) for s in (30, 600, 7200)] == ["30 s", "10 min", "2.0 h"]


def test_workers_take_the_gpus_in_turn(two_gpus):
    assert [w.device for w in spread(Lab().workspace, 3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [w.device for w in spread(Lab(device="cuda:1").workspace, 2)] == ["cuda:1"] * 2
