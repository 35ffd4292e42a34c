"""What a finished run leaves behind."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from tta.data.datasets import DATASETS
from tta.runs.run import Frozen, Run

FORMAT = 1


class Provenance(Frozen):
    weights: str
    clean_error: float | None
    device: str
    precision: str
    convolutions: Literal["torch", "winograd"]
    threads: int
    versions: dict[str, str]
    commit: str | None


class Record(Frozen):
    """A run, its figures for each batch, and where they were measured."""

    format: int = FORMAT
    run: Run
    diverged: bool = False  # the logits stopped being finite; `batches` ends just before
    provenance: Provenance
    batches: dict[str, list[int | float | None]]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not {"samples", "correct", "top_share", "seconds"} <= self.batches.keys():
            raise ValueError("a column is missing")
        if len({len(column) for column in self.batches.values()}) > 1:
            raise ValueError("its columns differ in length")
        if not self.diverged and self.column("samples").sum() != self.run.stream.images:
            raise ValueError("its batches do not cover the stream")
        return self

    def column(self, name: str) -> np.ndarray:
        """One figure for each batch; NaN where the method logged none."""
        return np.array(self.batches[name], dtype=float)

    @property
    def error(self) -> float:
        """Percent of the stream's images that were misclassified; NaN if the run diverged."""
        if self.diverged:
            return math.nan
        return float(100 * (1 - self.column("correct").sum() / self.column("samples").sum()))

    @property
    def seconds(self) -> float:
        """Spent predicting and adapting, without loading or corrupting."""
        return float(self.column("seconds").sum())

    @property
    def collapsed(self) -> bool:
        """In the stream's last quarter, one class took a share over half-way from chance to all."""
        samples = self.column("samples")
        late = (samples.cumsum() > 0.75 * samples.sum()) & (samples >= 8)  # fewer agree by chance
        if self.diverged or not late.any():
            return False
        share = np.average(self.column("top_share")[late], weights=samples[late])
        return bool(share > (1 + 1 / DATASETS[self.run.shift.dataset].classes) / 2)
