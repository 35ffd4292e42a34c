"""The papers' claims, each judged from the records by one rule."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tta.report.captions import stand_in
from tta.report.frames import Rows
from tta.report.margins import Margin, margin
from tta.report.prose import signed
from tta.report.tables import Table

FINDINGS = "energy-tta/findings"  # a key in the metadata of a cell's output
RULE = (
    "A margin is the mean of paired differences, positive where the claim is right, ± its 95 % t "
    "interval. There is one difference for each seed or, with one seed, for each corruption. "
    "An interval above zero has held, with a smaller margin if our mean is below the paper's; one "
    "below zero is reversed; anything else is not resolved by these runs."
)


@dataclass(frozen=True)
class Claim:
    """One checkable part of a paper's claim, by its number in this book."""

    number: int
    text: str
    margin: Margin
    published: float | None = None  # None where the paper gives only a direction
    too_short: bool = False  # the stream, for adaptation to show: see `beats`

    @property
    def verdict(self) -> str:
        sign = 0 if self.too_short else self.margin.sign
        if sign > 0:
            mean = self.margin.mean
            smaller = self.published is not None and round(mean, 2) < round(self.published, 2)
            return "held with a smaller margin" if smaller else "held"
        return "reversed" if sign < 0 else "not resolved by these runs"


def beats(
    number: int,
    rows: Rows,
    winner: str,
    rival: str,
    published: float | None = None,
    *,
    still: str | None = None,
    on: str = "",
) -> Claim:
    """The claim that one row is the more accurate, `on` some network if a page has several.

    With a row `still` that does not learn, the stream is too short unless one of the two clearly
    differs from it.
    """
    text = f"{on}: " * bool(on) + f"{winner} beats {rival}"
    too_short = still and not any(margin(rows, row, still).sign for row in (winner, rival))
    return Claim(number, text, margin(rows, winner, rival), published, bool(too_short))


@dataclass(frozen=True, repr=False)
class _Verdicts(Table):
    """An executed notebook also keeps these as data, from which the book makes its claims page."""

    findings: list[dict[str, Any]] = field(default_factory=list)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {FINDINGS: self.findings}


def verdicts(scale: str, *claims: Claim) -> Table:
    """Each claim with the paper's margin and ours, its verdict, and the evidence for that."""
    findings: list[dict[str, Any]] = [
        {
            "number": claim.number,
            "text": claim.text,
            "paper": "–" if claim.published is None else signed(claim.published, 2),
            "ours": str(claim.margin) + "; too short for adaptation to show" * claim.too_short,
            "verdict": claim.verdict,
            "scale": scale,
            "stand_in": stand_in(claim.margin.records),
        }
        for claim in claims
    ]
    settings = dict.fromkeys(found["stand_in"] for found in findings)
    letters = {text: chr(ord("a") + k) for k, text in enumerate(settings)}
    lines = [
        {
            "Claim": found["text"],
            "Paper": found["paper"],
            "Ours": found["ours"],
            "Verdict": f"{found['verdict']} ({scale}, {letters[found['stand_in']]})",
        }
        for found in findings
    ]
    notes = " ".join(f"({letter}) {text}." for text, letter in letters.items())
    cells = pd.DataFrame(lines, index=[str(claim.number) for claim in claims])
    return _Verdicts(cells, f"Verdicts at the {scale} scale, on: {notes} {RULE}", True, findings)
