"""Describe runs, compute them here or on a cluster, and read their records."""

from tta.runs.lab import Lab
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.scales import Benchmark

__all__ = ["Benchmark", "Lab", "Record", "Run"]
