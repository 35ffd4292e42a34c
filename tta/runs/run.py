"""What a run is: a frozen description that needs no data and no weights."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from tta.adapter.custom import OwnMethod
from tta.adapter.registry import Choice, choose
from tta.data.shifts import Shift
from tta.data.streams import Stream
from tta.files import short_hash
from tta.methods.base import Need
from tta.methods.options import Setting
from tta.methods.shot_offline import OfflineShot
from tta.models.recipes import Source
from tta.runs.model_spec import ModelSpec
from tta.snapshot import Snapshot


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TunedRate(float):
    """A learning rate that `Lab.tune` chose, so that a table can say which of its rows were."""

    tuned_for: tuple[Any, ...] = ()  # as `Benchmark.tuned_for` gives it


class MethodSpec(Frozen):
    name: str
    protocol: str
    options: dict[str, Any]  # all of them, resolved
    revision: int
    fingerprint: str | None = None  # of a researcher's own loss or class
    snapshot: Snapshot | None = Field(None, exclude=True, repr=False)
    tuned: bool = Field(False, exclude=True)  # the same rate gives the same run, tuned or not

    @property
    def identity(self) -> str:
        """The same for an earlier record, which lacks the options that were added as None."""
        return _as_text(self)

    @property
    def choice(self) -> Choice:
        method = self.snapshot.load() if self.snapshot else self.name
        return replace(choose_for_run(method, self.protocol, self.options), from_json=True)

    @property
    def offline(self) -> bool:
        """A record does not hold a user's class, which then counts as online."""
        return (self.snapshot is not None or not self.fingerprint) and self.choice.method.offline


class Probe(Frozen):
    """One of `probes.PROBES`, taken on the test set's first `images` after so many batches."""

    name: str
    after: tuple[NonNegativeInt, ...]
    images: PositiveInt
    batch_size: PositiveInt


class Run(Frozen):
    """One method on one stream. The seed sets the order of the images and the method's draws."""

    model: ModelSpec
    shift: Shift
    stream: Stream
    method: MethodSpec
    seed: int
    sequence: tuple[str, ...] | None = None  # corruptions that follow one another, with no reset
    severities: tuple[int, ...] | None = None  # through which each of those passes
    mixed: Literal[True] | None = None  # they come all at once instead
    timed_on: Literal["cpu", "cuda"] | None = None  # for a run whose seconds are its result
    metered: Literal[True] | None = None  # or its peak memory, on the device `timed_on`
    probe: Probe | None = None
    among_present: Literal[True] | None = None  # the model chooses among the stream's classes
    watched: Literal[True] | None = None  # it records whether the adapter would have warned
    changed: str | None = Field(None, exclude=True)  # how the page that asks for it was changed

    @property
    def corruptions(self) -> tuple[str, ...]:
        """Each is a stream of `stream.images`."""
        return self.sequence or (self.shift.corruption,)

    @property
    def images(self) -> int:
        return self.stream.images * len(self.corruptions) * len(self.severities or [0])

    @property
    def classes(self) -> list[int] | None:
        """The model's outputs among which it chooses, if that is not all of them."""
        return (
            [label for label, _ in self.stream.class_shares or ()] if self.among_present else None
        )

    @property
    def shifts(self) -> list[Shift]:
        """The test sets that it passes over, in turn."""
        return [
            replace(self.shift, corruption=corruption, severity=severity)
            for corruption in self.corruptions
            for severity in self.severities or [self.shift.severity]
        ]

    @property
    def passes_per_part(self) -> int:
        """Passes over the images in one corruption, or in a whole mixed stream."""
        return len(self.corruptions) if self.mixed else len(self.severities or [0])

    @property
    def batches_per_part(self) -> int:
        images, batch_size = self.stream.images, self.stream.batch_size
        if self.mixed:
            return math.ceil(self.passes_per_part * images / batch_size)
        return self.passes_per_part * math.ceil(images / batch_size)

    @property
    def share_of_test_set(self) -> float:
        """The length of a stream over that of the test set, or of its domain."""
        dataset = self.shift.facts
        return self.stream.images / dataset.domains.get(self.shift.corruption, dataset.test_images)

    @cached_property
    def key(self) -> str:
        """The hash that names its record.

        Values of None are left out, so a new field or option that defaults to None keeps old keys.
        """
        return short_hash(_as_text(self))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("key", None)  # the copy may differ
        return copy

    @property
    def own_options(self) -> dict[str, Any]:
        """The method's options that differ from its protocol's defaults."""
        method = self.method
        name = "tent" if method.fingerprint else method.name
        count = len(self.classes or ()) or self.shift.facts.classes
        setting = setting_of(self.model.source, count, self.stream.batch_size)
        base = (
            {"base": method.options["base"]} if name != "tent" and "base" in method.options else {}
        )
        plain, on_base = (
            choose_for_run(name, method.protocol, given).resolve(setting).model_dump(mode="json")
            for given in ({}, base)
        )
        defaults = on_base | {"base": plain.get("base")}  # a base brings its own defaults
        return {name: x for name, x in method.options.items() if defaults.get(name) != x}

    @property
    def in_doubt(self) -> bool:
        """Whether it has a user's code that could not be copied, and so a random key."""
        snapshots = self.model.snapshot, self.method.snapshot
        return any(each and not isinstance(each.content, bytes) for each in snapshots)

    @property
    def needs_clean_images(self) -> bool:
        method = self.method.choice.method
        options = method.Options.model_validate(self.method.options, strict=False)
        return Need.CLEAN_IMAGES in method.needs(options)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and self.key == other.key

    def __str__(self) -> str:
        data = f"{self.shift.dataset} {'in sequence' if self.sequence else self.shift.corruption}"
        return f"{self.method.name} on {data}, seed {self.seed} ({self.key})"


def choose_for_run(method: str | OwnMethod, protocol: str, options: Mapping[str, Any]) -> Choice:
    """As `tta.adapt` chooses, but a run may also be of offline SHOT."""
    if method == "shot_offline":
        return Choice("shot_offline", OfflineShot, protocol, options)
    return choose(method, protocol, options)


def setting_of(source: Source, classes: int, batch_size: int) -> Setting:
    batch_norm = source.norm == "batch"
    return Setting(classes, batch_size, source.transformer, batch_norm, clean_images=False)


def _as_text(description: Frozen) -> str:
    return json.dumps(_without_none(description.model_dump(mode="json")), sort_keys=True)


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return value
