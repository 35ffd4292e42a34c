"""What a finished run leaves behind."""

import base64
import functools
import io
import math
import platform
import subprocess
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL import Image
from pydantic import model_validator

from tta.errors import InputError, require_known
from tta.files import PROJECT
from tta.hardware import device_name
from tta.kernels import fast_convolutions
from tta.runs.run import Frozen, Run
from tta.runs.scoring import Columns

FORMAT = 1


class Provenance(Frozen):
    weights: str
    clean_error: float | None = None
    device: str
    precision: str
    convolutions: Literal["torch", "winograd"]
    cudnn: str | None = None  # on a GPU: how it was set
    threads: int
    versions: dict[str, str]
    commit: str | None = None


class Record(Frozen):
    """A run, its figures for each batch, and where they were measured."""

    format: int = FORMAT
    run: Run
    diverged: bool = False  # the logits stopped being finite; `batches` ends just before
    provenance: Provenance
    batches: Columns
    probed: dict[str, list[int | float]] | None = None  # the probe's rows, by column
    probed_without: dict[str, list[list[float]]] | None = None  # by figure, turn and part left out
    pictures: dict[str, str] | None = None  # of a segmenter's last frame, as base64 files
    peak_mib: float | None = None  # of a metered run
    behaviour: list[float] | None = None  # of the method, on a tiny fixed input
    _is_part: bool = False  # of a longer run

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not {"samples", "correct", "top_share", "seconds"} <= self.batches.keys():
            raise ValueError("a column is missing")
        if len({len(column) for column in self.batches.values()}) > 1:
            raise ValueError("its columns differ in length")
        if not self.diverged and self.column("samples").sum() != self.run.images:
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
    def accuracy(self) -> float:
        """100 less the error."""
        return 100 - self.error

    @property
    def miou(self) -> float:
        """A segmenter's mIoU in percent, taken in each frame and averaged; NaN if it diverged."""
        if not self.run.shift.facts.dense:
            raise InputError(f"{self.run} is not a segmenter's, so it has no mIoU. Use `accuracy`.")
        if self.diverged:
            return math.nan
        return float(np.average(self.column("miou"), weights=self.column("samples")))

    @property
    def seconds(self) -> float:
        """Spent predicting and adapting, without loading or corrupting."""
        return float(self.column("seconds").sum())

    @property
    def collapsed(self) -> bool | None:
        """Its predicted classes have under half the labels' entropy, overall or late in the stream.

        Of a run with several corruptions, this is about the last; see `by_corruption`. It is None
        for a record that has no such column.
        """
        if self.diverged:
            return False
        return bool(self.batches["collapsed"][-1]) if "collapsed" in self.batches else None

    def probe(self, name: str, after: int | None = None) -> float:
        """The mean of a probe's figure: after that many batches, or over all of its turns."""
        if self.diverged:
            return math.nan
        require_known("probed figure", name, probed := self.probed or {})
        turns = np.array(probed["batches"])
        chosen = True if after is None else turns == min(after, turns.max())
        return float(np.mean(probed[name], where=chosen))

    def picture(self, name: str) -> np.ndarray:
        """A segmenter's last "frame", its "truth" or its "prediction", at a small size."""
        require_known("picture", name, pictures := self.pictures or {})
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(pictures[name]))))

    def first(self, images: int) -> "Record":
        """What the run would have recorded, had its stream stopped after that many images."""
        stream = self.run.stream
        if images == stream.images:
            return self
        if not 0 < images < stream.images or images % stream.batch_size or self.run.sequence:
            raise InputError(
                f"Cannot score {self.run} on its first {images:,} images. Ask for whole batches "
                f"of {stream.batch_size}, up to {stream.images:,} images, of one corruption."
            )
        return self._slice(0, images // stream.batch_size, stream=replace(stream, images=images))

    def by_corruption(self) -> list["Record"]:
        """A continual run's part on each corruption; any other run whole.

        A corruption that comes again is named as in "fog (2)".
        """
        run = self.run
        if not run.sequence or run.mixed or self._is_part:
            return [self]
        each, parts = run.batches_per_part, []
        for k, corruption in enumerate(run.sequence):
            visit = run.sequence[: k + 1].count(corruption)
            shift = replace(
                run.shift, corruption=f"{corruption} ({visit})" if visit > 1 else corruption
            )
            part = self._slice(k * each, (k + 1) * each, shift=shift)
            parts.append(part._probed_in(range(k * each + 1 if k else 0, (k + 1) * each + 1)))
            parts[-1]._is_part = True
        return parts

    def at_severity(self, severity: int) -> "Record":
        """A gradual run's passes at one severity, as a record of their own."""
        run = self.run
        if severity not in (run.severities or ()):
            raise InputError(f"{run} has no pass at severity {severity!r}. Give a gradual run.")
        each = math.ceil(run.stream.images / run.stream.batch_size)
        wanted = np.repeat([shift.severity == severity for shift in run.shifts], each)
        batches = {name: list(compress(column, wanted)) for name, column in self.batches.items()}
        severities = tuple(s for s in run.severities or () if s == severity)
        shorter = run.model_copy(update={"severities": severities})
        return self.model_copy(update={"run": shorter, "batches": batches})

    def _probed_in(self, counts: range) -> "Record":
        """With only those turns of its probe that came after one of these counts of batches."""
        if not self.probed:
            return self
        kept = [count in counts for count in self.probed["batches"]]
        probed, without = (
            {name: list(compress(column, kept)) for name, column in columns.items()}
            for columns in (self.probed, self.probed_without or {})
        )
        changes = {"probed": probed, "probed_without": without or None}
        return self.model_copy(update=changes if any(kept) else dict.fromkeys(changes))

    def _slice(self, start: int, stop: int, **changes: object) -> "Record":
        return self.model_copy(
            update={
                "run": self.run.model_copy(update=changes),
                "batches": {name: column[start:stop] for name, column in self.batches.items()},
                "diverged": self.diverged and len(self.batches["samples"]) < stop,
            }
        )


def environment(device: torch.device, precision: str) -> dict[str, Any]:
    """Where a figure was measured. Nothing here may hold a path or a host's name."""
    return {
        "device": device_name(device),
        "precision": precision,
        "convolutions": "winograd" if fast_convolutions(device, precision) else "torch",
        "threads": torch.get_num_threads(),
        "versions": {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        },
        "commit": _commit(),
    }


@functools.cache
def _commit() -> str | None:
    """The checkout's commit, with "+" if `tta/` differs from it; None for an installed copy."""
    if not Path(__file__).resolve().is_relative_to(PROJECT / "tta"):
        return None

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(PROJECT), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        commit = git("rev-parse", "--short=12", "HEAD")
        return f"{commit}+" if git("status", "--porcelain", "tta") else commit
    except (OSError, subprocess.CalledProcessError):
        return None
