"""The order in which a test set arrives."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tta.data.images import Pixels
from tta.data.shifts import TestSet
from tta.errors import InputError

Batch = tuple[Pixels, NDArray[np.integer]]
Order = Literal["shuffled", "stored", "by_class", "sampled_by_class"]

_DRAWS_PER_CLASS = 100
_IMBALANCE = 500_000  # SAR's "infinite" ratio of the leading class to each other one

_LOADERS = 4  # threads, each one batch ahead; Pillow decodes without the interpreter's lock


@dataclass(frozen=True)
class Stream:
    """The first `images` of a pass over a test set. A short last batch is kept."""

    images: int
    batch_size: int
    order: Order = "shuffled"
    passes: int | None = None  # the set holds so many copies, which come in turn

    @property
    def label_shift(self) -> bool:
        return self.order in ("by_class", "sampled_by_class")

    def require(self, available: int, classes: int) -> None:
        """Refuse to be longer than one pass over a set of that size."""
        if self.order == "sampled_by_class":
            available = _DRAWS_PER_CLASS * classes
        if self.images > available:
            raise InputError(
                f"The stream asks for {self.images:,} images, and there are {available:,}. "
                f"Ask for {available:,} or fewer."
            )

    def indices(self, labels: NDArray[np.integer], seed: int) -> list[NDArray[np.int64]]:
        """Which images each batch holds."""
        self.require(len(labels), int(labels.max()) + 1)
        copies = np.split(np.arange(len(labels)), self.passes or 1)
        order = np.concatenate(
            [c[_ORDERS[self.order](labels[c], seed + (k << 32))] for k, c in enumerate(copies)]
        )
        return np.split(order[: self.images], range(self.batch_size, self.images, self.batch_size))

    def batches(self, test_set: TestSet, seed: int) -> Iterator[Batch]:
        def load(indices: NDArray[np.int64]) -> Batch:
            return test_set.read(indices), test_set.labels[indices]

        with ThreadPoolExecutor(_LOADERS) as loaders:
            ahead: deque[Future[Batch]] = deque()
            for indices in self.indices(test_set.labels, seed):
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


def sampled_by_class(labels: NDArray[np.integer], seed: int) -> NDArray[np.int64]:
    """The online label shift of Niu et al. (2023): each class in turn leads a block of draws.

    A draw is of another class now and then, and its image is drawn with replacement.
    """
    rng, sizes = np.random.default_rng(seed), np.bincount(labels)
    classes = len(sizes)
    leading = rng.permutation(classes).repeat(_DRAWS_PER_CLASS)
    strays = rng.random(len(leading)) >= _IMBALANCE / (_IMBALANCE + classes - 1)
    drawn = (leading + strays * rng.integers(1, classes, len(leading))) % classes
    starts = sizes.cumsum() - sizes
    return np.argsort(labels, kind="stable")[starts[drawn] + rng.integers(sizes[drawn])]


_ORDERS: dict[Order, Callable[[NDArray[np.integer], int], NDArray[np.int64]]] = {
    "shuffled": lambda labels, seed: np.random.default_rng(seed).permutation(len(labels)),  # TTAB's
    "stored": lambda labels, seed: np.arange(len(labels)),
    "by_class": class_by_class,
    "sampled_by_class": sampled_by_class,
}
