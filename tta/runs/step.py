"""One batch through an adapter, which answers and adapts."""

import time
from typing import NamedTuple

from torch import Tensor

from tta.adapter.adapter import Adapter


class Step(NamedTuple):
    logits: Tensor  # on the CPU
    seconds: float
    log: dict[str, float]

    @property
    def diverged(self) -> bool:
        """A masked class may have a logit of −∞, so it is the probabilities that must be finite."""
        return not self.logits.softmax(1).isfinite().all()


def take_step(adapter: Adapter, images: Tensor) -> Step:
    start = time.perf_counter()
    logits = adapter(images).cpu()  # this waits for the step too, which a GPU does first
    return Step(logits.movedim(adapter.class_axis, 1), time.perf_counter() - start, adapter.log)
