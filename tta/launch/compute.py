"""Computing the records that are missing, and summing up how that went."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial

from tqdm import tqdm

from tta.data.clean import clean_set
from tta.errors import InputError
from tta.files import atomic_write, short_hash
from tta.launch.local import Local
from tta.launch.slurm import Slurm
from tta.launch.tasks import Outcome, Task
from tta.models.recipes import Recipe
from tta.runs.probes import ONE_SIDED
from tta.runs.run import Run
from tta.runs.workspace import Workspace


class RunsFailed(InputError):
    """Some runs raised an error. The others are on record."""


def missing(runs: Iterable[Run], workspace: Workspace, fresh: bool = False) -> list[Run]:
    if fresh:
        return list(dict.fromkeys(runs))
    absent = [run for run in dict.fromkeys(runs) if not workspace.store.find(run)]
    for run in absent:
        workspace.store.require_room_for(run)
    return absent


def prepare(runs: list[Run], workspace: Workspace, launcher: Local | Slurm) -> None:
    """Name at once all the data and weights that are missing; if none is, train the models."""
    launcher.parallel(workspace)  # refuses a device that is not here
    shifts = (shift for run in runs for shift in run.shifts)
    clean = {run.shift.dataset: run.shift.facts for run in runs if run.needs_clean_images}
    paired = (run.shift for run in runs if run.probe and run.probe.name not in ONE_SIDED)
    models = {run.model.name: run.model for run in runs}.values()
    _require_all(
        *(partial(shift.require, workspace.data_for(shift)) for shift in dict.fromkeys(shifts)),
        *(partial(shift.clean, workspace.data_for(shift)) for shift in dict.fromkeys(paired)),
        *(partial(clean_set, name, workspace.data, facts) for name, facts in clean.items()),
        *(partial(workspace.require_model, model) for model in models),
    )
    for model in models:
        if isinstance(model.source, Recipe) and workspace.needs_training(model):
            launcher.train(workspace, model.name, model.source)


def _require_all(*checks: Callable[[], object]) -> None:
    problems: dict[str, None] = {}
    for check in checks:
        try:
            check()
        except InputError as error:
            problems[str(error)] = None
    if problems:
        lead = [f"Nothing has run, for {len(problems)} reasons."] if len(problems) > 1 else []
        raise InputError("\n- ".join([*lead, *problems]))


def compute(runs: list[Run], workspace: Workspace, launcher: Local | Slurm, fresh: bool) -> None:
    """Give every run a record. With `fresh`, each old record stays until its new one is whole."""
    if to_do := missing(runs, workspace, fresh):
        prepare(to_do, workspace, launcher)
        # Weights that were trained just now are not those of any committed record.
        if (runs := missing(runs, workspace, fresh)) != to_do:
            prepare(runs, workspace, launcher)
        with _not_yet_redone(runs, workspace) if fresh else nullcontext(runs) as pending:
            if pending:
                _perform(pending, workspace, launcher, fresh)


def _with_bars(outcomes: Iterable[Outcome], count: int) -> Iterator[Outcome]:
    """A kernel's output goes into its notebook, so under papermill the terminal gets a bar too."""
    bar = partial(tqdm, desc="runs", total=count, unit="run", smoothing=0)
    in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
    with ExitStack() as stack:
        if in_kernel and "JPY_SESSION_NAME" not in os.environ:  # that is set by Jupyter's server
            with suppress(OSError):  # the kernel has kept no way to the terminal
                terminal = stack.enter_context(os.fdopen(os.dup(sys.stderr.fileno()), "w"))
                outcomes = bar(outcomes, file=terminal)
        yield from bar(outcomes)


def _perform(runs: list[Run], workspace: Workspace, launcher: Local | Slurm, fresh: bool) -> None:
    troubles: dict[str, list[Run]] = defaultdict(list)
    failures: dict[str, list[Run]] = defaultdict(list)
    outcomes = launcher.perform([Task(run, replace=fresh) for run in runs], workspace)
    with closing(outcomes):
        for outcome in _with_bars(outcomes, len(runs)):
            run = outcome.task.run
            if outcome.state == "failed":
                failures[outcome.cause].append(run)
            elif (record := workspace.store.find(run)) and (record.diverged or record.collapsed):
                troubles["diverged" if record.diverged else "collapsed"].append(run)
    for trouble, troubled in troubles.items():
        more = f"; and {len(troubled) - 3} more, which tables mark" if len(troubled) > 3 else ""
        names = "; ".join(map(str, troubled[:3]))
        print(f"{len(troubled)} of {len(runs)} runs {trouble}: {names}{more}.", file=sys.stderr)
    if failures:
        count = sum(map(len, failures.values()))
        lines = [f"{count} of {len(runs)} runs failed. The same command tries only those again."]
        for cause, failed in failures.items():
            lines += [cause, *(f"  {run}" for run in failed)]
        raise RunsFailed("\n".join(lines))


@contextmanager
def _not_yet_redone(runs: list[Run], workspace: Workspace) -> Iterator[list[Run]]:
    """The runs whose old records still stand. A note of those lasts until the block succeeds."""

    def stamp(run: Run) -> int | None:
        path = workspace.store.path(run)
        return path.stat().st_mtime_ns if path.exists() else None

    keys = " ".join(sorted(run.key for run in runs))
    note = workspace.scratch / f"fresh-{short_hash(keys)}.json"
    try:
        old = json.loads(note.read_bytes())
        print(f"Continuing an unfinished --fresh. Delete {note} to start over.", file=sys.stderr)
    except FileNotFoundError:
        old = {run.key: stamp(run) for run in runs}
        with atomic_write(note) as file:
            file.write(json.dumps(old).encode())
    yield [run for run in runs if stamp(run) in (None, old[run.key])]
    note.unlink(missing_ok=True)
