"""The 95 % interval of a margin. Corruptions are fixed; it covers the images and their order.

The book's page "How we judge a claim" explains the formula, and checks it against other seeds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import scipy

from tta.report.left_out import BATCH, PROBE_PART
from tta.runs.record import Record

LEVEL = 0.05

# The least spread between seeds that we assume, in units of one seed's error over batches.
ORDER_FLOOR = 1.3
ORDER_FLOOR_WITH_MEMORY = 2.6  # under label shift, or with no reset: early luck lasts


@dataclass(frozen=True)
class Uncertainty:
    """A standard error and its degrees of freedom; or NaN, and what it would take to have one."""

    error: float = math.nan
    degrees: float = math.nan
    lacking: str = ""

    @property
    def half_width(self) -> float:
        return float(scipy.stats.t.ppf(1 - LEVEL / 2, self.degrees) * self.error)

    def p_value(self, distance: float) -> float:
        """Two-sided, of an estimate that lies `distance` from the true value."""
        if self.error == 0:
            return float(distance == 0)
        p = float(2 * scipy.stats.t.sf(abs(distance) / self.error, self.degrees))
        return 1.0 if math.isnan(p) else p


def uncertainty(
    values: pd.Series, left_out: pd.DataFrame | None, records: Sequence[Record]
) -> Uncertainty:
    """Of the mean of `values`, which has a line for each corruption and seed."""
    if values.isna().any():
        return Uncertainty(lacking="a run diverged")
    if "seed" not in values.index.names:  # as for a deviation, which uses the seeds up
        return _from_repeats(values, "it needs more than one corruption")
    by_seed = values.groupby("seed").mean()
    if left_out is None:
        return _from_repeats(by_seed, "it needs more than one seed")

    runs, seeds = [record.run for record in records], len(by_seed)
    by_batch = left_out.columns.name == BATCH
    with_memory = any(run.stream.label_shift or run.sequence for run in runs)
    if left_out.columns.name == PROBE_PART:  # every seed is probed on the same images
        images = _jackknife_variance(left_out.mean().to_frame().T)
        floor = 0.0
        needs_seeds = any(run.probe and any(run.probe.after) for run in runs)
    else:
        one_seed = batch_error(left_out) ** 2
        share = max(run.share_of_test_set * run.passes_per_part for run in runs)
        images = one_seed * share  # the same for all seeds
        ratio = ORDER_FLOOR_WITH_MEMORY if with_memory else ORDER_FLOOR
        floor = ratio**2 * one_seed if by_batch else 0.0  # a video has only one order
        needs_seeds = by_batch and with_memory
    if needs_seeds and seeds == 1:
        return Uncertainty(lacking="it needs more than one seed")

    return over_images_and_orders(images, floor, len(left_out.columns) - 1, by_seed)


def over_images_and_orders(
    images: float, floor: float, degrees: float, by_seed: pd.Series
) -> Uncertainty:
    """Of the mean of `by_seed`. `images` and `floor` are variances, each with so many `degrees`.

    Where the seeds spread more than the floor, the order's whole term is estimated from them.
    """
    seeds = len(by_seed)
    if seeds > 1 and by_seed.var() > floor:
        return _combined((images, degrees), (by_seed.var() / seeds, seeds - 1))
    return _combined((images + floor / seeds, degrees))


def batch_error(left_out: pd.DataFrame) -> float:
    """The standard error of one seed's margin, from its batches.

    With one seed, each corruption's batch holds the same pictures. So corruptions are averaged
    first, and do not count as independent.
    """
    return math.sqrt(_jackknife_variance(left_out.groupby("seed").mean()))


def _jackknife_variance(lines: pd.DataFrame) -> float:
    """The mean over lines, each of which has a column for each part left out."""
    return float(((len(lines.columns) - 1) * lines.var(axis=1, ddof=0)).mean())


def _from_repeats(repeats: pd.Series, lacking: str) -> Uncertainty:
    if len(repeats) < 2:
        return Uncertainty(lacking=lacking)
    return Uncertainty(float(repeats.sem()), len(repeats) - 1)


def _combined(*sources: tuple[float, float]) -> Uncertainty:
    """Independent variances, each with its degrees of freedom, by Welch and Satterthwaite."""
    total = sum(variance for variance, _ in sources)
    if total == 0:
        return Uncertainty(0.0, math.inf)
    shares = [(variance / total, degrees) for variance, degrees in sources if variance]
    return Uncertainty(math.sqrt(total), 1 / sum(share**2 / degrees for share, degrees in shares))
