"""A model and the streams on which methods are compared, and the runs that follow from them."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from tta.adapter.custom import OwnMethod
from tta.adapter.normalisation import carried_by
from tta.data.corruptions import CORRUPTIONS, HELD_OUT
from tta.data.dataset import Dataset
from tta.data.datasets import DATASETS
from tta.data.shifts import CLEAN, MIXED, Origin, OwnFolder, Shift
from tta.data.streams import Order, Stream
from tta.errors import InputError, explain, require_known
from tta.inputs import benchmark_folder
from tta.inputs.model_names import resolve
from tta.inputs.preprocessing import Cropping
from tta.methods.options import in_turn
from tta.models.recipes import Recipe
from tta.runs.model_spec import ModelSpec, named_model, own_model, preprocessing_of
from tta.runs.probes import PROBES
from tta.runs.run import Frozen, MethodSpec, Probe, Run, TunedRate, choose_for_run, setting_of
from tta.snapshot import Snapshot

_UP_AND_DOWN = (1, 2, 3, 4, 5, 4, 3, 2, 1)
_USUAL_CONCENTRATION = 0.1


class Benchmark(Frozen):
    """A model and the streams on which methods are compared. The guide has each field's meaning."""

    model: Any  # a name, or a torch.nn.Module
    dataset: str | Path  # a name, or a folder of labelled images
    origin: Origin
    protocol: str
    images: PositiveInt  # of each corruption; a domain or folder that has fewer comes whole
    whole_folder: bool = False  # in place of `images`: all that the folder has when runs are made
    batch_size: PositiveInt = 64
    corruptions: Annotated[tuple[str, ...], Field(min_length=1)] = CORRUPTIONS
    severity: Annotated[int, Field(ge=1, le=5)] = 5
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (2022, 2023, 2024)  # TTAB's
    order: Order = "shuffled"
    concentration: PositiveFloat | None = None  # δ of the order "dirichlet"
    class_shares: dict[NonNegativeInt, PositiveFloat] | None = None  # by class; no others come
    among_present: bool = False  # the model chooses only among those classes
    as_jpeg: bool = False  # regenerated images are stored as the released ones were
    draw: PositiveInt = 1  # another number corrupts the same images with other random numbers
    continual: bool = False  # the corruptions follow one another, with no reset
    gradual: bool = False  # likewise, each at severities 1 to 5 and back
    mixed: bool = False  # all the corruptions in one stream
    timed_on: Literal["cpu", "cuda"] | None = None
    metered: bool = False  # each run's peak memory is measured, in a fresh process
    probe: Probe | None = None
    watched: bool = False  # records say when `tta.adapt` would have warned of harm
    options: dict[str, dict[str, Any]] = {}  # by method, in place of the protocol's
    stands_in_for: str | None = None  # the paper's network, if it cannot be rebuilt
    mean: Any = None  # these two for a module of your own
    std: Any = None
    size: PositiveInt | None = None  # these three for a folder
    class_names: Any = None
    white: PositiveFloat | None = None
    name: str | None = None  # as `Lab.benchmark` was asked, for a caption's departures
    budget: str | None = None
    method_options: tuple[str, ...] = ()  # as `--option` gives them; a run's own come first
    changed: str | None = None  # how the lab departs from the book's page

    @property
    def batches(self) -> int:
        """How many batches each stream has."""
        return math.ceil(self.images / self.batch_size)

    @property
    def classes(self) -> int:
        """How many classes the dataset has."""
        return self._subject().facts.classes

    def replace(self, **changes: Any) -> "Benchmark":
        """The same benchmark with some fields changed."""
        for name in changes:
            require_known("benchmark field", name, Benchmark.model_fields)
        if "model" in changes:
            changes["model"] = resolve(changes["model"])
        if "dataset" in changes and _is_folder(changes["dataset"]):
            root = Path(changes["dataset"]).expanduser().absolute()
            whole = {"images": benchmark_folder.count(root), "origin": "regenerated"}
            changes = whole | changes | {"dataset": root, "whole_folder": "images" not in changes}
        elif changes.keys() & {"dataset", "images"}:
            changes["whole_folder"] = False
        try:
            changed = Benchmark(**dict(self) | changes)
        except ValidationError as error:
            raise explain(error, "parameter") from None
        changed._require_known_names()
        return changed

    def with_another_seed(self) -> "Benchmark":
        """One seed that this has not used, to check a result that contradicts a paper."""
        return self.replace(seeds=(max(self.seeds) + 1,))

    def probing(
        self, name: str, after: Iterable[int] | None = None, images: int | None = 1024
    ) -> "Benchmark":
        """The same, with a probe of `images` (None: all) after each of those numbers of batches.

        The default is every tenth and the last. A number past the stream's end means the end, and
        the stream stops after the last probe. A continual or gradual one runs to its end: the count
        goes on through its corruptions, and a probe looks at that of the latest batch.
        """
        require_known("probe", name, PROBES)
        in_sequence = self.continual or self.gradual
        passes = len(self.corruptions) * (len(_UP_AND_DOWN) if self.gradual else 1)
        last = self.batches * (passes if in_sequence else 1)
        after = range(0, last + 10, 10) if after is None else after
        counts = sorted({min(count, last) for count in after})
        available = self._subject().facts.test_images
        probe = {"images": min(images or available, available), "batch_size": self.batch_size}
        needed = self.images if in_sequence else max([1, *counts]) * self.batch_size
        return self.replace(
            probe={"name": name, "after": counts, **probe}, images=min(self.images, needed)
        )

    def runs(self, method: str | OwnMethod, **options: Any) -> list[Run]:
        """One run for each corruption and seed; if continual, gradual or mixed, for each seed.

        `method` and `options` are as in `tta.adapt`. "shot_offline" gets its stream as one batch.
        """
        self._require_consistent()
        subject = self._subject()
        spec = self._method(method, options, subject)
        offline = spec.offline
        stream, probe = self._stream(subject, offline), self.probe
        in_one_run = self.continual or self.gradual or self.mixed
        corruptions = self.corruptions if in_one_run else tuple(dict.fromkeys(self.corruptions))
        runs = []
        for corruption in corruptions[:1] if in_one_run else corruptions:
            images = min(stream.images, subject.facts.domains.get(corruption, stream.images))
            runs += [
                Run(
                    model=subject.model,
                    shift=self._shift(corruption, subject, in_one_run),
                    stream=dataclasses.replace(stream, images=images),
                    method=spec,
                    seed=seed,
                    sequence=corruptions if in_one_run else None,
                    severities=_UP_AND_DOWN if self.gradual else None,
                    mixed=True if self.mixed else None,
                    timed_on=self.timed_on,
                    metered=True if self.metered else None,
                    among_present=True if self.among_present else None,
                    changed=self.changed,
                    watched=True if self.watched else None,
                    probe=probe.model_copy(update={"after": (1,)}) if probe and offline else probe,
                )
                for seed in dict.fromkeys(self.seeds)
            ]
        return runs

    def _require_known_names(self) -> None:
        domains: Iterable[str] = ()
        if not isinstance(self.dataset, Path):
            require_known("dataset", self.dataset, DATASETS)
            domains = DATASETS[self.dataset].domains
        only_domains = domains and self.origin == "released"
        known = [*domains] if only_domains else [*CORRUPTIONS, *HELD_OUT, *domains, CLEAN]
        for corruption in self.corruptions:
            require_known("corruption", corruption, known)

    def _require_consistent(self) -> None:
        """No field may be silently without effect."""
        own_module, folder = not isinstance(self.model, str), isinstance(self.dataset, Path)
        needs = {
            "concentration": (self.order == "dirichlet", 'order="dirichlet"'),
            "mean": (own_module, "a module as the model; a named one brings its own"),
            "std": (own_module, "a module as the model; a named one brings its own"),
            "size": (folder, "a folder as the dataset"),
            "white": (folder, "a folder as the dataset"),
            "class_names": (folder, "a folder as the dataset"),
        }
        for name, (met, what) in needs.items():
            if getattr(self, name) is not None and not met:
                raise InputError(f"{name} is {getattr(self, name)!r}, but it needs {what}.")
        if self.among_present and len(self.class_shares or ()) < 2:
            raise InputError("among_present needs class_shares, with two classes or more.")
        if self.class_shares and (self.probe or self.mixed):
            raise InputError("A stream with class_shares can be neither probed nor mixed.")
        if self.draw > 1 and self.origin == "released":
            raise InputError(
                f"draw is {self.draw}, but the released files are only one draw. "
                'Give origin="regenerated".'
            )
        if self.mixed and (self.gradual or self.probe):
            raise InputError("A mixed stream can be neither gradual nor probed. Choose one.")
        if self.gradual and self.severity != 5:
            raise InputError(f"severity is {self.severity}, but a gradual stream has all five.")

    def _subject(self) -> "_Subject":
        root = self.dataset if isinstance(self.dataset, Path) else None
        facts = DATASETS["imagenet" if root else str(self.dataset)]  # a folder's usual settings
        if isinstance(self.model, str):
            model, shape = named_model(self.model)
        else:
            side = self._side_of_folder(root) if root else facts.side
            model, shape = own_model(self.model, side, self.mean, self.std, facts)
        if root:
            cropping = Cropping.of(self._preprocessing(), (self.size or shape.side,) * 2)
            folder = benchmark_folder.scan(
                root, shape.classes, self.class_names, cropping, self.white
            )
            return _Subject(model, folder.name, folder.facts, folder)
        if shape.classes != facts.outputs:
            raise InputError(
                f"{model.name} has {shape.classes:,} outputs, and {facts.title} has "
                f"{facts.outputs:,} classes. Replace the model or the dataset, so that they fit."
            )
        return _Subject(model, str(self.dataset), facts)

    def _preprocessing(self) -> Mapping[str, Any]:
        return (
            preprocessing_of(self.model) if isinstance(self.model, str) else carried_by(self.model)
        )

    def _side_of_folder(self, root: Path) -> int:
        carried = carried_by(self.model).get("input_size")
        return self.size or (
            carried[-1] if carried else benchmark_folder.usual_side(root, self.white)
        )

    def _method(self, method: str | OwnMethod, options: Any, subject: "_Subject") -> MethodSpec:
        source = subject.model.source
        if isinstance(source, Recipe) and source.domain in self.corruptions:
            raise InputError(
                f"{self.model} was trained on {source.domain}. Test it on the other domains."
            )
        options = self._with_usual_options(method, options)
        choice = choose_for_run(method, options.pop("protocol", self.protocol), options)
        classes = len(self.class_shares or ()) if self.among_present else subject.facts.classes
        setting = setting_of(source, classes, self.batch_size)
        snapshot = Snapshot.of(choice.function, choice.name) if choice.function else None
        rate, asked = options.get("lr"), options | {"protocol": choice.protocol}
        return MethodSpec(
            name=choice.name,
            protocol=choice.protocol,
            options=choice.resolve(setting).model_dump(mode="json"),
            revision=choice.method.revision,
            fingerprint=snapshot.fingerprint if snapshot else None,
            snapshot=snapshot,
            tuned=isinstance(rate, TunedRate) and rate.tuned_for == self.tuned_for(method, asked),
        )

    def _with_usual_options(self, method: str | OwnMethod, own: dict[str, Any]) -> dict[str, Any]:
        """A row's own options stay, or its label would lie."""
        usual = dict(self.options.get(str(method), {}))
        for whose, name, value in in_turn(self.method_options):
            choice = choose_for_run(method, "standard", usual | own)
            offered = [*choice.method.Options.model_fields, "protocol"]
            if whose == choice.name.lower():
                require_known(f"{choice.name} option", name, offered)
            if whose in ("", choice.name.lower()) and name in offered:
                usual[name] = value
        return usual | own

    def tuned_for(self, method: str | OwnMethod, options: Mapping[str, Any]) -> tuple[Any, ...]:
        """What a tuned rate holds for: the model, the kind of stream, and the method's setting."""
        others = {name: x for name, x in options.items() if name != "lr"}
        run = self.replace(seeds=[0], probe=None).runs(method, **others)[0]
        stream = dataclasses.replace(run.stream, images=0)
        kind = (self.continual, self.gradual, self.mixed, self.severity, self.among_present)
        return run.model.source, run.shift.dataset, stream, kind, run.method.model_dump()

    def _stream(self, subject: "_Subject", offline: bool) -> Stream:
        available = subject.facts.test_images
        images = min(self.images, available) if subject.folder else self.images
        if self.whole_folder:
            images = available
        if beyond := [k for k in self.class_shares or () if k >= subject.facts.classes]:
            raise InputError(
                f"class_shares has the class {beyond[0]}. Give 0 to {subject.facts.classes - 1}."
            )
        shares = tuple(sorted(self.class_shares.items())) if self.class_shares else None
        dirichlet = self.order == "dirichlet"
        concentration = (self.concentration or _USUAL_CONCENTRATION) if dirichlet else None
        batch_size = images if offline else self.batch_size
        stream = Stream(images, batch_size, self.order, concentration, shares)
        stream.require(available, subject.facts.classes)
        return stream

    def _shift(self, name: str, subject: "_Subject", in_one_run: bool) -> Shift:
        """In a run of several corruptions, it has the first one's name and the settings of all."""
        natural = {*subject.facts.domains, CLEAN}
        label = MIXED if self.mixed else name
        if natural.issuperset(self.corruptions if in_one_run else [name]):
            return Shift(subject.dataset, label, 0, "released", folder=subject.folder)
        if subject.facts.find_test_images:
            raise InputError(
                f"{subject.facts.title} is used as it is, and cannot take {name!r}. "
                f"Give corruptions={list(subject.facts.domains)}."
            )
        return Shift(
            subject.dataset,
            label,
            self.severity,
            self.origin,
            resized=(self.protocol == "ttab" and subject.facts.cropped_by_ttab) or None,
            as_jpeg=(self.as_jpeg and self.origin == "regenerated") or None,
            folder=subject.folder,
            draw=self.draw if self.draw > 1 else None,
        )


@dataclasses.dataclass(frozen=True)
class _Subject:
    """A benchmark's model and data, as runs name them."""

    model: ModelSpec
    dataset: str
    facts: Dataset
    folder: OwnFolder | None = None


def _is_folder(dataset: Any) -> bool:
    if isinstance(dataset, str):
        return dataset not in DATASETS and Path(dataset).expanduser().is_dir()
    return isinstance(dataset, os.PathLike)
