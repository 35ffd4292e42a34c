"""The verdicts that the executed notebooks hold, gathered and corrected for their number."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from docutils.nodes import make_id
from scipy.stats import false_discovery_control

from tta.errors import InputError
from tta.report.claims import NOT_RESOLVED, NOT_TESTED, REVERSED
from tta.report.evidence import GRADES
from tta.report.intervals import LEVEL
from tta.report.verdict_table import FINDINGS, Finding, findings_html

_NOT_EVIDENCE = "guide_"  # these pages show the rule on toy data


def gather(pages: list[Path]) -> list[Finding]:
    """Every finding, as corrected. A page whose verdict the correction changes is rewritten."""
    notebooks = {
        path: json.loads(path.read_bytes())
        for path in pages
        if not path.name.startswith(_NOT_EVIDENCE)
    }
    tables = [
        (path, output, [Finding(**found | place) for found in output["metadata"][FINDINGS]])
        for path, notebook in notebooks.items()
        for section, output in _verdict_tables(notebook)
        for place in [{"page": path.stem, "page_title": _title(notebook), "section": section}]
    ]
    findings = [found for _, _, table in tables for found in table]
    _require_one_rule(findings)
    final = dict(zip(findings, corrected(findings), strict=True))
    for path, output, table in tables:
        html = findings_html([final[found] for found in table])
        if "".join(output["data"]["text/html"]) != html:
            output["data"]["text/html"] = html
            path.write_text(json.dumps(notebooks[path]), "utf-8")
    return list(final.values())


def corrected(findings: list[Finding]) -> list[Finding]:
    """With the false discovery rate held over the tested primaries, by Benjamini and Hochberg."""
    tested = [found for found in findings if found.primary and found.verdict != NOT_TESTED]
    rates = false_discovery_control([found.p_value for found in tested]) if tested else []
    withdrawn = {}
    for found, rate in zip(tested, rates, strict=True):
        if rate > LEVEL and found.verdict != NOT_RESOLVED:
            why = f"Alone it would be “{found.verdict}”, but not as one of {len(tested)} tests."
            reason = f"{why} {found.reason}".strip()
            withdrawn[found] = replace(found, verdict=NOT_RESOLVED, reason=reason)
    return [withdrawn.get(found, found) for found in findings]


def _require_one_rule(findings: list[Finding]) -> None:
    anchors = Counter(found.anchor for found in findings)
    primaries = Counter(found.claim for found in findings if found.primary)
    for found in findings:
        where = f"{found.page}: the part {found.part!r} of claim {found.claim}"
        if not found.gated:
            raise InputError(f"{where} has passed no gate. Give it a `report.Gate`.")
        if anchors[found.anchor] > 1:
            raise InputError(f"{where} comes twice. Drop one, or name what sets them apart.")
        if found.primary and primaries[found.claim] > 1:
            raise InputError(f"{where} is not that claim's only primary part. Keep one.")
        if found.verdict == REVERSED and not found.limit:
            raise InputError(f"{where} is reversed. Give its main `limit`.")
        rivals = (other for other in findings if other.claim == found.claim and other.passes_gate)
        if found.primary and (nearer := [o for o in rivals if _rank(o) < _rank(found)]):
            raise InputError(f"{where} is primary, and {nearer[0].part!r} has a higher grade.")


def _rank(found: Finding) -> int:
    return GRADES.index(found.evidence) if found.evidence else len(GRADES)


def _verdict_tables(notebook: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with the id of its section, whose opening says how the claims were tested."""
    section = ""
    for cell in notebook["cells"]:
        if cell.get("cell_type") == "markdown":
            for heading in re.findall(r"^## (.+)", "".join(cell["source"]), re.M):
                section = make_id(heading)
        for output in cell.get("outputs", ()):
            if FINDINGS in output.get("metadata", {}):
                yield section, output


def _title(notebook: dict[str, Any]) -> str:
    texts = ("".join(cell["source"]) for cell in notebook["cells"])
    heading = next(text for text in texts if text.startswith("# "))
    return re.split("[:\n]", heading[2:])[0]
