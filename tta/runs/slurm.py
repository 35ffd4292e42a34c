"""Running tasks as a SLURM job array, through submitit."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from tta.errors import InputError
from tta.models.recipes import Recipe
from tta.runs.estimates import Estimator
from tta.runs.tasks import Outcome, Task, perform
from tta.runs.workspace import Workspace
from tta.workers import keep_freed_memory

_UNKNOWN_SECONDS = 120  # assumed for a run unlike any on record
_WORTH_A_JOB = 300  # seconds of work that repay queueing and starting Python


@dataclass(frozen=True)
class Slurm:
    partition: str | None = None
    minutes: int = 60
    gpus: int = 0
    cpus: int = 1
    max_parallel: int = 16

    def parallel(self, workspace: Workspace) -> int:
        return self.max_parallel

    def train(self, workspace: Workspace, name: str, recipe: Recipe) -> None:
        with self._array(workspace, workspace.train_model, [name], [recipe]) as (job,):
            try:
                job.result()
            except UncompletedJobError as error:
                raise InputError(
                    f"Training {name} stopped in job {job.job_id}: see {job.paths.stderr}. "
                    "The same command continues from the last epoch."
                ) from error

    def perform(self, tasks: list[Task], workspace: Workspace) -> Generator[Outcome, None, None]:
        estimate = Estimator(workspace)
        seconds = [estimate(task.run) or _UNKNOWN_SECONDS for task in tasks]
        packs = [[tasks[k] for k in indices] for indices in self.pack(seconds)]
        with self._array(workspace, _perform_all, packs, [workspace] * len(packs)) as jobs:
            for job in submitit.helpers.as_completed(jobs, poll_frequency=2):
                try:
                    yield from job.result()
                except UncompletedJobError:
                    cause = (
                        f"Job {job.job_id} ended early: see {job.paths.stderr}, or raise --time."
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
        optional = {"slurm_partition": self.partition, "gpus_per_node": self.gpus}
        executor.update_parameters(
            name="tta",
            timeout_min=self.minutes,
            cpus_per_task=self.cpus,
            slurm_array_parallelism=self.max_parallel,
            slurm_signal_delay_s=5,  # nothing to save: every finished run is on disk
            **{name: value for name, value in optional.items() if value},
        )
        try:
            jobs = executor.map_array(function, *arguments)
        except FailedJobError as error:
            raise InputError(
                f"SLURM refused the jobs: {error} Check --partition, --time and --gpus."
            ) from error
        try:
            yield jobs
        finally:
            for job in jobs:
                if not job.paths.result_pickle.exists():
                    job.cancel(check=False)


def _perform_all(tasks: list[Task], workspace: Workspace) -> list[Outcome]:
    keep_freed_memory()
    return [perform(replace(task, wait=True), workspace) for task in tasks]
