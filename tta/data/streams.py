"""The order in which a test set arrives."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tta.data.images import Pixels
from tta.data.shifts import TestSet
from tta.errors import InputError

Batch = tuple[Pixels, NDArray[np.integer]]
Order = Literal["shuffled", "stored", "by_class", "sampled_by_class", "blocks", "dirichlet"]

_DRAWS_PER_CLASS = 100
_IMBALANCE = 500_000  # SAR's "infinite" ratio of the leading class to each other one

_LOADERS = 4  # threads, each one batch ahead; Pillow decodes without the interpreter's lock


@dataclass(frozen=True)
class Stream:
    """The first `images` of a pass over a test set. A short last batch is kept."""

    images: int
    batch_size: int
    order: Order = "shuffled"
    concentration: float | None = None  # δ of the order "dirichlet"
    # Only these classes come, each with a number of images in proportion to its share.
    class_shares: tuple[tuple[int, float], ...] | None = None
    passes: int | None = None  # only stored records have it

    @property
    def label_shift(self) -> bool:
        return self.order not in ("shuffled", "stored")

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
        chosen = np.arange(len(labels))
        if self.class_shares:
            chosen = _in_shares(labels, dict(self.class_shares), seed)
            self.require(len(chosen), len(self.class_shares))
        order = chosen[self._order(labels[chosen], seed)]
        return np.split(order[: self.images], range(self.batch_size, self.images, self.batch_size))

    def _order(self, labels: NDArray[np.integer], seed: int) -> NDArray[np.int64]:
        if self.order == "dirichlet":
            assert self.concentration
            return dirichlet(labels, seed, self.concentration)
        return _ORDERS[self.order](labels, seed)

    def mixed_batches(
        self, test_sets: Sequence[TestSet], seed: int, skip: int = 0
    ) -> Iterator[Batch]:
        """The same `images` pictures from each set, joined and then put in this order once."""
        chosen = np.random.default_rng([seed, 1]).permutation(len(test_sets[0]))[: self.images]
        joined = _Joined(test_sets, np.sort(chosen))
        return replace(self, images=len(joined.labels)).batches(joined, seed, skip)

    def batches(self, test_set: "TestSet | _Joined", seed: int, skip: int = 0) -> Iterator[Batch]:
        def load(indices: NDArray[np.int64]) -> Batch:
            return test_set.read(indices), test_set.labels[indices]

        with ThreadPoolExecutor(_LOADERS) as loaders:
            ahead: deque[Future[Batch]] = deque()
            for indices in self.indices(test_set.labels, seed)[skip:]:
                ahead.append(loaders.submit(load, indices))
                if len(ahead) > _LOADERS:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)


class _Joined:
    """Some images of each of several test sets, as one."""

    def __init__(self, test_sets: Sequence[TestSet], chosen: NDArray[np.int64]) -> None:
        self.test_sets, self.chosen = test_sets, chosen
        self.labels = np.concatenate([test_set.labels[chosen] for test_set in test_sets])

    def read(self, indices: NDArray[np.integer]) -> Pixels:
        places = zip(*np.divmod(indices, len(self.chosen)), strict=True)
        return np.concatenate([self.test_sets[k].read(self.chosen[[i]]) for k, i in places])


def _in_shares(labels: NDArray[np.integer], shares: dict[int, float], seed: int) -> NDArray:
    """The class with the largest share keeps all of its images, and the others fewer."""
    rng, kept = np.random.default_rng([seed, 2]), []
    for label, share in shares.items():
        members = rng.permutation(np.flatnonzero(labels == label))
        kept.append(members[: round(len(members) * share / max(shares.values()))])
    return np.sort(np.concatenate(kept))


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


def blocks(labels: NDArray[np.integer], seed: int) -> NDArray[np.int64]:
    """Up to 100 images of each class in turn, round after round, with no image twice.

    Each round has the classes in a fresh random order.
    """
    rng = np.random.default_rng(seed)
    by_class = [rng.permutation(np.flatnonzero(labels == k)) for k in np.unique(labels)]
    parts = [
        by_class[k][start : start + _DRAWS_PER_CLASS]
        for start in range(0, max(map(len, by_class)), _DRAWS_PER_CLASS)
        for k in rng.permutation(len(by_class))
    ]
    return np.concatenate(parts)


def dirichlet(labels: NDArray[np.integer], seed: int, concentration: float) -> NDArray[np.int64]:
    """The correlated stream of Gong et al. (2022), with a slot of time for each class.

    A Dirichlet draw divides each class among the slots that are not yet full. Within a slot,
    classes come as unbroken runs, in random order. A small `concentration` gives long runs.
    """
    rng, classes = np.random.default_rng(seed), np.unique(labels)
    slots: list[list[NDArray[np.int64]]] = [[] for _ in classes]
    for label in classes:
        members = rng.permutation(np.flatnonzero(labels == label))
        free = [slot for slot in slots if sum(map(len, slot)) < len(labels) / len(classes)]
        shares = rng.dirichlet([concentration] * len(free))
        cuts = (shares.cumsum()[:-1] * len(members)).astype(int)
        for slot, run in zip(free, np.split(members, cuts), strict=True):
            if len(run):
                slot.append(run)
    return np.concatenate([slot[k] for slot in slots for k in rng.permutation(len(slot))])


_ORDERS: dict[Order, Callable[[NDArray[np.integer], int], NDArray[np.int64]]] = {
    "shuffled": lambda labels, seed: np.random.default_rng(seed).permutation(len(labels)),  # TTAB's
    "stored": lambda labels, seed: np.arange(len(labels)),
    "by_class": class_by_class,
    "sampled_by_class": sampled_by_class,
    "blocks": blocks,
}
