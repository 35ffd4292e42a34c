"""The unit of work that a process or a cluster job does, safe beside other commands."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from filelock import Timeout

from tta.errors import InputError
from tta.files import exclusive, is_disk_full
from tta.hardware import peak_bytes
from tta.runs.loop import device_of, execute
from tta.runs.progress import Paused
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.workspace import Workspace
from tta.workers import worker


@dataclass(frozen=True)
class Task:
    run: Run
    replace: bool = False  # compute it even if its record exists
    wait: bool = False  # if another command is computing it
    deadline: float = math.inf  # by `time.time()`; after it, the run saves its state and pauses


@dataclass(frozen=True)
class Outcome:
    task: Task
    state: Literal["done", "busy", "paused", "failed"]
    cause: str = ""


def perform(task: Task, workspace: Workspace) -> Outcome:
    """Compute and store one record. Only a full disk raises: every other run would fail too."""
    path = workspace.store.path(task.run)
    try:
        with exclusive(path, task.wait):
            if task.replace or not path.exists():
                if task.run.metered:
                    workspace.store.save(execute_metered(task.run, workspace))
                else:
                    workspace.store.save(execute(task.run, workspace, task.deadline))
            workspace.progress(task.run.key).unlink(missing_ok=True)
    except Paused:
        return Outcome(task, "paused")
    except Timeout:
        return Outcome(task, "busy")
    except Exception as error:
        if is_disk_full(error):
            raise
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Outcome(task, "failed", cause)
    return Outcome(task, "done")


def execute_metered(run: Run, workspace: Workspace) -> Record:
    """Its result is its peak memory, so it gets a process that has done nothing else."""
    with worker(torch.get_num_threads()) as fresh:
        return fresh.submit(_metered, run, workspace).result()


def _metered(run: Run, workspace: Workspace) -> Record:
    made: list[Record] = []
    peak = peak_bytes(lambda: made.append(execute(run, workspace)), device_of(run, workspace))
    return made[0].model_copy(update={"peak_mib": round(peak / 2**20, 1)})
