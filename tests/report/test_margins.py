"""Margins and their intervals, against values worked by hand."""

import math

import numpy as np
import pytest
from scipy import stats
from simulated import probed, record, row

from tta import report


def margin(ours, theirs):
    return report.margin({"a": row(ours), "b": row(theirs)}, "a", "b")


def lead(*by_seed, corruptions=("fog",), **changes):
    """A margin with these differences in its batches of 100, for each seed."""
    rows = {
        label: [
            record([50 + scale * d for d in differences], corruption, seed, **changes)
            for corruption in corruptions
            for seed, differences in enumerate(by_seed)
        ]
        for label, scale in (("a", 1), ("b", 0))
    }
    return report.margin(rows, "a", "b")


FOUR = [1, 3, 1, 3]  # a mean of 2, and a squared standard error of 1/3
SHARE = 400 / 10_000


def test_seeds_are_paired_and_averaged_over_corruptions():
    found = margin({"fog": [60, 72, 84], "snow": [26] * 3}, {"fog": [60, 70, 80], "snow": [20] * 3})
    assert found.repeats.tolist() == pytest.approx([3, 4, 5])
    assert (found.mean, found.half_width) == pytest.approx((4, 4.3027 / math.sqrt(3)), abs=1e-4)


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


def test_thirds_split_the_batches_in_order():
    rows = {"a": [record([52, 54, 50, 50, 49, 47], "fog", 0)], "b": [record([50] * 6, "fog", 0)]}
    means = {name: lead.mean for name, lead in report.thirds(rows, "a", "b").items()}
    assert means == pytest.approx({"first": 3, "middle": 0, "last": -2})


def test_a_measure_of_one_batch_has_no_interval_from_one_seed():
    rows = {"a": [record([52, 50, 49], "fog", 0)], "b": [record([50] * 3, "fog", 0)]}
    first = report.thirds(rows, "a", "b")["first"]
    assert (first.text(), first.why_no_interval) == ("+2.00", "it needs more than one seed")


def test_joined_margins_average_each_shift_over_its_models():
    zero = {"fog": [0], "snow": [0]}
    first, second = (margin({"fog": [a], "snow": [b]}, zero) for a, b in ((1, 2), (5, 8)))
    assert first.joined(second).repeats.to_dict() == pytest.approx({"fog": 3, "snow": 5})


def test_one_seed_is_paired_batch_by_batch():
    found = lead(FOUR)
    assert (found.mean, found.batch_error) == pytest.approx((2, math.sqrt(1 / 3)))
    assert found.half_width == pytest.approx(3.1824 * math.sqrt((SHARE + 1.3**2) / 3), abs=1e-3)


def test_corruptions_are_fixed_and_share_their_pictures():
    assert lead(FOUR, corruptions=("fog", "snow")).half_width == lead(FOUR).half_width
    rows = {
        "a": [record([51, 53, 51, 53], "fog"), record([91, 93, 91, 93], "snow")],
        "b": [record([50] * 4, "fog"), record([50] * 4, "snow")],
    }
    assert report.margin(rows, "a", "b").half_width == pytest.approx(lead(FOUR).half_width)


def test_seeds_that_agree_narrow_only_the_orders_part():
    expected = 3.1824 * math.sqrt((SHARE + 1.3**2 / 3) / 3)
    assert lead(FOUR, FOUR, FOUR).half_width == pytest.approx(expected, abs=1e-3)


def test_seeds_that_disagree_widen_it():
    found = lead(*([d + shift for d in FOUR] for shift in (-10, 0, 10)))
    images, order = SHARE / 3, 100 / 3
    degrees = (images + order) ** 2 / (images**2 / 3 + order**2 / 2)
    expected = stats.t.ppf(0.975, degrees) * math.sqrt(images + order)
    assert found.half_width == pytest.approx(expected)


@pytest.mark.parametrize("stream", [{"order": "by_class"}, {"continual": True}])
def test_a_stream_with_a_memory_needs_seeds(stream):
    assert lead(FOUR, **stream).why_no_interval == "it needs more than one seed"
    expected = 3.1824 * math.sqrt((SHARE + 2.6**2 / 2) / 3)
    assert lead(FOUR, FOUR, **stream).half_width == pytest.approx(expected, abs=1e-3)


def test_a_measure_of_ones_own_is_paired_as_accuracy_is():
    records = [record(np.random.default_rng(0).integers(100, size=9).tolist())]
    own = report.amount(records, lambda r: 100 - r.error)
    assert own.half_width == pytest.approx(report.amount(records).half_width)


def test_a_measure_that_ignores_the_images_rests_on_the_seeds():
    records = [record(FOUR, seed=seed) for seed in range(3)]
    found = report.amount(records, lambda r: r.run.seed)
    assert found.half_width == pytest.approx(4.3027 / math.sqrt(3), abs=1e-4)


def test_a_probes_interval_includes_its_images_however_well_seeds_agree():
    values = [0.0, 2.0] * 8
    found = report.amount([probed(values, seed) for seed in range(3)], lambda r: r.probe("energy"))
    assert found.half_width == pytest.approx(2.1314 * stats.sem(values), abs=1e-4)


def test_a_probe_needs_seeds_only_after_a_step():
    before, after = (
        report.amount([probed([0.0, 2.0] * 8, after=steps)], lambda r: r.probe("energy"))
        for steps in (0, 1)
    )
    assert (before.sign, after.why_no_interval) == (1, "it needs more than one seed")


def test_a_summary_probe_is_left_out_by_its_stored_parts():
    parts = {"energy": [[0.9, 1.1] * 8]}
    summary = probed([1.0], after=0).model_copy(update={"probed_without": parts})
    found = report.amount([summary], lambda r: r.probe("energy"))
    assert found.half_width == pytest.approx(2.1314 * math.sqrt(15) * 0.1, abs=1e-4)


def test_only_takes_some_seeds_and_corruptions():
    found = lead([9, 9, 9, 8], FOUR, corruptions=("fog", "snow")).only(["snow"], [1])
    assert (str(found), len(found.records)) == (str(lead(FOUR)), 2)
    with pytest.raises(ValueError, match="frost"):
        found.only(["frost"])


@pytest.mark.parametrize(
    ("accuracies", "text"),
    [
        ([53, 54, 55], "+4.00 ± 2.48 nats"),
        ([51.4848, 52.4848, 53.4848], "+2.485 ± 2.484 nats"),
        ([49.0002, 50.0002, 51.0002], "+0.0002 ± 2.4841 nats"),
        ([49], "−1.00 nats"),
    ],
)
def test_digits_show_the_side_of_zero(accuracies, text):
    assert f"{margin({'fog': accuracies}, {'fog': [50] * 3}):nats}" == text
