"""What a run is: a frozen description that needs no data and no weights."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tta.data.datasets import DATASETS
from tta.data.shifts import Shift
from tta.data.streams import Stream
from tta.files import short_hash
from tta.methods.options import Setting
from tta.methods.registry import choose
from tta.models.recipes import Pretrained, Recipe


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ModelSpec(Frozen):
    name: str
    source: Recipe | Pretrained


class MethodSpec(Frozen):
    name: str
    protocol: str
    options: dict[str, Any]  # all of them, resolved
    revision: int
    fingerprint: str | None = None  # of a researcher's own loss
    function: Callable[..., Any] | None = Field(None, exclude=True, repr=False)


class Run(Frozen):
    """One method on one stream. The seed sets the order of the images and the method's draws."""

    model: ModelSpec
    shift: Shift
    stream: Stream
    method: MethodSpec
    seed: int

    @property
    def key(self) -> str:
        """The hash that names its record.

        Values of None are left out, so a new field or option that defaults to None keeps old keys.
        """
        text = json.dumps(_without_none(self.model_dump(mode="json")), sort_keys=True)
        return short_hash(text)

    @property
    def own_options(self) -> dict[str, Any]:
        """The method's options that differ from its protocol's defaults."""
        method = self.method
        choice = choose("tent" if method.fingerprint else method.name, method.protocol, {})
        setting = setting_of(self.model.source, self.shift.dataset, self.stream.batch_size)
        defaults = choice.resolve(setting).model_dump(mode="json")
        return {name: x for name, x in method.options.items() if defaults.get(name) != x}

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and self.key == other.key

    def __str__(self) -> str:
        data = f"{self.shift.dataset} {self.shift.corruption}"
        return f"{self.method.name} on {data}, seed {self.seed} ({self.key})"


def setting_of(source: Recipe | Pretrained, dataset: str, batch_size: int) -> Setting:
    classes, batch_norm = DATASETS[dataset].classes, source.norm == "batch"
    return Setting(classes, batch_size, source.transformer, batch_norm, clean_images=False)


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return value
