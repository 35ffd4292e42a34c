"""What a method computes on a tiny fixed input, by which a record notices that it has changed.

A hash cannot see an edit to the library, or a value that comes from outside.
"""

import contextlib
import functools
import io
import json
import math
import random
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tta.adapter.adapter import Adapter
from tta.adapter.contract import resumes
from tta.files import short_hash
from tta.runs.run import Run
from tta.workers import torch_threads

RELEASED = Path(__file__).with_name("behaviour.json")
"""For the records that hold none of their own."""

_RATE = 0.01  # the same for all, and high enough for any term to show within three steps
_TOLERANCE = 1e-6  # it is computed in float64


class _Toy(nn.Module):
    """With a rotation head, so that every method applies."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten())
        self.classifier, self.rotation_head = nn.Linear(144, classes), nn.Linear(144, 4)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.body(images))

    def rotation_logits(self, images: Tensor) -> Tensor:
        return self.rotation_head(self.body(images))


def name_of(run: Run) -> str:
    """Runs with one name have one behaviour."""
    spec = run.method
    options = {name: x for name, x in spec.options.items() if name != "lr" and x is not None}
    what = [spec.protocol, options, spec.revision, spec.fingerprint, run.shift.facts.classes]
    return f"{spec.name}-{short_hash(json.dumps(what, sort_keys=True))}"


def _toy_adapter(run: Run) -> tuple[Adapter, Tensor]:
    """The run's method on the toy, and three batches for it."""
    rng = np.random.RandomState(0)  # whose numbers NumPy promises never to change
    model = _Toy(run.shift.facts.classes).double()
    for layer in (model.body[0], model.classifier, model.rotation_head):
        for parameter in layer.parameters():
            parameter.data = torch.from_numpy(rng.normal(0, 0.6, tuple(parameter.shape)))
    batches = torch.from_numpy(rng.rand(3, 24, 3, 8, 8))
    if "views" in run.method.options:  # these cost so many passes for each image
        batches = batches[:, :2]
    choice = run.method.choice
    rate = {"lr": _RATE} if "lr" in choice.options else {}
    choice = replace(choice, options={**choice.options, **rate})
    return Adapter(model, choice, 0, "float32", 0, 1, batches[0]), batches


def resumes_exactly(run: Run) -> bool:
    """A user's method may keep a part of its state where no saving can find it, as in a closure."""
    if not run.method.snapshot:
        return True
    try:
        with _apart_from_the_caller():
            return not resumes(lambda: _toy_adapter(run)[0], [*_toy_adapter(run)[1]] * 2)
    except Exception:
        return False


def behaviour_of(run: Run) -> list[float] | None:
    """A few numbers; None if the method cannot run on the toy, being made for one network."""
    try:
        with _apart_from_the_caller():
            adapter, batches = _toy_adapter(run)
            logits = torch.cat([adapter(batch) for batch in batches]).double()
            weights = torch.cat([p.detach().flatten() for p in adapter.model.parameters()])
    except Exception:
        return None
    numbers = [float(x) for x in (logits.abs().mean(), logits.std(), weights.abs().sum())]
    return [float(f"{x:.9g}") for x in numbers] if all(map(math.isfinite, numbers)) else None


def alike(first: list[float], second: list[float]) -> bool:
    return bool(np.allclose(first, second, rtol=_TOLERANCE, atol=0))


@functools.cache
def released() -> dict[str, dict[str, Any]]:
    """Their `behaviours` by name, and the `versions` with which those were taken."""
    return json.loads(RELEASED.read_bytes())


@contextlib.contextmanager
def _apart_from_the_caller() -> Iterator[None]:
    """With the global generators seeded, and no output; afterwards, all is as it was."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with (
        torch.random.fork_rng(devices=[]),
        torch_threads(1),  # on tensors this small, threads mostly wait for each other
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        torch.default_generator.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
