"""What the page of claims says, from findings that we make up."""

import io
import json
import sys
from dataclasses import asdict, replace

import pandas as pd
import pytest
from commands import PROJECT

from tta.report.verdict_table import FINDINGS, Finding

sys.path.insert(0, str(PROJECT / "book" / "_ext"))
from claims_page import claims_files
from findings import corrected, gather

HELD = Finding(1, "A beats B", True, "held", "", 4.5, 5, 4, 6, p_value=1e-6, gated=True)


def page(folder, name, *findings):
    output = {"data": {"text/html": ""}, "metadata": {FINDINGS: [*map(asdict, findings)]}}
    cells = [
        {"cell_type": "markdown", "source": "# Table 1: a title\n\n## The claims"},
        {"source": "", "outputs": [output]},
    ]
    (path := folder / f"{name}.ipynb").write_text(json.dumps({"cells": cells}))
    return path


def test_the_false_discovery_rate_is_over_the_tested_primaries():
    def verdicts(*p_values):
        primaries = [replace(HELD, claim=k, p_value=p) for k, p in enumerate(p_values)]
        others = [
            replace(HELD, primary=False, p_value=0.049),
            replace(HELD, verdict="not tested", p_value=1),
        ]
        return [found.verdict for found in corrected(primaries + others)]

    assert verdicts(0.01, 0.04) == ["held", "held", "held", "not tested"]
    assert verdicts(0.001, 0.04, 0.9)[:2] == [
        "held",
        "not resolved by these runs",
    ]  # 0.04 > 2/3·0.05


def test_a_withdrawn_verdict_is_withdrawn_on_its_own_page_too(tmp_path):
    unresolved = replace(HELD, claim=2, verdict="not resolved by these runs", p_value=1)
    path = page(tmp_path, "one", replace(HELD, p_value=0.04))
    first, _ = gather([path, page(tmp_path, "two", unresolved)])
    assert "not as one of 2 tests" in first.reason and "not as one of 2 tests" in path.read_text()
    assert gather([path])[0].verdict == "held" and "of 2 tests" not in path.read_text()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (replace(HELD, primary=False), "comes twice"),
        (replace(HELD, part="A beats C"), "only primary"),
        (replace(HELD, claim=2, gated=False), "no gate"),
    ],
)
def test_a_part_outside_the_rule_fails_the_build(tmp_path, other, message):
    with pytest.raises(ValueError, match=message):
        gather([page(tmp_path, "one", HELD), page(tmp_path, "two", other)])


def test_the_page_its_summary_and_its_csv(tmp_path):
    against = replace(
        HELD, part="A beats <C>", primary=False, verdict="reversed", ours=-2, low=-3, high=-1
    )
    against = replace(against, limit="It has one seed.")
    untested = replace(against, claim=22, primary=True, verdict="not tested", reason="Too short.")
    findings = gather([page(tmp_path, "table", against, HELD, untested)])
    files = claims_files(PROJECT / "book" / "claims.yml", findings)
    text, summary = files["claims.md"].decode(), files["claims_summary.txt"].decode()
    assert text.count('href="#claim-') == 29 and '<a class="tta-held" href="#claim-1">' in text
    assert (
        "| held | 1 | 0 |" in text
        and "| reversed | 0 | 0 |" in text
        and "| not tested | 20 | 8 |" in text
    )
    assert 'href="table.html#the-claims"' in text and "A beats &lt;C&gt;" in text
    assert text.count("**reversed**") == 1 and "Of the other 2, these go against" in text
    assert summary.startswith("AEA's 21 claims have 1 “held” and 20 “not tested”.")

    parts = pd.read_csv(io.BytesIO(files["claims.csv"]))
    assert parts[parts.primary].claim.tolist() == list(range(1, 30))
    columns = ["part", "published", "ours", "low", "high", "unit", "verdict", "page"]
    assert parts.loc[1, columns].tolist() == [
        *("A beats <C>", 4.5, -2, -3, -1, "points", "reversed"),
        "generated/table.html#claim-1-a-beats-c",
    ]
