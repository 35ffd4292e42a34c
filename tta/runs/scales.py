"""What each scale means for each benchmark. Notebooks read this, and never branch on the scale."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from tta.data.corruptions import CORRUPTIONS, HELD_OUT
from tta.data.datasets import DATASETS
from tta.data.shifts import Origin, Shift
from tta.data.streams import Stream
from tta.errors import explain, require_known
from tta.methods.custom import LossFunction
from tta.methods.registry import choose
from tta.models.recipes import MODELS
from tta.runs.fingerprint import fingerprint
from tta.runs.run import Frozen, MethodSpec, ModelSpec, Run, setting_of

SCALES = ("smoke", "reduced", "paper")


class Benchmark(Frozen):
    """A model and the streams on which methods are compared."""

    model: str
    dataset: str
    origin: Origin
    protocol: str
    images: PositiveInt
    batch_size: PositiveInt = 64
    corruptions: Annotated[tuple[str, ...], Field(min_length=1)] = CORRUPTIONS
    severity: Annotated[int, Field(ge=1, le=5)] = 5
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (2022, 2023, 2024)  # TTAB's

    def replace(self, **changes: Any) -> "Benchmark":
        """The same benchmark with some fields changed."""
        for name in changes:
            require_known("benchmark field", name, Benchmark.model_fields)
        try:
            changed = Benchmark(**self.model_dump() | changes)
        except ValidationError as error:
            raise explain(error, "parameter") from None
        require_known("model", changed.model, MODELS)
        require_known("dataset", changed.dataset, DATASETS)
        for corruption in changed.corruptions:
            require_known("corruption", corruption, CORRUPTIONS + HELD_OUT)
        return changed

    def runs(self, method: str | LossFunction, **options: Any) -> list[Run]:
        """One run for each corruption and seed. `method` and `options` are as in `tta.adapt`."""
        source, dataset = MODELS[self.model], DATASETS[self.dataset]
        stream = Stream(self.images, self.batch_size)
        stream.indices(dataset.test_images, 0)  # refuses a stream longer than the set
        choice = choose(method, options.pop("protocol", self.protocol), options)
        setting = setting_of(source, self.dataset, self.batch_size)
        spec = MethodSpec(
            name=choice.name,
            protocol=choice.protocol,
            options=choice.resolve(setting).model_dump(mode="json"),
            revision=choice.method.revision,
            fingerprint=fingerprint(choice.function) if choice.function else None,
            function=choice.function,
        )
        model = ModelSpec(name=self.model, source=source)
        shifts = [
            Shift(self.dataset, c, self.severity, self.origin)
            for c in dict.fromkeys(self.corruptions)
        ]
        return [
            Run(model=model, shift=shift, stream=stream, method=spec, seed=seed)
            for shift in shifts
            for seed in dict.fromkeys(self.seeds)
        ]


_SMOKE = Benchmark(
    model="resnet8_digits",
    dataset="digits",
    origin="regenerated",
    protocol="ttab",
    images=192,
    seeds=(0, 1),
)
_CIFAR10_C = Benchmark(
    model="resnet26_cifar10_full",
    dataset="cifar10",
    origin="released",
    protocol="ttab",
    images=10_000,
)

BENCHMARKS = {
    "cifar10_c": {
        "smoke": _SMOKE,
        "reduced": _CIFAR10_C.replace(model="resnet26_cifar10", origin="regenerated"),
        "paper": _CIFAR10_C,
    },
    "imagenet_c": {
        "smoke": _SMOKE.replace(protocol="imagenet"),
        "paper": Benchmark(
            model="resnet50_imagenet",
            dataset="imagenet",
            origin="released",
            protocol="imagenet",
            images=50_000,
        ),
    },
}
