"""The papers' claims, each judged from the records by one rule."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from tta.data.corruptions import CORRUPTIONS
from tta.errors import InputError
from tta.report.evidence import ANALOGUE
from tta.report.frames import Rows, errors
from tta.report.gate import Gate
from tta.report.intervals import LEVEL
from tta.report.margins import Margin, margin, spread
from tta.report.prose import signed

HELD = "held"
SMALLER = "held with a smaller margin"
NO_DIFFERENCE = "no difference"
REVERSED = "reversed"
NOT_RESOLVED = "not resolved by these runs"
NOT_TESTED = "not tested"
VERDICTS = (HELD, SMALLER, NO_DIFFERENCE, REVERSED, NOT_RESOLVED, NOT_TESTED)
_ON_AN_ANALOGUE = {
    HELD: "agrees",
    SMALLER: "agrees",
    NO_DIFFERENCE: "disagrees",
    REVERSED: "disagrees",
    NOT_RESOLVED: "is unclear",
}

BAND = 0.3  # points: half of the smallest lead in either paper's main tables


class Judgement(NamedTuple):
    verdict: str
    reason: str = ""
    p_value: float = 1.0  # of the finding, for the correction over many claims


@dataclass(frozen=True)
class Claim:
    """One checkable part of a paper's claim, by its number in this book.

    Args:
        margin: positive where the claim is right.
        published: the paper's margin; None where it gives only a direction. Given a Series by
            corruption, this becomes its mean over the corruptions that `margin` has.
        unit: of both margins. Only "points" (of a percentage) can be "no difference".
        primary: whether this part gives the claim its one verdict.
        gate: checks that the runs can test a paper's claim.
        tolerance: for a claim of "no worse than", how far below zero the margin may lie.
        cases: for a claim of "in every case", all their margins; see `everywhere`.
        limit: a sentence on what in this test is our own choice, or else limits it most.
        tuned: the same margin with both learning rates tuned. It is shown beside the verdict.
        evidence, direction_only: its grade, and why its size says nothing. `verdicts` sets them.
    """

    number: int
    text: str
    margin: Margin
    published: float | pd.Series | None = None
    _: KW_ONLY
    unit: str = "points"
    primary: bool = False
    gate: Gate | None = None
    tolerance: float | None = None
    cases: Mapping[str, Margin] = field(default_factory=dict)
    limit: str = ""
    tuned: Margin | None = None
    evidence: str | None = None
    direction_only: str = ""
    _quoted_mean: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(quoted := self.published, pd.Series):
            mean = quoted.dropna().get("mean")
            object.__setattr__(self, "_quoted_mean", mean)
            object.__setattr__(self, "published", _like_with_like(quoted, self.margin.corruptions))

    @property
    def verdict(self) -> str:
        """One of six; the book's page "How we judge a claim" has the rule."""
        return self._judgement.verdict

    @property
    def reason(self) -> str:
        """What a reader must know beside the verdict. It may be empty."""
        sentences = [self._judgement.reason]
        if self.cases:
            sentences.append(self._count())
        sentences.append(self.limit)
        learners = [r.run.method for r in self.margin.records if "lr" in r.run.method.options]
        is_tuned = {method.tuned for method in learners}
        if len(is_tuned) > 1:
            sentences.append("Only one side's learning rate was tuned.")
        elif self.tuned is not None:
            sentences.append(f"With tuned rates it is {self.tuned.text()}.")
        elif self.verdict == REVERSED and is_tuned == {False}:
            sentences.append("We did not tune the rates.")
        if self.published is not None and self.verdict != NOT_TESTED:
            sentences.append(self.direction_only)
        if self._quoted_mean is not None and self.published != self._quoted_mean:
            theirs = f"{signed(self._quoted_mean, 2)} {self.unit}"
            sentences.append(f"The paper's {theirs} is over more corruptions than ours.")
        return " ".join(filter(None, sentences))

    @property
    def p_value(self) -> float:
        """Of what the verdict says; 1 if it says nothing."""
        return self._judgement.p_value

    @cached_property
    def _judgement(self) -> Judgement:
        if reasons := self.reasons_not_tested():
            return Judgement(NOT_TESTED, " ".join(reasons))
        found = self._by_the_interval()
        if self.evidence == ANALOGUE:
            outcome = _ON_AN_ANALOGUE[found.verdict]
            return Judgement(NOT_TESTED, f"On our analogue the result {outcome}.")
        return found

    def _by_the_interval(self) -> Judgement:
        for ours in (self.margin, *self.cases.values()):
            if ours.why_no_interval:
                return Judgement(NOT_RESOLVED, f"There is no interval: {ours.why_no_interval}.")
        if self.tolerance is not None:
            return _no_worse(self.margin, self.tolerance, self.unit)
        if self.cases:
            return _in_every_case(self.margin, len(self.cases))
        band = BAND if self.unit == "points" else 0.0
        return _greater(self.margin, self.published, band, sizes=not self.direction_only)

    def reasons_not_tested(self) -> list[str]:
        """Why it fails its gate; empty if it passes."""
        reasons = []
        if self.gate:
            margins = self.cases.values() or [self.margin]
            reasons += self.gate.reasons([record for m in margins for record in m.records])
        if self._quoted_mean is not None and self.published is not None and self.published <= 0:
            reasons.append("On the corruptions that we ran, the paper has no such lead itself.")
        return reasons

    def _count(self) -> str:
        ahead = sum(case.mean > 0 for case in self.cases.values())
        clearly = sum(case.sign > 0 for case in self.cases.values())
        weakest = next(name for name, case in self.cases.items() if case is self.margin)
        return (
            f"True in {ahead} of {len(self.cases)} cases, clearly in {clearly}. "
            f"The margin shown is that of the case with the least support: {weakest}."
        )


def _like_with_like(quoted: pd.Series, corruptions: list[str]) -> float | None:
    """The published margin over the corruptions that we ran; None if the paper does not give it."""
    quoted, ours = quoted.dropna(), set(corruptions)
    theirs = set(quoted.index) - {"mean"}
    if ours == (theirs or set(CORRUPTIONS)) and "mean" in quoted:
        return float(quoted["mean"])
    return float(quoted[corruptions].mean()) if ours <= theirs else None


def _greater(ours: Margin, published: float | None, band: float, sizes: bool) -> Judgement:
    excludes = sizes and published is not None and not ours.low <= published <= ours.high
    note = "The interval excludes the paper's margin." if excludes else ""
    # A lead as small as the paper's own is not for us to call nothing.
    as_published = published is not None and 0 < published <= ours.high
    if -band < ours.low and ours.high < band and not as_published:
        return Judgement(NO_DIFFERENCE, note, max(ours.p_value(-band), ours.p_value(band)))
    if ours.sign > 0 and excludes and published is not None and ours.high < published:
        return Judgement(SMALLER, "", ours.p_value())
    if ours.sign > 0:
        return Judgement(HELD, "Our margin is the larger." if excludes else "", ours.p_value())
    if ours.sign < 0:
        return Judgement(REVERSED, "", ours.p_value())
    return Judgement(NOT_RESOLVED, note)


def _no_worse(ours: Margin, tolerance: float, unit: str) -> Judgement:
    """A test of non-inferiority: the interval is set against −tolerance, and not against zero."""
    note = f"The claim needs only a margin above {signed(-tolerance, 2)} {unit}."
    if ours.low > -tolerance:
        return Judgement(HELD, note, ours.p_value(-tolerance))
    if ours.high < -tolerance:
        return Judgement(REVERSED, note, ours.p_value(-tolerance))
    return Judgement(NOT_RESOLVED, note)


def _in_every_case(weakest: Margin, cases: int) -> Judgement:
    """All must hold, which needs no correction. One failure among many could be luck, and does."""
    if weakest.sign > 0:
        return Judgement(HELD, "", weakest.p_value())
    if weakest.sign < 0 and (p_value := cases * weakest.p_value()) < LEVEL:
        return Judgement(REVERSED, "", p_value)
    luck = f"One such result among {cases} could be luck." if weakest.sign < 0 else ""
    return Judgement(NOT_RESOLVED, luck)


def beats(
    number: int,
    rows: Rows,
    winner: str,
    rival: str,
    published: float | pd.Series | None = None,
    *,
    still: str | None = None,
    on: str = "",
    **options: Any,
) -> Claim:
    """The claim that one row is the more accurate, `on` some network or data.

    With a row `still` that does not learn, the claim passes a `Gate` whose baseline is the rival.
    `options` are those of `Claim`.
    """
    prefix = f"{on}: " if on else ""
    gate = None
    if still:
        gate = Gate() if still == rival else Gate.of(rows, rival, still)
    text = f"{prefix}{winner} beats {rival}"
    return Claim(number, text, margin(rows, winner, rival), published, gate=gate, **options)


def varies_no_more(
    number: int, rows: Rows, steady: str, rival: str, *, on: str, **options: Any
) -> Claim:
    """The claim that a row's deviation over seeds is under 1.5 times its rival's.

    `options` are those of `Claim`.
    """
    deviation = errors({rival: rows[rival]}).groupby("corruption").error.std().mean()
    text = f"{on}: {steady} varies between seeds no more than {rival}"
    return Claim(number, text, spread(rows, rival, steady), tolerance=deviation / 2, **options)


def everywhere(number: int, text: str, cases: Mapping[str, Margin], **options: Any) -> Claim:
    """The claim that a margin is positive in every one of some named cases.

    It stands or falls with the weakest. `options` are those of `Claim`.
    """
    if not cases:
        raise InputError(f"The claim {text!r} has no cases. Give a margin for each, by name.")

    def strength(case: Margin) -> tuple[bool, float]:
        ahead = case.mean > 0
        return ahead, -case.p_value() if ahead else case.p_value()

    return Claim(number, text, min(cases.values(), key=strength), cases=cases, **options)
