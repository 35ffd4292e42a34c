"""Claims as a table of verdicts. An executed notebook also keeps them as data."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from html import escape
from typing import Any

import pandas as pd

from tta.report.captions import stand_in
from tta.report.claims import Claim
from tta.report.evidence import SAME_DATA, Unadapted, grade, why_no_sizes
from tta.report.prose import signed
from tta.report.table import INTERVAL, Measured, Table

FINDINGS = "energy-tta/findings"  # a key in the metadata of a cell's output
_HOW_TO_READ = (
    "A margin is positive where the claim is right, ± its 95 % interval over the images and their "
    "order. The paper's is over the corruptions that we ran."
)


@dataclass(frozen=True)
class Finding:
    """A judged claim as plain values, which JSON can hold."""

    claim: int
    part: str
    primary: bool
    verdict: str
    reason: str
    published: float | None = None
    ours: float | None = None
    low: float | None = None
    high: float | None = None
    unit: str = "points"
    p_value: float = 1.0
    gated: bool = False
    passes_gate: bool = False
    evidence: str | None = None
    limit: str = ""
    margin_text: str = "–"
    setting: str = "No runs"
    page: str = ""  # these three are filled in by the book
    page_title: str = ""
    section: str = ""

    @classmethod
    def of(cls, claim: Claim, scale: str) -> "Finding":
        ours = claim.margin
        return cls(
            claim=claim.number,
            part=claim.text,
            primary=bool(claim.primary),
            published=_finite(claim.published),
            ours=_finite(ours.mean),
            low=_finite(ours.low),
            high=_finite(ours.high),
            unit=claim.unit,
            verdict=claim.verdict,
            reason=claim.reason,
            p_value=claim.p_value,
            gated=claim.gate is not None,
            passes_gate=not claim.reasons_not_tested(),
            evidence=claim.evidence,
            limit=claim.limit,
            margin_text=ours.text(claim.unit),
            setting=f"{stand_in(ours.records)}, {ours.seeds_text}, at {scale} scale",
        )

    @property
    def anchor(self) -> str:
        """The id of its row on its page."""
        return "-".join(["claim", str(self.claim), *re.findall("[a-z0-9]+", self.part.lower())])

    @property
    def link(self) -> str:
        return f"{self.page}.html#{self.anchor}"

    @property
    def published_text(self) -> str:
        return "–" if self.published is None else signed(self.published, 2)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _lettered(findings: Sequence[Finding]) -> tuple[list[str], str]:
    """A letter for each finding's setting, and the notes that explain the letters."""
    settings = list(dict.fromkeys(found.setting for found in findings))
    letters = {setting: chr(ord("a") + k) for k, setting in enumerate(settings)}
    notes = " ".join(f"({letter}) {setting}." for setting, letter in letters.items())
    return [letters[found.setting] for found in findings], notes


def findings_html(findings: Sequence[Finding], linked: bool = False) -> str:
    """A table with a row for each. If `linked`, a row leads to its section of its own page."""
    letters, notes = _lettered(findings)
    rows = "".join(_row(*pair, linked) for pair in zip(findings, letters, strict=True))
    heads = "".join(f"<th>{head}</th>" for head in ("Claim", "Paper", "Ours", "Verdict"))
    caption = notes if linked else f"{_HOW_TO_READ} {notes}"
    return (
        '<div class="tta-verdicts tex2jax_ignore mathjax_ignore">'
        f"<table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody></table>"
        f"<p>{escape(caption)}</p></div>"
    )


def _row(found: Finding, letter: str, linked: bool) -> str:
    if linked:
        attributes, name = "", escape(found.part)
        address = escape(f"{found.page}.html#{found.section}")
        below = f'<a href="{address}">{escape(found.page_title)}</a>'
    else:
        attributes, name = f' id="{found.anchor}"', f"{found.claim}. {escape(found.part)}"
        below = ""
    if found.evidence:
        below = f"Evidence: {found.evidence}. {below}"
    if found.primary:
        name, below = f"<b>{name}</b>", f"Primary part. {below}"
    kind = found.verdict.replace(" ", "-")
    return (
        f"<tr{attributes}><td>{name} <small>{below}</small></td>"
        f'<td data-label="Paper">{found.published_text}</td>'
        f'<td data-label="Ours">{escape(found.margin_text)} ({letter})</td>'
        f'<td><b class="tta-{kind}">{found.verdict}</b> <small>{escape(found.reason)}</small></td>'
        "</tr>"
    )


@dataclass(frozen=True, repr=False)
class _Verdicts(Table):
    findings: Sequence[Finding] = ()

    def _repr_html_(self) -> str:
        return findings_html(self.findings)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {FINDINGS: [asdict(found) for found in self.findings]}


def verdicts(scale: str, *claims: Claim, unadapted: Sequence[Unadapted] = ()) -> Table:
    """Each claim with the paper's margin and ours, its verdict, and the evidence for that.

    A claim with a gate is graded by how near its runs are to the paper's. On weights that are not
    the paper's, sizes are compared only if `unadapted` has Source's records on those weights,
    paired with the paper's unadapted errors, and the two are close.

    A page that was changed gets only our margins.
    """
    runs = (record.run for claim in claims for record in claim.margin.records)
    if changed := next((run.changed for run in runs if run.changed), None):
        margins = [{"Comparison": c.text, "Ours": c.margin, "Unit": c.unit} for c in claims]
        return Table(
            pd.DataFrame(margins, index=[str(claim.number) for claim in claims]),
            f"Not the book's setting: {changed}. So these margins give no verdict on a paper.",
            prose=True,
        )
    findings = [Finding.of(_graded(claim, unadapted), scale) for claim in claims]
    letters, notes = _lettered(findings)
    lines = [
        {
            "Claim": found.part,
            "Paper": Measured(
                math.nan if found.published is None else found.published, found.published_text
            ),
            "Ours": Measured(
                claim.margin.mean, found.margin_text, claim.margin.half_width, INTERVAL
            ),
            "Verdict": f"{found.verdict} ({scale}, {letter})",
            "Evidence": found.evidence or "–",
            "Note": found.reason,
        }
        for claim, found, letter in zip(claims, findings, letters, strict=True)
    ]
    cells = pd.DataFrame(lines, index=[str(claim.number) for claim in claims])
    return _Verdicts(cells, f"{_HOW_TO_READ} {notes}", True, findings)


def _graded(claim: Claim, unadapted: Sequence[Unadapted]) -> Claim:
    records = claim.margin.records
    evidence = grade(claim.number, records) if claim.gate else None
    why = why_no_sizes(records, unadapted) if evidence == SAME_DATA else ""
    return replace(claim, evidence=evidence, direction_only=why)
