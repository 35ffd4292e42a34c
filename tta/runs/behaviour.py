"""Whether records still describe the methods and the weights that are here now.

A hash cannot see an edit to the library, or a value that comes from outside. So a record keeps its
method's *behaviour*: what it computed on a tiny fixed input.
"""

import contextlib
import io
import json
import math
import random
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tta.adapter.adapter import Adapter
from tta.adapter.contract import resumes
from tta.augmentations.batches import seeded_globally
from tta.errors import InputError, note
from tta.files import short_hash
from tta.models.recipes import Recipe, WeightFile
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.workspace import Workspace
from tta.workers import torch_threads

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


@contextlib.contextmanager
def _apart_from_the_caller() -> Iterator[None]:
    """With the global generators seeded, and no output; afterwards, all is as it was."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with (
        seeded_globally(0),
        torch_threads(1),  # on tensors this small, threads mostly wait for each other
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        random.seed(0)
        np.random.seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def check_records(records: Mapping[Run, Record], workspace: Workspace) -> None:
    _require_same_behaviour(records)
    _warn_of_other_weights(records, workspace)


def _require_same_behaviour(records: Mapping[Run, Record]) -> None:
    now: dict[str, list[float] | None] = {}
    for run, record in records.items():
        if not (then := record.behaviour):
            continue
        if (name := name_of(run)) not in now:
            now[name] = behaviour_of(run)
        if (found := now[name]) and alike(found, then):
            continue
        problem = f"{run.method.name} no longer behaves as it did for the record of {run}."
        if run.method.fingerprint:
            raise InputError(
                f"{problem} It may read a value from outside, such as a file or an environment "
                "variable. Pass that as an option or by functools.partial, or redo its runs with "
                "fresh=True."
            )
        if not _same_libraries(record):  # their random draws and image filters may differ
            note(f"Warning: {problem} That may come from another version of PyTorch or NumPy.")
            return
        raise InputError(
            f"{problem} Undo the change to the library; or raise the method's `revision`, which "
            "retires its records; or redo them with --fresh."
        )


def _same_libraries(record: Record) -> bool:
    versions = record.provenance.versions
    here = {"torch": str(torch.__version__), "numpy": np.__version__}
    return all(versions.get(name, "").split("+")[0] == x.split("+")[0] for name, x in here.items())


def _warn_of_other_weights(records: Mapping[Run, Record], workspace: Workspace) -> None:
    used = {(run.model.name, r.provenance.weights): run.model for run, r in records.items()}
    for (name, weights), model in used.items():
        if not isinstance(model.source, Recipe | WeightFile):
            continue
        if (here := workspace.weights_here(model)) and here != weights:
            note(
                f"Warning: the records of {name} come from the weights {weights}, and its "
                f"checkpoint here has {here}. Restore the checkpoint, or redo them with --fresh."
            )
