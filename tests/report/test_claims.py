import math

import pandas as pd
import pytest

from tta import report
from tta.runs import Lab, Record
from tta.runs.record import Provenance

MACHINE = {"device": "a CPU", "precision": "float32", "convolutions": "torch", "threads": 1}
PROVENANCE = Provenance(weights="w", clean_error=1, versions={}, commit=None, **MACHINE)


def row(accuracies, images=100):
    """Records with these accuracies, given as {corruption: one for each seed}."""
    seeds = range(len(next(iter(accuracies.values()))))
    benchmark = Lab(corruptions=list(accuracies), seeds=list(seeds)).benchmark("cifar10_c")
    return [
        Record(
            run=run,
            provenance=PROVENANCE,
            diverged=(correct := accuracies[run.shift.corruption][run.seed]) is None,
            batches={"samples": [images], "correct": [correct], "top_share": [0], "seconds": [1]},
        )
        for run in benchmark.replace(images=images, batch_size=images).runs("tent")
    ]


def margin(ours, theirs):
    return report.margin({"a": row(ours), "b": row(theirs)}, "a", "b")


def test_seeds_are_paired_and_averaged_over_corruptions():
    found = margin({"fog": [60, 72, 84], "snow": [26] * 3}, {"fog": [60, 70, 80], "snow": [20] * 3})
    assert found.repeats.tolist() == pytest.approx([3, 4, 5])
    assert (found.mean, found.half_width) == pytest.approx((4, 4.3027 / math.sqrt(3)), abs=1e-4)


def test_with_one_shared_seed_the_corruptions_are_the_repeats():
    found = margin({"fog": [61, 0], "snow": [23, 0]}, {"fog": [60], "snow": [20]})
    assert (found.mean, found.half_width) == pytest.approx((2, 12.7062), abs=1e-4)


@pytest.mark.parametrize(
    ("accuracies", "published", "verdict"),
    [
        ([53, 54, 55], None, "held"),
        ([53, 54, 55], 4.0, "held"),
        ([53, 54, 55], 4.1, "held with a smaller margin"),
        ([51, 52, 53], 1.0, "not resolved by these runs"),
        ([50, 50, 50], None, "not resolved by these runs"),
        ([90], 1.0, "not resolved by these runs"),
        ([90, 90, None], 1.0, "not resolved by these runs"),
        ([45, 46, 47], 4.0, "reversed"),
    ],
)
def test_the_rule(accuracies, published, verdict):
    claim = report.Claim(1, "A beats B", margin({"fog": accuracies}, {"fog": [50] * 3}), published)
    assert claim.verdict == verdict


def test_a_verdict_names_its_scale_and_stand_in():
    claim = report.Claim(1, "<A> wins", margin({"fog": [53, 54, 55]}, {"fog": [50] * 3}), 4.5)
    table = report.verdicts("reduced", claim, claim)
    expected = [
        "<A> wins",
        "+4.50",
        "+4.00 ± 2.48 (3 seeds)",
        "held with a smaller margin (reduced, a)",
    ]
    assert table.cells.iloc[1].tolist() == expected
    assert (
        "(a) CIFAR-10 under regenerated fog, 100 images each, with our ResNet-26" in table.caption
    )
    assert "&lt;A&gt;" in table._repr_html_()


def test_rows_on_other_images_have_no_margin():
    for other in (row({"fog": [50]}, images=200), row({"snow": [50]})):
        with pytest.raises(ValueError, match="same images"):
            report.margin({"a": row({"fog": [60]}), "b": other}, "a", "b")


def test_spread_compares_standard_deviations():
    rows = {
        "a": row({"fog": [47, 50, 53], "snow": [5] * 3}),
        "b": row({"fog": [1, 2, 3], "snow": [5] * 3}),
    }
    assert report.spread(rows, "a", "b").repeats.to_dict() == pytest.approx({"fog": 2, "snow": 0})


def test_a_mean_table_spreads_over_seeds_and_not_corruptions():
    frame = report.errors({"A": row({"fog": [60, 62], "snow": [20, 22]})}).assign(part="all")
    table = report.mean_table(frame, "part", "error", "", quoted=pd.DataFrame({"all": {"A": 7}}))
    assert table.cells["all"].tolist() == ["59.0 ± 1.4", "7.0"]


def test_a_band_is_one_deviation_over_seeds_in_the_methods_colour():
    frame = pd.DataFrame({"row": "AEA", "seed": [0, 0, 1, 1], "batches": [1, 2] * 2})
    report.lines(
        axes := report.panels(), frame.assign(accuracy=[1, 5, 3, 5]), "batches", "accuracy"
    )
    assert axes.lines[0].get_ydata().tolist() == [2, 5]
    assert axes.lines[0].get_color() == report.colour("AEA, hinge") != report.colour("TENT")
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(2 - 2**0.5)
    assert axes.get_ylabel() == "Accuracy (%)"
    assert 'alt="a &quot;b&quot;"' in report.figure(axes, 'a "b"')._repr_mimebundle_()["text/html"]


def test_a_row_without_an_x_is_a_level():
    frame = pd.DataFrame({"row": "TENT", "seed": 0, "x": math.nan, "accuracy": [1, 5]})
    report.lines(axes := report.panels(), frame, "x", "accuracy")
    assert list(axes.lines[0].get_ydata()) == [3, 3]


def test_a_part_that_the_paper_also_uses_is_no_departure():
    rows = {"TENT": row({"gaussian_noise": [1, 2, 3]})}
    assert "corruptions 1 (paper: 15)" in report.caption(rows, "cifar10_c")
    assert "corruptions 1" not in report.caption(rows, "cifar10_c", "curve")


@pytest.mark.parametrize("benchmark", ["cifar10_c", "continual_cifar100_c"])
def test_our_checkpoint_is_a_departure_whether_the_papers_is_a_recipe_or_a_file(benchmark):
    assert "taken at the last epoch" in report.caption({"TENT": row({"fog": [1]})}, benchmark)


def test_a_stream_is_too_short_until_some_learner_clearly_differs_from_the_still_row():
    accuracies = {"BN": [50, 50, 50], "up": [49, 51, 53], "down": [45, 47, 49], "far": [40, 41, 42]}
    rows = {label: row({"fog": values}) for label, values in accuracies.items()}
    assert report.beats(1, rows, "up", "down").verdict == "held"
    assert report.beats(1, rows, "up", "down", still="BN").verdict == "not resolved by these runs"
    clear = report.beats(1, rows, "up", "far", 11, still="BN", on="ViT")
    assert (clear.text, clear.verdict) == ("ViT: up beats far", "held with a smaller margin")


def test_joined_margins_average_each_shift_over_its_models():
    zero = {"fog": [0], "snow": [0]}
    first, second = (margin({"fog": [a], "snow": [b]}, zero) for a, b in ((1, 2), (5, 8)))
    assert first.joined(second).repeats.to_dict() == pytest.approx({"fog": 3, "snow": 5})


def test_a_quoted_mean_is_over_the_corruptions_shown():
    quoted = pd.DataFrame({"mean": 30, "fog": 10, "snow": 20, "frost": 60}, ["TENT"])
    table = report.error_table({"TENT": row({"fog": [60], "snow": [20]})}, quoted)
    assert table.cells["Mean"].tolist() == ["60.0", "15.0"] and "corruptions shown" in table.caption
