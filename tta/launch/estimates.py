"""What runs ask of a machine: their time, judged from the records that exist, and memory."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from statistics import fmean, median
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from tta.files import COMMITTED
from tta.models.architectures.backbones import from_timm
from tta.models.published import CHECKPOINTS
from tta.models.recipes import Pretrained, Recipe, WeightFile
from tta.models.training import untrained_model
from tta.runs.model_spec import ModelSpec
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.store import Store
from tta.runs.workspace import Workspace

Key = TypeVar("Key", bound=Hashable)
_GPU_CONTEXT = 2**30  # bytes that a process takes on a GPU before it holds any tensor
_COPIES_OF_WEIGHTS = 6  # the source's, the adapter's, one to reset to, a gradient, two moments
_GRAPHS = {"retta": 2, "tea": 2, "deyo": 2, "rotta": 2}  # held at once, in passes of TENT's


class Estimator:
    """Seconds per image of the same method on the same model, where a record has that.

    Otherwise it is a product: the model's multiplications for an image, the method's time over
    TENT's, and the seconds that such a unit of work takes on this architecture, or else on any.
    A folder with no records of its own borrows the committed ones, from whatever device made them.
    """

    def __init__(self, workspace: Workspace) -> None:
        own = _timed(workspace.store)
        if workspace.store.results == COMMITTED:
            self._committed = own  # so that they are read once
        self.records = own or self._committed
        self.devices = sorted({record.provenance.device for record in self.records})
        self.rates = _grouped((_kind(r.run), _per_view(r)) for r in self.records)
        self._speeds: dict[str, float | None] = {}

    def __call__(self, run: Run) -> float | None:
        if rates := self.rates.get(_kind(run)):
            return fmean(rates) * run.images * views_of(run)
        if not (work := self._work(run)):
            return None
        speed = self._speed(run.model.source.architecture) or self._typical_speed
        return speed and speed * work * run.images * views_of(run)

    def total(self, runs: Iterable[Run]) -> float:
        return sum(self(run) or 0.0 for run in runs)

    def describe(self, runs: list[Run], parallel: int) -> str:
        known = [seconds for seconds in map(self, runs) if seconds is not None]
        if not known:
            return "no similar record to estimate the time from"
        seconds = max(sum(known) / parallel, *known)
        (devices, *others), untimed = self.devices, len(runs) - len(known)
        devices += f" and {len(others)} more" if others else ""
        text = f"about {duration(seconds)} with {parallel} at a time, as timed on {devices}"
        return f"{text}, plus {untimed} runs untimed" if untimed else text

    @cached_property
    def _committed(self) -> list[Record]:
        return _timed(Store(COMMITTED))

    @cached_property
    def _over_tent(self) -> dict[str, float]:
        """Each method's time for one view of an image, over TENT's on the same model."""
        rates = _grouped((_kind(r.run), _per_view(r)) for r in self._committed)
        ratios = _grouped(
            (method, median(own) / median(rates[model, dataset, "tent"]))
            for (model, dataset, method), own in rates.items()
            if (model, dataset, "tent") in rates
        )
        return {method: median(each) for method, each in ratios.items()}

    def _speed(self, architecture: str) -> float | None:
        """Found when first asked for, since counting a model's work means building it."""
        if architecture not in self._speeds:
            own = (r for r in self.records if r.run.model.source.architecture == architecture)
            each = [_per_view(r) / work for r in own if (work := self._work(r.run))]
            self._speeds[architecture] = median(each) if each else None
        return self._speeds[architecture]

    @cached_property
    def _typical_speed(self) -> float | None:
        architectures = {record.run.model.source.architecture for record in self.records}
        speeds = [speed for name in architectures if (speed := self._speed(name))]
        return median(speeds) if speeds else None

    def _work(self, run: Run) -> float:
        return size_of(run).multiplications * self._over_tent.get(run.method.name, 1.0)


def _timed(store: Store) -> list[Record]:
    return [record for record in store.readable() if not record.diverged and record.seconds]


def _per_view(record: Record) -> float:
    return record.seconds / record.run.images / views_of(record.run)


def _kind(run: Run) -> tuple[str, str, str]:
    return run.model.name, run.shift.dataset, run.method.name


def _grouped(pairs: Iterable[tuple[Key, float]]) -> dict[Key, list[float]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


class Size(NamedTuple):
    """Of a model on one image. All are zero for a user's module that a record only names."""

    weights: int = 0
    multiplications: int = 0  # in convolutions and linear layers
    activations: int = 0


_SIZES: dict[tuple[Any, ...], Size] = {}


def size_of(run: Run) -> Size:
    facts = run.shift.facts
    shape = (facts.side, 2 * facts.side if facts.dense else facts.side)  # a street's frame is wide
    key = (run.model.source, shape)
    if not _SIZES.get(key, Size()).weights:
        with torch.random.fork_rng(devices=[]):
            model = _untrained(run.model)
        _SIZES[key] = Size() if model is None else measure(model, torch.zeros(2, 3, *shape))
    return _SIZES[key]


def views_of(run: Run) -> int:
    """How many copies of each image the method passes through the model."""
    views = run.method.options.get("views")
    return views if isinstance(views, int) and not run.method.fingerprint else 1


def memory_of(run: Run) -> int:
    """A rough upper bound in bytes, in float32."""
    size, name = size_of(run), run.method.name
    images = views_of(run) if name in ("memo", "ttt") else run.stream.batch_size
    if name == "shot_offline":  # it gets its stream as one batch, and splits that
        images = run.method.options["batch_size"]
    numbers = _COPIES_OF_WEIGHTS * size.weights + _GRAPHS.get(name, 1) * images * size.activations
    return _GPU_CONTEXT + 4 * numbers


def measure(model: nn.Module, images: Tensor) -> Size:
    """It leaves hooks on the model."""
    multiplications = activations = 0

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal multiplications, activations
        if isinstance(output, Tensor) and not isinstance(layer, nn.Identity | nn.Dropout):
            activations += output[0].numel()
        if isinstance(layer, nn.Conv2d | nn.Linear):
            multiplications += output[0].numel() * layer.weight[0].numel()

    for layer in model.modules():
        if not any(layer.children()):
            layer.register_forward_hook(count)
    with torch.no_grad():
        model.eval()(images)
    return Size(sum(p.numel() for p in model.parameters()), multiplications, activations)


def _untrained(model: ModelSpec) -> nn.Module | None:
    source = model.source
    if isinstance(source, Recipe):
        return untrained_model(source)
    if isinstance(source, Pretrained):
        return from_timm(source.timm_name, pretrained=False)
    if isinstance(source, WeightFile):
        return CHECKPOINTS[model.name].build()
    return model.snapshot.load().float() if model.snapshot else None
