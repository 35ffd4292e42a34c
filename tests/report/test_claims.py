"""The rule from a margin to a verdict."""

import json

import pandas as pd
import pytest
from simulated import record, row

from tta import report
from tta.data.corruptions import CORRUPTIONS
from tta.report.verdict_table import FINDINGS


def around(mean, half_width, corruptions=("fog",)):
    """A margin of three seeds with that interval."""
    step = half_width / 2.484138  # t with two degrees of freedom, over √3
    ours = row({name: [50 + mean + k * step for k in (-1, 0, 1)] for name in corruptions})
    return report.margin({"a": ours, "b": row(dict.fromkeys(corruptions, (50,) * 3))}, "a", "b")


@pytest.mark.parametrize(
    ("mean", "half_width", "published", "verdict", "reason"),
    [
        (4, 2, None, "held", ""),
        (4, 2, 5.9, "held", ""),
        (4, 2, 6.1, "held with a smaller margin", ""),
        (4, 2, 1.9, "held", "Our margin is the larger."),
        (1, 2, 2.9, "not resolved by these runs", ""),
        (1, 2, 3.1, "not resolved by these runs", "The interval excludes the paper's margin."),
        (-4, 2, 4, "reversed", "We did not tune the rates."),
        (0, 0.29, None, "no difference", ""),
        (0, 0.31, None, "not resolved by these runs", ""),
        (0.15, 0.1, None, "no difference", ""),
        (-0.15, 0.1, None, "no difference", ""),
        (0, 0.1, 0.2, "no difference", "The interval excludes the paper's margin."),
        (0.15, 0.1, 0.2, "held", ""),
        (0.05, 0.2, 0.2, "not resolved by these runs", ""),
    ],
)
def test_the_rule(mean, half_width, published, verdict, reason):
    claim = report.Claim(1, "A beats B", around(mean, half_width), published)
    assert (claim.verdict, claim.reason) == (verdict, reason)
    assert (claim.p_value < 0.05) == (verdict != "not resolved by these runs")


def test_the_band_is_for_points_alone():
    assert report.Claim(1, "", around(0.15, 0.1), unit="nats").verdict == "held"


@pytest.mark.parametrize(("accuracies", "why"), [([90], "one seed"), ([90, 90, None], "diverged")])
def test_no_interval_no_verdict(accuracies, why):
    claim = report.beats(1, {"a": row({"fog": accuracies}), "b": row({"fog": [50] * 3})}, "a", "b")
    assert claim.verdict == "not resolved by these runs" and why in claim.reason


@pytest.mark.parametrize(
    ("mean", "verdict"), [(-0.5, "held"), (-1, "not resolved by these runs"), (-1.5, "reversed")]
)
def test_no_worse_than(mean, verdict):
    assert report.Claim(1, "", around(mean, 0.4), tolerance=1).verdict == verdict


@pytest.mark.parametrize(
    ("mean", "verdict"),
    [
        (1.1, "held"),
        (0.9, "not resolved by these runs"),
        (-1.1, "not resolved by these runs"),  # p = 0.04, but it is the worst of three
        (-3, "reversed"),
    ],
)
def test_in_every_case(mean, verdict):
    cases = {"easy": around(9, 1), "hard": around(mean, 1), "small": around(0.5, 0.1)}
    claim = report.everywhere(1, "", cases)
    assert claim.verdict == verdict and claim.margin is cases["hard"]
    assert f"True in {2 + (mean > 0)} of 3 cases" in claim.reason and "hard" in claim.reason


def test_the_published_margin_is_over_the_corruptions_that_we_ran():
    quoted = pd.Series({"mean": 0.6, "fog": 1.0, "snow": -5.0, "frost": 6.0})
    some, unkind, every = (
        report.Claim(1, "", around(3, 1, names), quoted)
        for names in (["fog", "frost"], ["fog", "snow"], ["fog", "snow", "frost"])
    )
    assert (some.published, unkind.published, every.published) == (3.5, -2, 0.6)
    assert (some.verdict, unkind.verdict) == ("held", "not tested")


def test_a_published_mean_alone_is_compared_only_with_all_fifteen():
    few, every = (
        report.Claim(1, "", around(3, 1, names), pd.Series({"mean": 9.0}))
        for names in (["fog"], CORRUPTIONS)
    )
    assert (few.published, few.verdict) == (None, "held") and "+9.00" in few.reason
    assert (every.published, every.verdict) == (9, "held with a smaller margin")


def stream(accuracy, images=5000, **details):
    return [record([accuracy] * (images // 100), seed=seed, **details) for seed in range(2)]


@pytest.mark.parametrize(("ours", "tested"), [(70, "held"), (30, "reversed")])
class TestTheGateIsBlindToWhoWon:
    def claim(self, new, baseline=55, images=5000):
        rows = {"new": new, "TENT": stream(baseline, images), "BN": stream(50, images)}
        return report.beats(1, rows, "new", "TENT", still="BN", on="ViT")

    def test_a_fit_setting(self, ours, tested):
        claim = self.claim(stream(ours))
        assert (claim.text, claim.verdict) == ("ViT: new beats TENT", tested)

    def test_a_baseline_that_does_not_work(self, ours, tested):
        claim = self.claim(stream(ours), baseline=49)
        assert claim.verdict == "not tested" and "TENT does not clearly beat BN" in claim.reason

    def test_a_short_stream(self, ours, tested):
        claim = self.claim(stream(ours, 4900), images=4900)
        assert claim.verdict == "not tested" and "4,900 images" in claim.reason

    @pytest.mark.parametrize(("ratio", "active"), [(400, False), (600, True)])
    def test_score_matching_counts_by_its_share_of_the_step(self, ours, tested, ratio, active):
        columns = {"ssm_weight": [1e-4] * 50, "ssm_ratio": [ratio] * 50}
        claim = self.claim(stream(ours, method="retta", columns=columns))
        assert claim.verdict == (tested if active else "not tested")
        assert ("4.0 % of entropy's gradient" in claim.reason) != active

    def test_lcs_with_no_confident_sample(self, ours, tested):
        claim = self.claim(stream(ours, method="aea", columns={"kept": [0] * 49 + [1]}))
        assert claim.verdict == "not tested" and "2.0 % of steps" in claim.reason


def test_a_verdict_names_its_unit_scale_and_stand_in():
    claim = report.Claim(1, "<A> wins", around(4, 2), 6.5, primary=True)
    table = report.verdicts("reduced", claim)
    expected = ["<A> wins", "+6.50", "+4.00 ± 2.00 points"]
    assert table.cells.iloc[0].tolist() == [
        *expected,
        "held with a smaller margin (reduced, a)",
        "–",
        "",
    ]
    assert (
        "(a) CIFAR-10 under regenerated fog, 100 images each, with our ResNet-26" in table.caption
    )
    assert "&lt;A&gt;" in table._repr_html_() and 'id="claim-1-a-wins"' in table._repr_html_()


def test_findings_are_strict_json_even_without_an_interval():
    claim = report.beats(1, {"a": row({"fog": [60]}), "b": row({"fog": [50]})}, "a", "b")
    (found,) = report.verdicts("reduced", claim)._repr_mimebundle_()[1][FINDINGS]
    assert json.loads(json.dumps(found, allow_nan=False))["low"] is None
