"""Running tasks as a SLURM job array, through submitit."""

import itertools
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from tta.errors import InputError
from tta.launch.estimates import Estimator
from tta.launch.tasks import Outcome, Task, perform
from tta.models.recipes import Recipe
from tta.runs.run import Run
from tta.runs.workspace import Workspace
from tta.workers import keep_freed_memory

_UNKNOWN_SECONDS = 120  # with no record to judge by; if it is more, the run pauses and continues
_MOST_JOBS = 1000  # in one array, by SLURM's default
_TO_START_AND_SAVE = 110  # seconds; SLURM may send its signal 60 of them early
_FOR_NFS = 30  # seconds for which a finished job's result may not yet be visible
_WORTH_A_JOB = 300  # seconds of work that repay queueing and starting Python


@dataclass(frozen=True)
class Slurm:
    partition: str | None = None
    minutes: int = 60
    gpus: int = 0
    cpus: int = 1
    max_parallel: int = 16
    memory: int | None = None  # in GB

    def parallel(self, workspace: Workspace, runs: Sequence[Run] = ()) -> int:
        return self.max_parallel

    def train(self, workspace: Workspace, name: str, recipe: Recipe) -> None:
        with self._array(workspace, _train, [workspace], [name], [recipe]) as jobs:
            ((job, checkpoint),) = _as_ended(jobs)
        if checkpoint is None:
            raise InputError(
                f"Training {name} stopped in job {job.job_id}: see {job.paths.stderr}, or raise "
                "--time. The same command continues from the last epoch."
            )

    def perform(self, tasks: list[Task], workspace: Workspace) -> Generator[Outcome, None, None]:
        """Array after array, for as long as jobs pause at their time limit."""
        while tasks:
            estimate = Estimator(workspace)
            seconds = [estimate(task.run) or _UNKNOWN_SECONDS for task in tasks]
            packs = [[tasks[k] for k in indices] for indices in self.pack(seconds)]
            tasks = [task for pack in packs[_MOST_JOBS:] for task in pack]
            with closing(self._one_array(packs[:_MOST_JOBS], workspace)) as outcomes:
                for outcome in outcomes:
                    if outcome.state == "paused":
                        tasks.append(outcome.task)
                    else:
                        yield outcome

    def _one_array(
        self, packs: list[list[Task]], workspace: Workspace
    ) -> Generator[Outcome, None, None]:
        limit = 60 * self.minutes
        seconds = max(limit - max(limit / 10, _TO_START_AND_SAVE), limit / 4)
        job_function = partial(_perform_all, workspace, seconds)
        with self._array(workspace, job_function, packs) as jobs:
            for job, outcomes in _as_ended(jobs):
                if outcomes is not None:
                    yield from outcomes
                    continue
                cause = (
                    f"Job {job.job_id} ended early: see {job.paths.stderr}, or raise --time or "
                    "--memory."
                )
                for task in packs[jobs.index(job)]:
                    done = workspace.store.path(task.run).exists() and not task.replace
                    yield Outcome(task, "done") if done else Outcome(task, "failed", cause)

    def pack(self, seconds: Sequence[float]) -> list[list[int]]:
        """Share runs among few jobs, each filling at most half the time limit, and evenly."""
        limit = self.minutes * 60 / 2
        count = max(1, min(self.max_parallel, math.ceil(sum(seconds) / _WORTH_A_JOB)))
        loads = [0.0] * count
        packs: list[list[int]] = [[] for _ in loads]
        for index in sorted(range(len(seconds)), key=lambda k: -seconds[k]):
            lightest = loads.index(min(loads))
            if packs[lightest] and loads[lightest] + seconds[index] > limit:
                lightest = len(loads)
                loads.append(0)
                packs.append([])
            loads[lightest] += seconds[index]
            packs[lightest].append(index)
        return [sorted(pack) for pack in packs if pack]

    @contextmanager
    def _array(
        self, workspace: Workspace, function: Callable[..., Any], *arguments: list[Any]
    ) -> Iterator[list[submitit.Job]]:
        """Submitted jobs, cancelled if the block ends before they do."""
        try:
            executor = submitit.AutoExecutor(workspace.scratch / "slurm", cluster="slurm")
        except RuntimeError as error:
            raise InputError(
                "SLURM's commands are not here. Use --jobs in place of --slurm."
            ) from error
        optional = {
            "slurm_partition": self.partition,
            "gpus_per_node": self.gpus,
            "mem_gb": self.memory,
        }
        executor.update_parameters(
            name="tta",
            timeout_min=self.minutes,
            cpus_per_task=self.cpus,
            slurm_array_parallelism=self.max_parallel,
            slurm_signal_delay_s=5,  # a job watches the clock itself
            **{name: value for name, value in optional.items() if value},
        )
        try:
            jobs = executor.map_array(function, *arguments)
        except FailedJobError as error:
            raise InputError(
                f"SLURM refused the jobs: {error} Check --partition, --time, --gpus, --cpus and "
                "--memory."
            ) from error
        try:
            yield jobs
        finally:
            for job in jobs:
                if not job.paths.result_pickle.exists():
                    job.cancel(check=False)


def _as_ended(jobs: list[submitit.Job]) -> Iterator[tuple[submitit.Job, Any]]:
    """Each job with its result, or with None if it failed or was killed.

    submitit learns of a killed job only from `sacct`, and waits forever where that is switched off.
    """
    waiting, gone_since = list(jobs), dict[str, int]()
    for second in itertools.count():
        for job in list(waiting):
            is_lost = second - gone_since.get(job.job_id, second) > _FOR_NFS
            if job.paths.result_pickle.exists() or is_lost:
                waiting.remove(job)
                yield job, _result(job)
        if not waiting:
            return
        if second % 10 == 9:  # rarely, to spare the controller
            command = ["squeue", "--all", "--noheader", "--array", "--format=%i"]  # hidden ones too
            queue = subprocess.run(
                [*command, f"--user={os.getuid()}"], capture_output=True, text=True
            )
            if queue.returncode == 0:
                gone = {job.job_id for job in waiting} - set(queue.stdout.split())
                gone_since = {job: gone_since.get(job, second) for job in gone}
        time.sleep(1)


def _result(job: submitit.Job) -> Any:
    try:
        return job.result() if job.paths.result_pickle.exists() else None
    except UncompletedJobError:
        return None


def _begin_job() -> None:
    # submitit would outlast a cancellation, and requeue a job that ran out of time.
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)
    keep_freed_memory()


def _train(workspace: Workspace, name: str, recipe: Recipe) -> Path:
    _begin_job()
    return workspace.train_model(name, recipe)


def _perform_all(workspace: Workspace, seconds: float, tasks: list[Task]) -> list[Outcome]:
    """The first task always gets a step, so that every job gets somewhere."""
    _begin_job()
    deadline, outcomes = time.time() + seconds, list[Outcome]()
    for task in tasks:
        if outcomes and time.time() > deadline:
            outcomes.append(Outcome(task, "paused"))
        else:
            outcomes.append(perform(replace(task, wait=True, deadline=deadline), workspace))
    return outcomes
