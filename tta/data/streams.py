"""The order in which a test set arrives."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tta.data.images import Pixels
from tta.data.shifts import TestSet
from tta.errors import InputError

Batch = tuple[Pixels, NDArray[np.int64]]
Order = Literal["shuffled", "stored"]

_LOADERS = 4  # threads, each one batch ahead; Pillow decodes without the interpreter's lock


@dataclass(frozen=True)
class Stream:
    """The first `images` of one pass. A short last batch is kept."""

    images: int
    batch_size: int
    order: Order = "shuffled"

    def indices(self, available: int, seed: int) -> list[NDArray[np.int64]]:
        """Which images each batch holds, as TTAB draws them."""
        if self.images > available:
            raise InputError(
                f"The stream asks for {self.images:,} images, and there are {available:,}. "
                f"Ask for {available:,} or fewer."
            )
        order = np.arange(available)
        if self.order == "shuffled":
            order = np.random.default_rng(seed).permutation(available)
        return np.split(order[: self.images], range(self.batch_size, self.images, self.batch_size))

    def batches(self, test_set: TestSet, seed: int) -> Iterator[Batch]:
        def load(indices: NDArray[np.int64]) -> Batch:
            return test_set.read(indices), test_set.labels[indices]

        with ThreadPoolExecutor(_LOADERS) as loaders:
            ahead: deque[Future[Batch]] = deque()
            for indices in self.indices(len(test_set), seed):
                ahead.append(loaders.submit(load, indices))
                if len(ahead) > _LOADERS:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)


def in_stored_order(test_set: TestSet, images: int, batch_size: int) -> Iterator[Batch]:
    return Stream(images, batch_size, "stored").batches(test_set, seed=0)


def class_by_class(labels: NDArray[np.integer], seed: int) -> NDArray[np.int64]:
    """An order with the classes in random turn, and each one's images shuffled."""
    rng = np.random.default_rng(seed)
    shuffled, turn = rng.permutation(len(labels)), rng.permutation(labels.max() + 1)
    return shuffled[np.argsort(turn[labels[shuffled]], kind="stable")]
