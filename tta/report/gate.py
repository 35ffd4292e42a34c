"""Whether some runs can test a paper's claim at all. It never looks at who won."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tta.report.frames import Rows
from tta.report.margins import Margin, margin
from tta.runs.record import Record
from tta.runs.run import Run

FEWEST_IMAGES = 5000  # half of the shortest corrupted stream in either paper
LEAST_ACTIVITY = 0.05


@dataclass(frozen=True)
class Gate:
    """Three checks: the baseline works, the added terms act, and the stream is long enough.

    `lead` is the `baseline`'s margin over a row `still` that does not learn. A claim that compares
    no methods has no baseline, and takes `Gate()`. An `objection` says why the measure
    itself can decide nothing.
    """

    baseline: str = ""
    still: str = ""
    lead: Margin | None = None
    objection: str = ""

    @classmethod
    def of(cls, rows: Rows, baseline: str, still: str) -> "Gate":
        """The gate on which one row must be more accurate than another that does not learn."""
        return cls(baseline, still, margin(rows, baseline, still))

    def reasons(self, records: Sequence[Record]) -> list[str]:
        """Why these records do not test the paper's setting; empty if they do."""
        if self.objection:
            return [self.objection]
        return [*self._failed_baseline(), *_inactive_terms(records), *_short_streams(records)]

    def _failed_baseline(self) -> list[str]:
        if (lead := self.lead) is None:
            return []
        if lead.mean > 0 if lead.why_no_interval else lead.sign > 0:
            return []
        return [f"{self.baseline} does not clearly beat {self.still} here ({lead:points})."]


def ssm_share(records: Sequence[Record]) -> float:
    """Score matching's gradient as a share of entropy's: the mean of λ₁·‖g_S‖ / ‖g_E‖.

    λ₁ alone says little, since a tiny weight on a very long gradient still turns the step.
    """
    shares = [
        weight * ratio
        for record in records
        for weight, ratio in zip(
            record.batches.get("ssm_weight", ()), record.batches.get("ssm_ratio", ()), strict=False
        )
        if weight is not None and ratio is not None
    ]
    return float(np.mean(shares)) if shares else 0.0


def _inactive_terms(records: Sequence[Record]) -> list[str]:
    by_method = defaultdict(list)
    for record in records:
        by_method[record.run.method.identity].append(record)
    reasons = {}
    for group in by_method.values():
        name, options = group[0].run.method.name, group[0].run.method.options
        if name == "retta" and options["ssm_weight"] is None:
            if (share := ssm_share(group)) < LEAST_ACTIVITY:
                reasons["SSM"] = (
                    f"Score matching is inactive: {100 * share:.1f} % of entropy's gradient."
                )
        elif name == "aea" and options["lcs_weight"]:
            kept = [share for record in group for share in record.batches.get("kept", ())]
            if kept and (share := float(np.mean([bool(k) for k in kept]))) < LEAST_ACTIVITY:
                reasons["LCS"] = (
                    f"LCS is inactive: it has a sample on {100 * share:.1f} % of steps."
                )
    return list(reasons.values())


def _short_streams(records: Sequence[Record]) -> list[str]:
    lengths = [record.run.stream.images for record in records if _is_short(record.run)]
    if not lengths:
        return []
    return [
        f"The stream is too short: {min(lengths):,} images, where we ask for {FEWEST_IMAGES:,}."
    ]


def _is_short(run: Run) -> bool:
    if run.metered or (run.probe and not any(run.probe.after)):  # nothing is meant to be learnt
        return False
    if run.shift.facts.domains:  # a style or a video is as long as it is
        return run.share_of_test_set < 1
    return run.stream.images < FEWEST_IMAGES
