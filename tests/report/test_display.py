"""Figures, captions and prose, from records with known counts."""

import math

import pandas as pd
import pytest
from simulated import row

from tta import report
from tta.runs import Lab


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
    shown, _ = report.figure(axes, 'a "b"')._repr_mimebundle_()
    assert (
        'alt="a &quot;b&quot; A band is ± 1 standard deviation over seeds."' in shown["text/html"]
    )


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


def test_a_quoted_mean_is_over_the_corruptions_shown():
    quoted = pd.DataFrame({"mean": 30, "fog": 10, "snow": 20, "frost": 60}, ["TENT"])
    table = report.error_table({"TENT": row({"fog": [60], "snow": [20]})}, quoted)
    assert table.cells["Mean"].tolist() == ["60.0", "15.0"] and "corruptions shown" in table.caption


@pytest.mark.parametrize(("images", "said"), [(100, True), (10_000, False)])
def test_a_seed_also_chooses_the_images_of_a_partial_stream(images, said):
    assert ("which images come" in report.caption({"TENT": row({"fog": [1]}, images)})) == said


def test_a_checked_passage_fails_when_the_books_records_contradict_it():
    assert report.checked(Lab(), "A wins.", True, 2 > 1).text == "A wins."
    with pytest.raises(ValueError, match=r"condition 2\): 'A wins.'"):
        report.checked(Lab(), "A wins.", True, 1 > 2)


@pytest.mark.parametrize("other", [{"scale": "smoke"}, {"seeds": [7]}])
def test_a_checked_passage_is_left_out_in_another_setting(other):
    assert report.checked(Lab(**other), "A wins.", False).text == ""


def test_small_multiples_give_each_row_a_panel_with_the_others_behind():
    frame = pd.DataFrame({"row": [*"aabb"], "seed": 0, "x": [1, 2, 1, 2], "y": [1, 2, 3, 5]})
    axes = report.panels(3)
    report.small_multiples(axes, frame, "x", "y")
    drawn = report.figure(axes, "").drawn
    assert [panel.get_title() for panel in axes] == ["a", "b", ""] and not axes[2].axison
    assert [list(line.get_ydata()) for line in axes[0].lines] == [[1, 2], [3, 5], [1, 2]]
    assert not drawn.legends
    with pytest.raises(ValueError, match="2 rows and 1 panels"):
        report.small_multiples(report.panels(), frame, "x", "y")


def test_a_legend_of_long_labels_stays_within_the_figure():
    axes = report.panels()
    for k in range(5):
        axes.plot([0, k], label=f"A network with a long name, number {k}")
    drawn = report.figure(axes, "").drawn
    (legend,) = drawn.legends
    assert len(legend.texts) == 5
    assert drawn.bbox.width / 2 < legend.get_window_extent().width <= drawn.bbox.width


@pytest.mark.parametrize(("value", "text"), [(1.24, "+1.2"), (-0.26, "−0.3"), (-0.04, "+0.0")])
def test_a_value_that_rounds_to_zero_has_no_minus(value, text):
    assert report.signed(value) == text
