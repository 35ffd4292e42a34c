"""Describe runs, compute them here or on a cluster, and read their records."""

import importlib
from typing import TYPE_CHECKING, Any

from tta.data.corruptions import CORRUPTIONS, FAMILIES, HELD_OUT
from tta.runs.benchmark import Benchmark
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.tuning import Tuning

if TYPE_CHECKING:
    from tta.launch.lab import Lab

__all__ = ["CORRUPTIONS", "FAMILIES", "HELD_OUT", "Benchmark", "Lab", "Record", "Run", "Tuning"]


def __getattr__(name: str) -> Any:
    if name == "Lab":  # it lives in `launch`, which builds on this package
        return importlib.import_module("tta.launch.lab").Lab
    raise AttributeError(f"module 'tta.runs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
