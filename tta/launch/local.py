"""Running tasks on this machine, in worker processes spread over its GPUs."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pickle import PicklingError

import torch

from tta.hardware import choose_device
from tta.launch.estimates import memory_of
from tta.launch.tasks import Outcome, Task, perform
from tta.models.recipes import Recipe
from tta.runs.run import Run
from tta.runs.workspace import Workspace
from tta.workers import keep_freed_memory, reused_worker

_MOST_ON_A_GPU = 4
_SAFETY = 1.5  # on an estimate of memory


@dataclass(frozen=True)
class Local:
    jobs: int | None = None  # None: one for each core, or as many as the GPUs have room for

    def parallel(self, workspace: Workspace, runs: Sequence[Run] = ()) -> int:
        kind, cores = choose_device(workspace.device).type, torch.get_num_threads()
        if self.jobs or kind != "cuda":
            return self.jobs or (min(cores, 16) if kind == "cpu" else 1)
        gpus = _gpus(workspace.device)
        if not runs or any(run.timed_on for run in runs):  # a neighbour would spoil its clock
            return len(gpus)
        free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
        fit = int(free / (_SAFETY * max(map(memory_of, runs))))
        return len(gpus) * max(1, min(fit, cores // len(gpus), _MOST_ON_A_GPU))

    def train(self, workspace: Workspace, name: str, recipe: Recipe) -> None:
        keep_freed_memory()
        workspace.train_model(name, recipe)

    def perform(self, tasks: list[Task], workspace: Workspace) -> Generator[Outcome, None, None]:
        """Outcomes as they come. A task that another command holds goes last, and then waits."""
        queue = deque(tasks)
        count = min(self.parallel(workspace, [task.run for task in tasks]), len(tasks))
        if any(task.run.in_doubt for task in tasks):  # its code exists only in this process
            count = 1
        outcomes = _in_workers(queue, workspace, count) if count > 1 else _here(queue, workspace)
        for outcome in outcomes:
            if outcome.state == "busy":
                queue.append(Task(outcome.task.run, wait=True))
            else:
                yield outcome


def _gpus(device: str) -> list[str]:
    return [device] if ":" in device else [f"cuda:{k}" for k in range(torch.cuda.device_count())]


def spread(workspace: Workspace, count: int) -> list[Workspace]:
    """A workspace for each worker, taking the visible GPUs in turn."""
    kind = choose_device(workspace.device).type
    devices = _gpus(workspace.device) if kind == "cuda" else [kind]
    return [replace(workspace, device=devices[k % len(devices)]) for k in range(count)]


def _here(queue: deque[Task], workspace: Workspace) -> Generator[Outcome, None, None]:
    keep_freed_memory()
    while queue:
        yield perform(queue.popleft(), workspace)


def _in_workers(queue: deque[Task], workspace: Workspace, count: int) -> Iterator[Outcome]:
    # An executor for each worker: one that dies takes only its own task with it.
    threads = max(1, torch.get_num_threads() // count)
    with ExitStack() as stack:
        idle = [
            (stack.enter_context(reused_worker(threads)), place)
            for place in spread(workspace, count)
        ]
        running: dict[Future[Outcome], tuple[Task, Executor, Workspace]] = {}
        while queue or running:
            while queue and idle:
                task, (pool, place) = queue.popleft(), idle.pop()
                running[pool.submit(perform, task, place)] = task, pool, place
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, pool, place = running.pop(future)
                try:
                    outcome = future.result()
                except (BrokenExecutor, PicklingError) as error:
                    died = "Its worker died, perhaps for lack of memory. Try fewer --jobs."
                    outcome = Outcome(
                        task, "failed", died if isinstance(error, BrokenExecutor) else str(error)
                    )
                    pool = stack.enter_context(reused_worker(threads))
                idle.append((pool, place))
                yield outcome
