"""A long run's state on disk, from which it continues after a kill or a time limit."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from tta.adapter.adapter import Adapter
from tta.adapter.saved_state import require_whole, sealed
from tta.errors import InputError, note
from tta.files import atomic_write, exclusive
from tta.runs.behaviour import alike, resumes_exactly
from tta.runs.probes import Prober
from tta.runs.scoring import Scores

SAVE_EVERY = 300.0  # seconds


class Paused(Exception):
    """The run's time is up, and its state is saved."""


@dataclass
class Progress:
    path: Path
    adapter: Adapter
    behaviour: list[float] | None
    scores: Scores
    prober: Prober
    saved_at: float = field(default_factory=time.time)
    can_save: bool = True

    def save_if_due(self, deadline: float) -> None:
        """Every few minutes; and at the `deadline`, when it also raises `Paused`."""
        now = time.time()
        if self.can_save and (now > deadline or now >= self.saved_at + SAVE_EVERY):
            self.can_save = self._save()
            if self.can_save and now > deadline:
                raise Paused
            self.saved_at = time.time()

    def resume(self) -> int:
        """Take up the saved state, if there is one that fits; and say how many batches it has."""
        if not self.path.exists():
            return 0
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            require_whole(state)
            self._require_same_arithmetic(state)
            self.adapter.load_state_dict(state["adapter"])
        except Exception:  # a damaged file can raise any kind
            note(f"{self.prober.run} starts again: its saved state is damaged or no longer fits.")
            return 0
        self.scores.rows += state["rows"]
        self.scores.answers = state["answers"].numpy()
        self.prober.probed.update(state["probed"])
        self.prober.without.update(state["without"])
        if pixels := self.scores.pixels:
            pixels.confusion, pixels.last = (x.numpy() for x in state["pixels"])
        return len(self.scores.rows)

    def _require_same_arithmetic(self, state: dict[str, Any]) -> None:
        then, now = state["behaviour"], self.behaviour
        if state["precision"] != self.adapter.precision or (then and now and not alike(then, now)):
            raise InputError("The precision or the method has changed.")

    def _save(self) -> bool:
        try:
            adapter = self.adapter.state_dict()
            if not resumes_exactly(self.prober.run):
                raise InputError("Its method does not resume exactly: see `tta.check_method`.")
        except InputError as error:  # a user's method may keep something that has no file form
            note(f"Warning: {self.prober.run} could not continue after a stop. {error}")
            return False
        pixels = self.scores.pixels
        state = {
            "adapter": adapter,
            "precision": self.adapter.precision,
            "behaviour": self.behaviour,
            "rows": _plain(self.scores.rows),
            "answers": torch.from_numpy(self.scores.answers),
            "probed": _plain(self.prober.probed),
            "without": _plain(self.prober.without),
            "pixels": [
                torch.from_numpy(x) for x in ([pixels.confusion, pixels.last] if pixels else [])
            ],
        }
        with exclusive(self.path), atomic_write(self.path) as file:
            torch.save(sealed(state), file)
        return True


def _plain(value: Any) -> Any:
    """Without NumPy's numbers or a `defaultdict`, which a safe load refuses."""
    return json.loads(json.dumps(value))
