"""What comparing and predicting keep of an adapter's steps."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from tta.adapter.adapter import Adapter
from tta.errors import InputError
from tta.losses import energy, entropy
from tta.runs.scoring import take_step


@dataclass
class Answers:
    """An adapter, and a few numbers for each image that it has seen."""

    adapter: Adapter
    seconds: float = 0.0
    diverged: bool = False
    predicted: list[int] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    entropy: list[float] = field(default_factory=list)
    energy: list[float] = field(default_factory=list)

    def add(self, images: Tensor) -> None:
        """Adapt to a batch. An adapter that has diverged takes no more."""
        if self.diverged:
            return
        step = take_step(self.adapter, images)
        self.seconds += step.seconds
        self.diverged = step.diverged
        if not self.diverged:
            self.predicted += step.logits.argmax(1).tolist()
            self.confidence += step.logits.softmax(1).amax(1).tolist()
            self.entropy += entropy(step.logits).tolist()
            self.energy += energy(step.logits).tolist()


def require_batch_size(batch_size: object) -> None:
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise InputError(f"The batch size is {batch_size!r}. Give a whole number, 1 or above.")
