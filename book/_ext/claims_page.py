"""The page of all claims, its picture and its CSV, and the summary that the front page includes."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd
import yaml
from claims_picture import picture

from tta.errors import InputError
from tta.report.claims import NO_DIFFERENCE, NOT_RESOLVED, NOT_TESTED, REVERSED, VERDICTS
from tta.report.evidence import ANALOGUE, GRADES
from tta.report.spreadsheet import to_csv
from tta.report.verdict_table import Finding, findings_html
from tta.report.wording import listed

Statements = dict[str, dict[int, dict[str, str]]]  # by paper and number: `label` and `says`

_COLUMNS = [
    "claim", "paper", "part", "primary", "published", "ours", "low", "high", "unit", "verdict",
    "reason", "setting", "page", "evidence",
]  # fmt: skip


def claims_files(statements: Path, findings: list[Finding]) -> dict[str, bytes]:
    """The content of each file, by its name."""
    papers: Statements = yaml.safe_load(statements.read_text("utf-8"))
    numbers = [number for claims in papers.values() for number in claims]
    if unknown := {found.claim for found in findings} - set(numbers):
        raise InputError(f"Claims {sorted(unknown)} are not in {statements.name}. Add them there.")
    judged = {found.claim for found in findings if found.primary}
    findings = [*findings, *(_on_no_page(number) for number in numbers if number not in judged)]
    findings.sort(key=lambda found: (found.claim, not found.primary))
    primaries = {found.claim: found for found in findings if found.primary}
    rows = {
        paper: {
            f"{number}. {claim['label']} ({primaries[number].unit})": primaries[number]
            for number, claim in claims.items()
        }
        for paper, claims in papers.items()
    }
    return {
        "claims.md": _page(papers, findings, picture(rows)).encode(),
        "claims_summary.txt": _summary(papers, findings).encode(),
        "claims.csv": _csv(papers, findings),
    }


def _on_no_page(number: int) -> Finding:
    """For a book that is built with only some of its pages."""
    reason = "No page of this book has its primary part."
    return Finding(number, "The whole claim", True, NOT_TESTED, reason, page="claims")


def _page(papers: Statements, findings: list[Finding], drawn: str) -> str:
    count = sum(map(len, papers.values()))
    parts = [
        "# The claims",
        f"```{{raw}} html\n{drawn}\n```",
        f"We read {count} checkable claims in the two papers. Each gets one verdict, from its "
        "*primary* part, and its other parts stand beneath. A margin is positive where the claim "
        "is right. A faint one is from runs that do not test the paper's setting, and counts "
        "neither for the paper nor against it. The paper's margin is always over the corruptions "
        "that we ran.",
        "Every part has a grade of evidence. *Own network* means the paper's data and weights, "
        "*same data* its data and other weights, and an *analogue* anything further away.",
        _tally(papers, findings),
        "[How we judge a claim](verdict_rule) has the rule, and says what an interval does not "
        f'cover. <a href="../claims.csv" download>claims.csv</a> has all {len(findings)} parts.',
    ]
    for paper, claims in papers.items():
        parts += [f"## {paper}", *_against([f for f in findings if f.claim in claims])]
        for number, claim in claims.items():
            own = [found for found in findings if found.claim == number]
            parts += [
                f"(claim-{number})=\n### {number}. {claim['label']}",
                f"The paper: {claim['says']}",
                f"```{{raw}} html\n{findings_html(own, linked=True)}\n```",
            ]
    return "\n\n".join(parts) + "\n"


def _tally(papers: Statements, findings: list[Finding]) -> str:
    """The primary parts, by verdict and by paper and grade."""
    columns = {}
    for paper, claims in papers.items():
        own = [found for found in findings if found.primary and found.claim in claims]
        for grade in GRADES:
            if verdicts := [
                found.verdict for found in own if (found.evidence or ANALOGUE) == grade
            ]:
                columns[f"{paper}, {grade}"] = Counter(verdicts)
    header = ["Verdict", *columns]
    rows = [[verdict, *(str(count[verdict]) for count in columns.values())] for verdict in VERDICTS]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _summary(papers: Statements, findings: list[Finding]) -> str:
    """A sentence for each paper, which counts its verdicts."""
    sentences = []
    for paper, claims in papers.items():
        counts = Counter(f.verdict for f in findings if f.primary and f.claim in claims)
        tally = listed(f"{counts[verdict]} “{verdict}”" for verdict in VERDICTS if counts[verdict])
        sentences.append(f"{paper}'s {len(claims)} claims have {tally}.")
    return " ".join(sentences) + "\n"


def _against(own: list[Finding]) -> list[str]:
    """Every tested part that goes against one paper."""
    untested = [found for found in own if found.verdict == NOT_TESTED]
    lines = [
        f"- [{_text(found.part)}](claim-{found.claim}): **{found.verdict}**, "
        f"{_text(found.margin_text)}."
        for found in own
        if _goes_against(found)
    ]
    lead = (
        f"Its claims have {len(own)} parts. Our runs do not test {len(untested)} of them. Of the "
        f"other {len(own) - len(untested)}, "
        + ("these go against the paper:" if lines else "none goes against the paper.")
    )
    return [lead, "\n".join(lines)]


def _goes_against(found: Finding) -> bool:
    if found.verdict == NOT_RESOLVED and found.high is not None:
        return found.published is not None and found.high < found.published
    return found.verdict in (REVERSED, NO_DIFFERENCE)


def _csv(papers: Statements, findings: list[Finding]) -> bytes:
    paper_of = {number: paper for paper, claims in papers.items() for number in claims}
    frame = pd.DataFrame(findings).assign(
        paper=[paper_of[found.claim] for found in findings],
        primary=["true" if found.primary else "false" for found in findings],
        page=[f"generated/{found.link}" for found in findings],
    )
    return to_csv(frame[_COLUMNS].round(6))


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&{}])", r"\\\1", text)
