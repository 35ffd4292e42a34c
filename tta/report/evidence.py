"""How near some runs are to a paper's own setting. It never looks at who won."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tta.runs.record import Record
from tta.runs.run import Run

OWN_NETWORK, SAME_DATA, ANALOGUE = GRADES = ("own network", "same data", "analogue")
MOST_APART = 5.0  # points of unadapted error, within which two networks' margins compare in size

Unadapted = tuple[Sequence[Record], pd.Series]  # our Source, and the paper's error by corruption

_SAMPLE_OF = {"imagenet_5579": "imagenet"}


@dataclass(frozen=True)
class _Paper:
    claims: range
    norms: dict[str, set[str]]  # by dataset, the norm layers of its networks
    weights: set[str]  # that it used, or that its authors published


_PAPERS = (
    _Paper(  # AEA. Cityscapes is absent, since we had to invent its loss for pixels.
        range(1, 22),
        {
            "cifar10": {"batch", "layer"},
            "cifar100": {"batch"},
            "tinyimagenet": {"batch"},
            "pacs": {"batch"},
            "imagenet": {"batch", "layer"},
        },
        {
            "resnet20_cifar10_aea",
            "resnet26_cifar10_aea",
            "resnext29_cifar100",
            "resnet50_imagenet",
            "vit_base_imagenet_as_sar",
        },
    ),
    _Paper(  # ReTTA
        range(22, 30),
        {"imagenet": {"batch", "group", "layer"}},
        {"resnet50_imagenet", "resnet50_gn_imagenet", "vit_base_imagenet_as_sar"},
    ),
)


def grade(claim: int, records: Sequence[Record]) -> str | None:
    """The lowest of the records' grades; None if the claim is neither paper's."""
    for paper in _PAPERS:
        if claim in paper.claims:
            return max((_grade(paper, record.run) for record in records), key=GRADES.index)
    return None


def _grade(paper: _Paper, run: Run) -> str:
    dataset = _SAMPLE_OF.get(run.shift.dataset, run.shift.dataset)
    if run.model.source.norm not in paper.norms.get(dataset, ()):
        return ANALOGUE
    return OWN_NETWORK if run.model.name in paper.weights else SAME_DATA


def why_no_sizes(records: Sequence[Record], unadapted: Sequence[Unadapted]) -> str:
    """Why margins on a network that is not the paper's give a direction only. It may be empty."""
    for ours, theirs in unadapted:
        if {record.run.model for record in ours} == {record.run.model for record in records}:
            parts = [part for record in ours for part in record.by_corruption()]
            quoted = theirs.reindex([part.run.shift.corruption for part in parts])
            apart = abs(np.mean([part.error for part in parts]) - quoted.mean(skipna=False))
            if apart <= MOST_APART:
                return ""
            if not np.isnan(apart):
                return f"A direction only: unadapted, our error is {apart:.1f} points from theirs."
    return "A direction only: we cannot set our unadapted error beside the paper's."
