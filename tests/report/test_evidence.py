"""How near a result is to its paper, and what each grade lets it say."""

import pandas as pd
import pytest

from tta import report
from tta.report.evidence import grade
from tta.runs import Lab

LAB = Lab(compute=False)
SOURCE = report.published("aea", 1).loc["source"]


def rows_on(name, budget="baseline", methods=("source", "bn", "tent", "aea")):
    benchmark = LAB.benchmark(name, budget)
    return LAB.records({report.title(method): benchmark.runs(method) for method in methods})


@pytest.fixture(scope="module")
def ours():
    return rows_on("cifar10_c")


def finding(claim, **more):
    return report.verdicts("reduced", claim, **more).findings[0]


@pytest.mark.parametrize(
    ("claim", "benchmark", "expected"),
    [
        (1, "cifar10_c_resnet20", "own network"),
        (14, "imagenet_c_in_ttab", "own network"),  # a sample of the paper's data
        (1, "cifar10_c", "same data"),
        (2, "cifar100_c_resnet56", "same data"),
        (1, "label_shift_gn_cifar10", "analogue"),  # its data, and another kind of network
        (17, "segmentation", "analogue"),
        (22, "mild", "analogue"),
        (22, "cifar10_c_resnet20", "analogue"),  # the other paper's own
        (0, "cifar10_c", None),
    ],
)
def test_the_grade_follows_from_the_runs(claim, benchmark, expected):
    assert grade(claim, rows_on(benchmark, methods=["source"])["Source"]) == expected


def test_sizes_are_compared_only_between_networks_that_start_alike(ours):
    claim = report.beats(1, ours, "AEA", "TENT", 9.0, still="BN")
    near, far = (finding(claim, unadapted=[(ours["Source"], SOURCE - k)]) for k in (0, 6))
    assert (near.evidence, near.verdict) == ("same data", "held with a smaller margin")
    assert far.verdict == finding(claim).verdict == "held"
    assert far.reason.startswith("A direction only: unadapted, our error is 9.")


@pytest.mark.parametrize(
    ("pair", "outcome"), [(("AEA", "TENT"), "agrees"), (("TENT", "AEA"), "disagrees")]
)
def test_an_analogue_gives_no_verdict_either_way(ours, pair, outcome):
    found = finding(report.beats(22, ours, *pair, still="BN"))
    assert (found.verdict, found.p_value) == ("not tested", 1)
    assert found.reason == f"On our analogue the result {outcome}."


def test_a_reversal_says_its_limit_and_its_tuned_result(ours):
    def reason(**more):
        return finding(report.beats(1, ours, "TENT", "AEA", still="BN", **more)).reason

    tuned = report.margin(ours, "TENT", "BN")
    assert reason() == "We did not tune the rates."
    assert (
        reason(limit="One seed.", tuned=tuned)
        == f"One seed. With tuned rates it is {tuned.text()}."
    )


def test_a_csv_keeps_the_digits_that_a_table_rounds(ours):
    lead = report.margin(ours, "AEA", "TENT")
    cells = pd.DataFrame({"Share": {"a": 1 / 3, "b": None}, "Lead": {"a": lead, "b": "too few"}})
    table = report.Table(cells, "")
    assert table.cells.to_numpy().tolist() == [["0.3", lead.text()], ["–", "too few"]]
    assert table.to_csv().splitlines() == [
        "row,Share,Lead,Lead ± (half of the 95 % interval),Lead (note)",
        f"a,0.333333,{lead.mean:.6g},{lead.half_width:.6g},",
        "b,,,,too few",
    ]
