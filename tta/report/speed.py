"""The figures of `tta benchmark` as tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tta.adapter.registry import METHODS
from tta.files import COMMITTED
from tta.report.table import Measured, Table
from tta.speed.measure import Timings, read_speeds


def speed_tables(path: Path | None = None, *, gpu: bool = False) -> dict[str, Table]:
    """A table for each part that `tta benchmark` has measured; by default, the book's.

    The book has one file for a CPU, and one for a `gpu`.
    """
    path = path or COMMITTED / ("benchmark_gpu.json" if gpu else "benchmark.json")
    makers = {
        "steps": _steps,
        "fused_norm": _fused_norm,
        "methods": _methods,
        "sweep": _sweep,
        "checks": _checks,
        "score_matching": _score_matching,
    }
    return {
        name: makers[name](part["rows"], _describe(part["machine"]))
        for name, part in read_speeds(path).items()
    }


def _describe(machine: dict[str, Any]) -> str:
    threads = f"{machine['threads']} CPU threads" if machine["threads"] > 1 else "1 CPU thread"
    unmeasured = "" if machine["bfloat16"] else " It has no bfloat16 instructions."
    return f"{machine['device']}, {threads}, PyTorch {machine['versions']['torch']}.{unmeasured}"


def _shown(value: Any, form: str) -> Measured:
    return Measured(float(value), form.format(value))


def _ratio(seconds: list[float], other: list[float]) -> float:
    return float(np.median(np.divide(seconds, other)))


def _steps(rows: Timings, machine: str) -> Table:
    seconds = {(row["network"], row["method"], row["path"]): row["seconds"] for row in rows}
    lines = {}
    for row in rows:
        network, method, path = row["network"], row["method"], row["path"]
        gains = np.divide(seconds[network, method, "plain"], row["seconds"])
        label = f"{path} (auto)" if row["auto"] else path
        lines[network, METHODS[method].title, label] = {
            "ms per batch": _shown(1000 * np.median(row["seconds"]), "{:,.1f}"),
            "speed-up": _shown(np.median(gains), "{:.2f}×"),
            "range": f"{gains.min():.2f}–{gains.max():.2f}",
            "time against TENT": _shown(
                _ratio(row["seconds"], seconds[network, "tent", path]), "{:.2f}×"
            ),
            "rounds": len(gains),
        }
    text = "One step on 64 images. A ratio is the median over rounds, each of which times every row"
    return Table(
        pd.DataFrame(lines).T, f"{text} of a network once. {machine}", title="Time of one step"
    )


def _fused_norm(rows: Timings, machine: str) -> Table:
    lines = {}
    for row in rows:
        low, median, high = np.percentile(np.divide(row["in_steps"], row["fused"]), [25, 50, 75])
        lines[row["network"]] = {
            "without it, ms": _shown(1000 * np.median(row["in_steps"]), "{:,.0f}"),
            "with it, ms": _shown(1000 * np.median(row["fused"]), "{:,.0f}"),
            "speed-up": _shown(median, "{:.2f}×"),
            "middle half": f"{low:.2f}–{high:.2f}",
        }
    text = f"A TENT step on 64 images in float32; medians of {len(rows[0]['fused'])} rounds."
    return Table(pd.DataFrame(lines).T, f"{text} {machine}", title="What the fused norm gains")


def _methods(rows: Timings, machine: str) -> Table:
    tent = next(row for row in rows if row["method"] == "tent")
    lines = {
        METHODS[row["method"]].title: {
            "ms per batch": _shown(1000 * np.median(row["seconds"]), "{:,.0f}"),
            "time against TENT": _shown(_ratio(row["seconds"], tent["seconds"]), "{:.2f}×"),
            "peak MiB": _shown(row["bytes"] / 2**20, "{:,.0f}"),
            "memory against TENT": _shown(row["bytes"] / tent["bytes"], "{:.2f}×"),
        }
        for row in rows
    }
    text = (
        f"{tent['network']} on the first batches of a Gaussian-noise stream, 64 images each, in "
        f"float32 under the standard protocol; medians of {len(tent['seconds'])} rounds. Memory is "
        "the most that PyTorch allocated at once, from making the adapter to its second batch."
    )
    return Table(pd.DataFrame(lines).T, f"{text} {machine}", title="Each method's time and memory")


def _score_matching(rows: Timings, machine: str) -> Table:
    lines = {}
    for row in rows:
        times, added = row["seconds"], row["added_bytes"]
        lines[row["network"]] = {
            "TENT, ms": _shown(1000 * np.median(times["tent"]), "{:,.0f}"),
            "by jets": _shown(_ratio(times["printed"], times["tent"]), "{:.1f}×"),
            "by jets, corrected sign": _shown(_ratio(times["jets"], times["tent"]), "{:.1f}×"),
            "by the definition": _shown(_ratio(times["definition"], times["tent"]), "{:.1f}×"),
            **{f"MiB at {batch}": _shown(size / 2**20, "{:,.0f}") for batch, size in added.items()},
        }
    text = (
        "ReTTA's time against TENT's, on 64 images that are all kept, with random weights; medians "
        f"of {len(rows[0]['seconds']['tent'])} rounds. MiB is the most that score matching adds to "
        "the memory of DeYO with TCC, at that batch size."
    )
    return Table(pd.DataFrame(lines).T, f"{text} {machine}", title="The cost of score matching")


def _checks(rows: Timings, machine: str) -> Table:
    lines = {
        row["network"]: {
            "TENT's step, ms": _shown(1000 * np.median(row["step"]), "{:,.1f}"),
            "its checks, ms": _shown(1000 * np.median(row["checks"]), "{:.2f}"),
            "share": _shown(100 * _ratio(row["checks"], row["step"]), "{:.1f} %"),
        }
        for row in rows
    }
    text = f"Medians of {len(rows[0]['step'])} rounds, on 64 images in float32."
    return Table(pd.DataFrame(lines).T, f"{text} {machine}", title="The cost of the checks")


def _sweep(rows: Timings, machine: str) -> Table:
    plain = next(row for row in rows if row["path"] == "plain")
    lines = {}
    for row in rows:
        differences = pd.Series(row["errors"]) - pd.Series(plain["errors"])
        lines[row["path"]] = {
            "seconds": _shown(row["seconds"], "{:,.0f}"),
            "speed-up": _shown(plain["seconds"] / row["seconds"], "{:.2f}×"),
            "mean error, %": _shown(np.mean(list(row["errors"].values())), "{:.2f}"),
            "against plain": _shown(differences.mean(), "{:+.2f}"),
            "worst stream": _shown(differences.abs().max(), "{:.2f}"),
        }
    text = (
        f"AEA with {plain['network']} on {len(plain['errors'])} corruptions of {plain['images']:,} "
        "images each. The plain loop is one process with every thread; ours has several "
        "workers, and its first row includes their start-up. The last two columns are differences "
        "in error, in points."
    )
    return Table(
        pd.DataFrame(lines).T, f"{text} {machine}", title="Time and error of a whole sweep"
    )
