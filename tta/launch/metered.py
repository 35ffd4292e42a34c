"""A run whose result is its peak memory, measured in a process that has done nothing else."""

import torch

from tta.launch.meters import peak_bytes
from tta.runs.loop import device_of, execute
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.workspace import Workspace
from tta.workers import worker


def execute_metered(run: Run, workspace: Workspace) -> Record:
    with worker(torch.get_num_threads()) as fresh:
        return fresh.submit(_metered, run, workspace).result()


def _metered(run: Run, workspace: Workspace) -> Record:
    made: list[Record] = []
    peak = peak_bytes(lambda: made.append(execute(run, workspace)), device_of(run, workspace))
    return made[0].model_copy(update={"peak_mib": round(peak / 2**20, 1)})
