"""The promises of an adapter, as checks that the author of a method can run in one call."""

import io
import random
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tta.adapter.adapter import Adapter, adapt
from tta.adapter.custom import OwnMethod, name_of
from tta.augmentations.batches import seeded_globally
from tta.errors import AdaptationWarning, InputError

Make = Callable[[], Adapter]
Batches = list[Tensor]


def check_method(
    method: str | OwnMethod,
    model: nn.Module | None = None,
    batches: Iterable[Tensor] | None = None,
    *,
    long_stream: int = 300,
    **options: Any,
) -> list[str]:
    """Check that a method keeps the promises that the built-in ones keep, and list them.

    It raises one `ValueError` that names every broken promise and its usual cause.

    Args:
        method: with `options`, as in `adapt`.
        model, batches: a classifier and four or more batches. The default is a toy with BatchNorm.
        long_stream: the state must stop growing within two thirds of so many batches. 0 skips that.
    """
    if (model is None) != (batches is None):
        raise InputError("Only one of model and batches is given. Give both, or neither.")
    if model is None or batches is None:
        model, batches = _toy()
    if len(batches := list(batches)) < 4:
        raise InputError(f"There are {len(batches)} batches. Give four or more.")

    def make() -> Adapter:
        return adapt(model, method, **options)

    make()  # a wrong name or option is the caller's mistake, and no broken promise
    checks = dict(_CHECKS)
    if long_stream:
        checks["Its state stops growing"] = partial(_flat_memory, length=long_stream)
    broken = {}
    for promise, check in checks.items():
        try:
            # The checks use batches of one on purpose, and harm to a toy is no news.
            with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
                problem = check(make, [batch.clone() for batch in batches])
        except Exception as error:
            problem = f"It raised {type(error).__name__}: {error}"
        if problem:
            broken[promise] = problem
    if broken:
        name = method if isinstance(method, str) else name_of(method)
        lines = "".join(f"\n- {promise}: no. {problem}" for promise, problem in broken.items())
        raise InputError(f"{name} breaks {len(broken)} of {len(checks)} promises.{lines}")
    return list(checks)


def _toy() -> tuple[nn.Module, Batches]:
    with seeded_globally(0):
        layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(2)
        classifier = nn.Linear(64, 10)
        nn.init.normal_(classifier.weight, std=1)  # sure of some images, for methods that filter
        return nn.Sequential(*layers, nn.Flatten(), classifier), list(torch.rand(6, 64, 3, 8, 8))


def _replay(adapter: Adapter, batches: Batches) -> Tensor:
    return torch.cat([adapter(batch.clone()) for batch in batches])


def _same(first: Tensor, second: Tensor) -> bool:
    """Exactly on a CPU; a GPU does not add up in the same order twice."""
    return first.equal(second) if first.is_cpu else first.allclose(second, 1e-3, 1e-3)


def _logits(make: Make, batches: Batches) -> str | None:
    adapter = make()
    for batch in (*batches, batches[0][:3], batches[0][:1], batches[1]):
        logits = adapter(batch)
        if len(logits) != len(batch) or not logits.softmax(1).isfinite().all():
            return f"A batch of {len(batch)} gave NaN, infinity, or not one row for each image."
    return None


def _global_state() -> str:
    numpy_state: Any = np.random.get_state()
    generators = torch.get_rng_state().tolist(), numpy_state[1].tolist(), numpy_state[2]
    return repr((*generators, random.getstate()))


def _leaves_the_generators(make: Make, batches: Batches) -> str | None:
    before = _global_state()
    _replay(make(), batches)
    if _global_state() != before:
        return "It uses a global generator. Draw from `self.generator` or `self.rng`."
    return None


def _repeats(make: Make, batches: Batches) -> str | None:
    if not _same(_replay(make(), batches), _replay(make(), batches)):
        return "Keep state on `self`, not in the class or a global, and draw from `self.generator`."
    return None


def _resets(make: Make, batches: Batches) -> str | None:
    adapter = make()
    first = _replay(adapter, batches)
    adapter.reset()
    return None if _same(first, _replay(adapter, batches)) else "Create all state in `setup`."


def _without_gradients(make: Make, batches: Batches) -> str | None:
    with torch.inference_mode():
        logits = _replay(make(), batches)
    return None if _same(logits, _replay(make(), batches)) else "Its logits differ there."


def resumes(make: Make, batches: Batches) -> str | None:
    old, new, half = make(), make(), len(batches) // 2
    _replay(old, batches[:half])
    torch.save(old.state_dict(), file := io.BytesIO())
    new.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    if not _same(_replay(old, batches[half:]), _replay(new, batches[half:])):
        return "Keep all state in attributes of `self`, not in closures or globals."
    return None


def _size(value: Any) -> int:
    """How many numbers a saved state holds."""
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return value.numel() if isinstance(value, Tensor) else 1


def _flat_memory(make: Make, batches: Batches, length: int) -> str | None:
    adapter, last_third, sizes = make(), length // 3, []
    for steps in (length - last_third, last_third):
        for step in range(steps):
            adapter(batches[step % len(batches)].clone())
        sizes.append(_size(adapter.state_dict()))
    if sizes[1] - sizes[0] >= max(last_third, 1):
        return (
            f"It grew from {sizes[0]:,} to {sizes[1]:,} numbers in the last {last_third} batches. "
            "Bound its memory or, if that fills later, raise long_stream."
        )
    return None


_CHECKS: dict[str, Callable[[Make, Batches], str | None]] = {
    "It gives finite logits, for a batch of one too": _logits,
    "It leaves the global generators alone": _leaves_the_generators,
    "The same seed gives the same logits": _repeats,
    "reset() makes it as new": _resets,
    "It adapts under inference_mode": _without_gradients,
    "It continues exactly from a saved state": resumes,
}
