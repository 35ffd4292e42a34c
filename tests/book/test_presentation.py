"""The order of a page on the site, and its list of short names."""

import importlib

import pytest
from bs4 import BeautifulSoup
from commands import PROJECT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from tta import report
from tta.runs import Lab


@pytest.fixture
def extension(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "book" / "_ext")
    return importlib.import_module


def test_the_result_moves_up_with_its_subsections(extension):
    cells = [
        new_markdown_cell("# Title\n\nWhy."),
        new_code_cell("runs"),
        new_markdown_cell("Last words.\n\n## The result"),
        new_code_cell("table"),
        new_markdown_cell("### More\n\nDetail.\n\n## The claims"),
    ]
    assert [cell["source"] for cell in extension("result_first").result_first(cells)] == [
        *("# Title", "## The result", "table", "### More\n\nDetail."),
        *("## The question", "Why.", "runs", "Last words.", "## The claims"),
    ]


def test_a_chapter_keeps_its_order(extension):
    cells = [new_markdown_cell("# Title\n\nWhy.\n\n## The results of others"), new_code_cell("x")]
    ordered = [cell["source"] for cell in extension("result_first").result_first(cells)]
    assert ordered == ["# Title", "Why.", "## The results of others", "x"]


def test_terms_come_from_prose_and_tables_but_not_from_code_or_other_words(extension):
    table = new_code_cell("TENT", outputs=[new_output("display_data", {"text/plain": "DeYO 1.0"})])
    listed = extension("terms").terms_html([new_markdown_cell("MEMO's rate"), table])
    assert "<dt>DeYO" in listed and "<dt>MEMO" in listed and listed.count("<dt>") == 2
    assert extension("terms").terms_html([new_markdown_cell("Nothing here.")]) == ""


def test_a_guide_page_lists_its_terms_once_under_its_title(extension):
    with_terms = extension("terms").with_terms
    page = with_terms("# Title\n\nOn TENT.\n\n```bash\n# a comment\n```\n")
    assert page.startswith("# Title\n\n```{raw} html\n<details") and page.count("<dt>TENT") == 1
    assert with_terms("# Title\n\nNothing here.\n") == "# Title\n\nNothing here.\n"


def test_every_page_of_a_paper_has_a_result_to_move():
    pages = [*PROJECT.glob("notebooks/aea_*.py"), *PROJECT.glob("notebooks/retta_*.py")]
    headings = ("# ## The result\n", "# ## The picture\n")
    assert pages and not [p.name for p in pages if not any(h in p.read_text() for h in headings)]


def test_a_table_of_fifteen_corruptions_is_shown_by_family(extension):
    lab = Lab(compute=False)
    rows = lab.records({"TENT": lab.benchmark("cifar10_c").runs("tent")})
    quoted = report.published("aea", 1).rename(report.title)
    table = report.error_table(rows, quoted)
    page = BeautifulSoup(table._repr_html_(), "html.parser")
    extension("short_tables").add_short_form(page, table.to_csv().encode())
    short, whole = page.select("table")
    assert [cell.text for cell in short.select(".col_heading")] == [
        *("Mean", "Noise", "Blur", "Weather", "Digital")
    ]
    ours, theirs = ([cell.text for cell in line.select("td")] for line in short.select("tbody tr"))
    noisy = [record.error for record in rows["TENT"] if "noise" in record.run.shift.corruption]
    assert ours[:2] == [table.cells.iat[0, 0], f"{sum(noisy) / 9:.1f}"]
    assert theirs[2] == f"{quoted.loc['TENT'].filter(like='_blur').mean():.1f}"
    assert whole.find_parent("details") and len(whole.select("tbody tr")[0].select("td")) == 16


def test_the_steps_to_rerun_name_the_data_and_what_must_be_trained(extension):
    lab = Lab(compute=False)
    records = lab.records({"": lab.benchmark("vit_cifar10_c", "baseline").runs("source")})[""]
    data, run = extension("page_setting").steps_to_rerun("a_page", records)
    assert "```bash\ntta data cifar10\n```" in data and "tta reproduce a_page --fresh" in run
    assert "its 15 runs" in run and f"it trains `{records[0].run.model.name}`" in run
    whose = extension("page_setting").whose_html
    assert "The paper's data, on other weights" in whose("aea_table", records)
    assert "Stand-ins" in whose("retta_table", records) and "Runs on" in whose("advice", records)
