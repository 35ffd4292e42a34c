"""The online loop: each batch goes to each adapter once, which answers and adapts."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tta.adapter.adapter import Adapter


class Step(NamedTuple):
    logits: Tensor  # on the CPU
    labels: np.ndarray  # they pass the adapter by
    seconds: float
    log: dict[str, float]

    @property
    def diverged(self) -> bool:
        """A masked class may have a logit of −∞, so it is the probabilities that must be finite."""
        return not self.logits.softmax(1).isfinite().all()


def online(
    adapters: Mapping[str, Adapter], batches: Iterable[tuple[Tensor, np.ndarray]]
) -> Iterator[dict[str, Step]]:
    """Each adapter's step on each batch. One that has diverged takes no more."""
    running = dict(adapters)
    for images, labels in batches:
        steps = {}
        for name, adapter in running.items():
            start = time.perf_counter()
            logits = adapter(images).cpu()  # this waits for the step too, which a GPU does first
            logits = logits.movedim(adapter.class_axis, 1)
            steps[name] = Step(logits, labels, time.perf_counter() - start, adapter.log)
        yield steps
        running = {name: adapter for name, adapter in running.items() if not steps[name].diverged}
        if not running:
            return
