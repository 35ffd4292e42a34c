import math

import pytest

from tta import report
from tta.runs import Lab, Record
from tta.runs.record import Provenance

CIFAR = Lab(images=200, batch_size=100, corruptions="fog,snow", seeds="0,1").benchmark("cifar10_c")
PROVENANCE = Provenance(
    weights="aaaa",
    clean_error=9.5,
    device="Abacus",
    precision="float32",
    convolutions="torch",
    threads=1,
    versions={},
    commit=None,
)


def records(errors, method="tent", benchmark=CIFAR, collapsed=0, **options):
    """Made-up records with the given errors: fog with each seed, then snow."""
    return [
        Record(
            run=run,
            provenance=PROVENANCE,
            diverged=math.isnan(error),
            batches={
                "samples": [run.stream.images // 2] * 2,
                "correct": [100 - error] * 2,
                "top_share": [0.2] * 2,
                "collapsed": [collapsed] * 2,
                "seconds": [1, 1],
            },
        )
        for run, error in zip(benchmark.runs(method, **options), errors, strict=True)
    ]


ROWS = {"TENT": records([10, 14, 30, 30])}


def test_means_and_deviations_by_hand():
    # The seeds' means are 20 and 22.
    assert report.error_table(ROWS).cells.loc["TENT"].tolist() == ["21.0 ± 1.41", "12.0", "30.0"]
    assert report.spread_table(ROWS).cells.loc["TENT"].tolist() == ["1.41", "2.83", "0.00"]


def test_one_seed_shows_no_spread():
    rows = {"TENT": records([10, 30], benchmark=CIFAR.replace(seeds=[0]))}
    assert report.error_table(rows).cells.loc["TENT", "Mean"] == "20.0"
    assert set(report.spread_table(rows).cells.loc["TENT"]) == {"–"}


def test_published_values_are_marked_and_stay_out_of_our_mean():
    cells = report.error_table(ROWS, report.published("aea", 1).rename({"tent": "TENT"})).cells
    assert cells.loc["TENT", "quoted"].tolist() == ["20.6", "19.4", "21.8"]
    assert cells.loc[("TENT", "ours"), "Mean"] == "21.0 ± 1.41"


@pytest.mark.parametrize(
    ("values", "best"),
    [("error", {(0, 0), (1, 1)}), ("accuracy", {(0, 0), (1, 1)}), ("value", set())],
)
def test_a_table_of_means_marks_the_best_where_it_knows_which_way_is_better(values, best):
    rows = {"TENT": records([10, 20, 50, 50]), "AEA": records([30, 10, 40, 40], "aea")}
    frame = report.errors(rows).assign(value=lambda frame: frame.error)
    assert report.mean_table(frame, "corruption", values, "").best == best


def test_a_caption_explains_only_the_marks_that_its_table_has():
    quoted = report.published("aea", 1).rename(report.title)
    one_seed = {"TENT": records([10, 20], benchmark=CIFAR.replace(seeds=[0]))}
    caption = report.error_table(one_seed, quoted).caption
    assert "±" not in caption and "we lack" not in caption
    caption = report.error_table({"TENT": records([10, 20, 30, 40])}, quoted[["mean"]]).caption
    assert "± is" in caption and "we lack" in caption


def test_collapse_and_divergence_show():
    rows = {"A": records([90] * 4, collapsed=1), "B": records([10, math.nan, 30, 30], "aea")}
    table = report.error_table(rows)
    assert table.cells.loc["A", "Fog"] == "90.0†" and "†" in table.caption
    assert table.cells.loc["B"].tolist() == ["diverged", "diverged", "30.0"]


@pytest.mark.parametrize(
    "phrase",
    [
        "CIFAR-10 under regenerated fog and snow at severity 5",
        "ResNet-26",
        "9.50 % clean error",
        "200 images in batches of 100",
        "0, 1 (n = 2)",
        "float32 on Abacus",
        "corruptions 2 (paper: 15)",
        "epochs 28 (paper: 150)",
    ],
)
def test_the_caption_comes_from_the_records(phrase):
    assert phrase in report.caption(ROWS, "cifar10_c")


def test_the_caption_names_options_that_are_not_the_protocols():
    text = report.caption(ROWS | {"Fast": records([10] * 4, lr=0.05)})
    assert "Fast sets lr = 0.05." in text and "TENT sets" not in text


def test_rows_with_the_same_options_share_a_sentence():
    rows = {label: records([10] * 4, lr=0.05) for label in ("Fast", "Brisk")}
    assert "Fast and Brisk set lr = 0.05." in report.caption(rows)


@pytest.mark.parametrize("as_jpeg", [True, False])
def test_the_caption_says_whether_photographs_were_stored_as_jpeg(as_jpeg):
    photographs = CIFAR.replace(model="resnet50_imagenet", dataset="imagenet_5579")
    stored = records([10] * 4, benchmark=photographs.replace(as_jpeg=as_jpeg))
    text = report.caption({"TENT": stored})
    assert ("are stored as JPEG" in text, "not stored as JPEG" in text) == (as_jpeg, not as_jpeg)


def test_a_record_from_before_an_option_existed_shares_a_row_with_later_ones():
    first, *others = ROWS["TENT"]
    options = {name: x for name, x in first.run.method.options.items() if name != "add"}
    method = first.run.method.model_copy(update={"options": options})
    earlier = first.model_copy(update={"run": first.run.model_copy(update={"method": method})})
    assert earlier.run.method != first.run.method
    assert report.errors({"TENT": [earlier, *others]}).equals(report.errors({"TENT": ROWS["TENT"]}))


def test_different_streams_are_never_averaged_or_compared():
    other = records([10] * 4, benchmark=CIFAR.replace(images=100))
    with pytest.raises(ValueError, match="mixes streams"):
        report.error_table({"TENT": ROWS["TENT"] + other})
    with pytest.raises(ValueError, match="did not see the same images"):
        report.error_table(ROWS | {"short": other})


def test_a_row_with_gaps_is_not_averaged():
    with pytest.raises(ValueError, match="each seed once on each corruption"):
        report.mean_errors({"TENT": ROWS["TENT"][1:]})


def test_records_of_a_retrained_model_are_named():
    *same, odd = ROWS["TENT"]
    odd = odd.model_copy(update={"provenance": PROVENANCE.model_copy(update={"weights": "bbbb"})})
    with pytest.raises(ValueError, match=f"(?s)aaaa and bbbb.*redo.*{odd.run.key}"):
        report.error_table({"TENT": [*same, odd]})


def test_a_label_stays_text():
    table = report.error_table({r"<b>50%_& \input{x}": ROWS["TENT"]})
    assert "&lt;b&gt;50%_&amp;" in table._repr_html_() and "<b>" not in table._repr_html_()
    assert r"\textless{}b\textgreater{}50\%\_\& \textbackslash{}input\{x\}" in table.to_latex()


def test_models_of_one_recipe_share_a_description():
    def trained_on(style, error):
        runs = Lab(images=200).benchmark(f"pacs_from_{style}", "baseline")
        provenance = PROVENANCE.model_copy(update={"clean_error": error})
        made = records([10] * 3, benchmark=runs)
        return [record.model_copy(update={"provenance": provenance}) for record in made]

    rows = {"TENT": trained_on("photo", 5) + trained_on("art_painting", 7)}
    text = report.caption(rows, "pacs_from_photo")
    assert text.count("fine-tuned here") == 1
    assert "(photo: 5.00 % clean error and art painting: 7.00 % clean error)" in text
    assert "backbone ResNet-18 (paper: ResNet-50), input size 96 (paper: 224)" in text
