"""Choosing a learning rate, and saying which rows had that done."""

import math

import pytest
from simulated import record

from tta import report
from tta.runs import HELD_OUT, Lab
from tta.runs.tuning import tuning

CIFAR = Lab().benchmark("cifar10_c")


def tuned(peaks, refine=False):
    """With records that peak at a known rate for each label. None diverges above 0.01."""

    def correct(peak, lr):
        if peak is None:
            return [lr] if lr <= 0.01 else None
        return [50 - abs(math.log(lr / peak))]

    def find(grid):
        return {(label, lr): [record(correct(peaks[label], lr))] for label, lr in grid}

    return tuning(CIFAR, {label: ("tent", {}) for label in peaks}, None, find, refine)


@pytest.mark.parametrize(
    ("peak", "best", "lowest", "highest"),
    [
        (1e-3, 1e-3, 1e-4, 0.01),
        (0.1, 0.1, 1e-4, 0.3),
        (1e-9, 1e-6, 1e-6, 0.01),
        (None, 0.01, 1e-4, 0.03),
    ],
)
def test_the_grid_widens_until_the_best_is_inside_it(peak, best, lowest, highest):
    found = tuned({"a": peak})
    rates = [lr for _, lr in found.records]
    assert (found.best, min(rates), max(rates)) == ({"a": {"lr": best}}, lowest, highest)


@pytest.mark.parametrize(("correct", "lowest"), [([50], 1e-4), (None, 1e-6)])
def test_a_tie_at_the_lowest_rate_ends_the_search_unless_those_runs_diverged(correct, lowest):
    def find(grid):
        return {key: [record(correct)] for key in grid}

    assert tuning(CIFAR, {"a": ("tent", {})}, None, find).best == {"a": {"lr": lowest}}


def test_each_contender_widens_its_own_grid():
    found = tuned({"a": 1e-3, "b": 0.1})
    assert ("b", 0.3) in found.records and ("a", 0.03) not in found.records


@pytest.mark.parametrize(
    ("peak", "best", "added"),
    [
        (1.1e-3, 1e-3, {5e-4, 2e-3}),
        (4.5e-3, 5e-3, {2e-3, 5e-3}),
        (0.019, 0.02, {0.03, 0.1, 0.02, 0.05}),
    ],
)
def test_refining_leaves_no_step_over_two_beside_the_best(peak, best, added):
    found = tuned({"a": peak}, refine=True)
    rates = sorted(lr for _, lr in found.records)
    assert found.best["a"]["lr"] == best
    assert set(rates) == {1e-4, 3e-4, 1e-3, 3e-3, 0.01} | added
    below, _, above = rates[rates.index(best) - 1 : rates.index(best) + 2]
    assert best / below <= 2 and above / best <= 2


def test_rates_are_tried_on_held_out_corruptions_with_one_seed():
    asked = set()

    def find(grid):
        asked.update((run.shift.corruption, run.seed) for runs in grid.values() for run in runs)
        return {key: [record([50])] for key in grid}

    tuning(CIFAR, {"a": ("tent", {})}, None, find)
    assert asked == {(corruption, 2022) for corruption in HELD_OUT}


def test_the_best_rate_takes_the_place_of_a_contenders_own():
    def find(grid):
        return {(label, lr): [record([50 - abs(math.log(lr / 0.003))])] for label, lr in grid}

    contenders = {"a": ("aea", {"lcs_weight": 0, "lr": 0.001})}
    (runs,) = tuning(CIFAR, contenders, None, find).runs_on(CIFAR).values()
    assert [run.key for run in runs] == [r.key for r in CIFAR.runs("aea", lcs_weight=0, lr=0.003)]


def test_a_run_that_diverged_scores_nothing_in_the_frame_by_rate():
    tried = {("a", 0.1): [record([1], size=4)], ("a", 1.0): [record(None)]}
    frame = report.by_rate(tried)
    assert frame[["row", "Learning rate", "accuracy"]].to_numpy().tolist() == [
        ["a", 0.1, 25.0],
        ["a", 1.0, 0.0],
    ]


def test_a_classifier_has_no_miou():
    with pytest.raises(ValueError, match="not a segmenter's"):
        _ = record([1]).miou


def test_a_method_that_does_not_learn_is_refused(lab):
    with pytest.raises(ValueError, match="bn has no learning rate"):
        lab.tune(lab.benchmark("cifar10_c"), "bn")


def test_a_tuned_row_is_marked_beside_an_untuned_one(lab):
    short = lab.benchmark("cifar10_c").replace(images=128)
    best = lab.tune(short, "tent")
    runs = {"BN": short.runs("bn"), "TENT": short.runs("tent", **best), "AEA": short.runs("aea")}
    assert runs["TENT"] == short.runs("tent", lr=float(best["lr"]))
    rows = lab.records(runs)
    assert list(report.error_table(rows).cells.index) == ["BN", "TENT (tuned)", "AEA"]
    renamed = {"TENT, tuned": rows["TENT"], "AEA": rows["AEA"]}
    assert list(report.error_table(renamed).cells.index) == ["TENT, tuned", "AEA"]
    assert "Only one side" in report.beats(1, rows, "TENT", "AEA").reason
    del rows["AEA"]
    table = report.summary_table({"all": rows})
    assert list(table.cells.index) == ["BN", "TENT"] and "was tuned" in table.caption


def test_a_segmenter_is_tuned_by_miou_and_not_by_accuracy():
    frames = Lab().benchmark("segmentation").replace(images=1)

    def scored(run, lr):
        miou = 50 - abs(math.log(lr / 0.003))
        accurate_when_fast = record([lr], size=1, columns={"miou": [miou]})
        return accurate_when_fast.model_copy(update={"run": run})

    def find(grid):
        return {(label, lr): [scored(runs[0], lr)] for (label, lr), runs in grid.items()}

    assert tuning(frames, {"TENT": ("tent", {})}, None, find).best == {"TENT": {"lr": 0.003}}


@pytest.mark.parametrize("name", ["segmentation", "pacs_from_photo"])
def test_natural_shifts_have_nothing_to_tune_on(name):
    lab = Lab(scale="paper", compute=False)
    with pytest.raises(ValueError, match=r"(Cityscapes|PACS) has natural shifts.*lr=0.001"):
        lab.tune(lab.benchmark(name), "tent")
