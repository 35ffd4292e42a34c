"""The page of all claims, gathered from the verdicts that the executed notebooks hold."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tta.report.claims import FINDINGS, RULE

Finding = dict[str, Any]

_VERDICTS = ("held", "held with a smaller margin", "not resolved by these runs", "reversed")
_NOT_EVIDENCE = "guide_"  # these pages show the rule on toy data


def claims_page(statements: Path, notebooks: list[Path]) -> str:
    """MyST Markdown: a count of the verdicts, then each claim with its evidence."""
    by_paper = yaml.safe_load(statements.read_text("utf-8"))
    findings: dict[int, list[Finding]] = defaultdict(list)
    for path in notebooks:
        for found in () if path.name.startswith(_NOT_EVIDENCE) else _findings(path):
            findings[found["number"]].append(found)
    numbers = [number for claims in by_paper.values() for number in claims]
    untested = [str(number) for number in numbers if number not in findings]
    counts = Counter(found["verdict"] for number in numbers for found in findings[number])
    left_out = f" They do not test claims {', '.join(untested)}." if untested else ""
    parts = [
        "# The claims",
        f"We read {len(numbers)} checkable claims in the two papers, and split each into parts. "
        f"This book's records test {len(numbers) - len(untested)} of them, in {counts.total()} "
        f"parts.{left_out}",
        _table(["Verdict", "Parts"], [[verdict, str(counts[verdict])] for verdict in _VERDICTS]),
        f"{RULE} [The guide](../guide/records) says what an interval does not cover.",
    ]
    for paper, claims in by_paper.items():
        parts.append(f"## {paper}")
        for number, statement in claims.items():
            parts += [f"**{number}.** {statement}", _evidence(findings[number])]
    return "\n\n".join(parts) + "\n"


def _findings(path: Path) -> Iterator[Finding]:
    cells = json.loads(path.read_bytes())["cells"]
    heading = next(text for c in cells if (text := "".join(c["source"])).startswith("# "))
    title = re.split("[:\n]", heading[2:])[0]
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        for found in output.get("metadata", {}).get(FINDINGS, ()):
            yield found | {"link": f"[{_text(title)}]({path.stem})"}


def _evidence(findings: list[Finding]) -> str:
    if not findings:
        return "*Not tested by this book's records.*"
    settings = list(dict.fromkeys((found["scale"], found["stand_in"]) for found in findings))
    letter = {setting: chr(ord("a") + k) for k, setting in enumerate(settings)}
    rows = [
        [
            *(_text(found[column]) for column in ("text", "paper", "ours")),
            f"**{found['verdict']}** ({letter[found['scale'], found['stand_in']]})",
            found["link"],
        ]
        for found in findings
    ]
    notes = " ".join(f"({letter[s]}) At `{s[0]}` scale: {_text(s[1])}." for s in settings)
    table = _table(["Part", "Paper", "Ours", "Verdict", "Evidence"], rows)
    return f":::{{div}} tta-claim\n{table}\n\n{notes}\n:::"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&{}])", r"\\\1", text)
