"""The papers' claims, each judged from the records by one rule."""

import math
from dataclasses import dataclass

import pandas as pd

from tta.report.captions import stand_in
from tta.report.margins import Margin
from tta.report.prose import signed
from tta.report.tables import Table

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

    @property
    def verdict(self) -> str:
        mean, half_width = self.margin.mean, self.margin.half_width
        if mean - half_width > 0:
            smaller = self.published is not None and round(mean, 2) < round(self.published, 2)
            return "held with a smaller margin" if smaller else "held"
        return "reversed" if mean + half_width < 0 else "not resolved by these runs"


def verdicts(scale: str, *claims: Claim) -> Table:
    """Each claim with the paper's margin and ours, its verdict, and the evidence for that."""
    settings = dict.fromkeys(stand_in(claim.margin.records) for claim in claims)
    letters = {text: chr(ord("a") + k) for k, text in enumerate(settings)}
    lines = [
        {
            "Claim": claim.text,
            "Paper": "–" if claim.published is None else signed(claim.published, 2),
            "Ours": _ours(claim.margin),
            "Verdict": f"{claim.verdict} ({scale}, {letters[stand_in(claim.margin.records)]})",
        }
        for claim in claims
    ]
    notes = " ".join(f"({letter}) {text}." for text, letter in letters.items())
    cells = pd.DataFrame(lines, index=[str(claim.number) for claim in claims])
    return Table(cells, f"Verdicts at the {scale} scale, on: {notes} {RULE}", prose=True)


def _ours(margin: Margin) -> str:
    if math.isnan(margin.mean):
        return "diverged"
    count, unit = len(margin.repeats), margin.repeats.index.name
    decimals = 3 if abs(margin.mean) < 0.1 else 2
    interval = f"± {margin.half_width:.{decimals}f} ({count} {unit}s)"
    return f"{signed(margin.mean, decimals)} {interval if count > 1 else '(one stream)'}"
