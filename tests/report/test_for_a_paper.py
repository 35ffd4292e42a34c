"""Tables and figures as a paper takes them."""

import io
import shutil
import subprocess

import pandas as pd
import pytest
from simulated import record

from tta import report


def row(accuracy, size=100, method="tent"):
    """Seeds 0 and 1 score a point below and above it."""
    return [record([accuracy + 2 * seed - 1] * 4, "fog", seed, size, method) for seed in range(2)]


COLUMNS = {
    "batches of 100": {"TENT": row(50), "=Mine & λ₁": row(60), "Tie": row(50)},
    "batches of 200": {"TENT": row(50, 200), "=Mine & λ₁": row(10, 200)},
}


def test_a_summary_has_a_column_for_each_setting_and_no_mean():
    table = report.summary_table(COLUMNS, against="TENT")
    assert table.cells.to_dict("list") == {
        "batches of 100": ["50.0 ± 1.41", "60.0 ± 1.41↑", "50.0 ± 1.41"],
        "batches of 200": ["25.0 ± 0.71", "5.0 ± 0.71↓", "–"],
    }
    assert table.best == {(1, 0), (0, 1)} == report.summary_table(COLUMNS, "error").best


def test_a_column_still_refuses_to_mix():
    with pytest.raises(ValueError, match="same images"):
        report.summary_table({"all": {"a": row(50), "b": row(50, 200)}})


def test_latex_has_the_best_in_bold_marks_a_caption_and_a_label():
    latex = report.summary_table(COLUMNS, against="TENT").to_latex("tab:main", "Up 5 %.")
    assert r"=Mine \& $\lambda$$_1$ & \textbf{60.0 $\pm$ 1.41$^{\uparrow}$} & 5.0" in latex
    assert r"\caption{Up 5 \%.}" in latex and r"\label{tab:main}" in latex
    with pytest.raises(ValueError, match="label"):
        report.summary_table(COLUMNS).to_latex(label="a}b")


def test_only_our_rows_can_be_the_best():
    quoted = pd.DataFrame({"mean": 1.0, "fog": 1.0}, ["TENT"])
    table = report.error_table(COLUMNS["batches of 100"], quoted, against="TENT")
    assert [table.cells.iat[place] for place in sorted(table.best)] == ["40.0 ± 1.41↑", "40.0↑"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    quoted = pd.DataFrame({"mean": 1.0, "fog": 1.0}, ["TENT"])
    tables = (
        report.summary_table(COLUMNS, against="TENT"),
        report.error_table(COLUMNS["batches of 100"], quoted),
    )
    body = "\n".join(table.to_latex() for table in tables)
    head = r"\documentclass{article}\usepackage{booktabs,multirow}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_csv_has_numbers_as_numbers_and_labels_as_text(tmp_path):
    text = report.summary_table(COLUMNS, against="TENT").to_csv(tmp_path / "table.csv")
    frame = pd.read_csv(io.StringIO(text), index_col="row")
    assert frame.loc["'=Mine & λ₁"].tolist() == [60, 1.41421, "↑", 5, 0.707107, "↓"]
    assert frame.columns[1].endswith(" ± (standard deviation over seeds)")
    assert (
        frame.loc["Tie"].isna().sum() == 4 and (tmp_path / "table.csv").read_text("utf-8") == text
    )


def test_a_figure_keeps_its_text_as_text(tmp_path):
    (axes := report.panels()).set_xlabel("Batches seen")
    figure = report.figure(axes, "Nothing.")
    for kind in ("pdf", "svg", "png"):
        figure.save(tmp_path / f"figure.{kind}")
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert ">Batches seen</text>" in (tmp_path / "figure.svg").read_text()
    with pytest.raises(ValueError, match="pdf, svg, png"):
        figure.save(tmp_path / "figure.docx")
