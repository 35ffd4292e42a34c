"""What a page shows of a table or figure, and the files that it carries."""

import pandas as pd
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter
from simulated import row

from tta import report
from tta.report.exhibits import exhibits


def notebook(*shown):
    formatted = (DisplayFormatter().format(one) for one in shown)
    outputs = [{"data": data, "metadata": metadata} for data, metadata in formatted]
    return {"cells": [{"source": "Only text."}, {"outputs": outputs}]}


def test_tables_and_figures_are_numbered_apart_and_carry_their_own_files():
    first, second = (report.Table(pd.DataFrame({"λ₁": [value]}), "A & B") for value in "12")
    figure = report.figure(report.panels(), "Nothing.")
    found = list(exhibits(notebook(first, figure, report.Prose("Text."), second), "page"))
    assert [list(exhibit.files) for exhibit in found] == [
        ["page_table_1.csv", "page_table_1.tex"],
        ["page_1.png", "page_1.pdf"],
        ["page_table_2.csv", "page_table_2.tex"],
    ]
    assert found[1].files["page_1.png"] == figure.png
    assert found[2].files["page_table_2.csv"].decode() == "row,λ₁\n0,2\n"
    assert rb"\caption{A \& B}" in found[2].files["page_table_2.tex"]


def test_a_page_folds_the_setting_and_nothing_that_explains_the_cells():
    rows = {"TENT": row({"fog": [60]})}
    table = report.error_table(rows, pd.DataFrame({"mean": 1, "fog": 1}, ["TENT"]), "cifar10_c")
    page = BeautifulSoup(table._repr_html_(), "html.parser")
    title, shown, folded = (paragraph.text for paragraph in page.select("p"))
    assert title.startswith("Error on CIFAR-10 under regenerated fog")
    assert "lower is better" in shown and "Quoted rows" in shown
    assert folded == page.details.p.text == report.caption(rows, "cifar10_c")
    assert table.caption == f"{shown} {folded}"


def test_a_title_and_a_folded_caption_stay_text():
    table = report.Table(pd.DataFrame({"a": [1]}), "<i> <u>", title="<s>", folded="<u>")
    page = BeautifulSoup(table._repr_html_(), "html.parser")
    assert [paragraph.text for paragraph in page.select("p")] == ["<s>", "<i>", "<u>"]
