"""The figures of `tta benchmark` as tables."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tta.adapter.registry import METHODS
from tta.errors import InputError
from tta.files import COMMITTED
from tta.report.table import Table
from tta.report.wording import listed

FORMAT = 1
Timings = list[dict[str, Any]]
Lines = dict[Any, dict[str, Any]]


def read_speeds(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version, parts = int(content["format"]), dict(content["parts"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} holds no benchmark. `tta benchmark` writes one where there is no file."
        ) from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade energy-tta to read it.")
    return parts


def speed_tables(path: Path | None = None, *, gpu: bool = False) -> dict[str, Table]:
    """A table for each part that `tta benchmark` has measured; by default, the book's.

    The book has one file for a CPU, and one for a `gpu`.
    """
    path = path or COMMITTED / ("benchmark_gpu.json" if gpu else "benchmark.json")
    tables = {}
    for name, part in read_speeds(path).items():
        title, make = _PARTS[name]
        lines, text = make(part["rows"])
        cells = pd.DataFrame.from_dict(lines, orient="index").loc[list(lines)]
        formats = dict.fromkeys(cells, "{:,.2f}") | {"ms per batch": "{:,.1f}"}
        caption = f"{text} {_describe(part['machine'])}"
        tables[name] = Table(cells, caption, title=title, formats=formats)
    return tables


def _describe(machine: dict[str, Any]) -> str:
    threads = f"{machine['threads']} CPU threads" if machine["threads"] > 1 else "1 CPU thread"
    unmeasured = "" if machine["bfloat16"] else " It has no bfloat16 instructions."
    return f"{machine['device']}, {threads}, PyTorch {machine['versions']['torch']}.{unmeasured}"


def _ratio(seconds: list[float], other: list[float]) -> float:
    return float(np.median(np.divide(seconds, other)))


def _steps(rows: Timings) -> tuple[Lines, str]:
    lines = {}
    for row in rows:
        network, method, path = row["network"], row["method"], row["path"]
        rivals = [r for r in rows if (r["network"], r["method"]) == (network, method)]
        fastest = min((r["seconds"] for r in rivals if "plain" in r["path"]), key=np.median)
        gains = np.divide(fastest, row["seconds"])
        label = path if "plain" in path else f"ours, {path}{' (auto)' if row['auto'] else ''}"
        lines[f"{METHODS[method].title}, {network}", label] = {
            "ms per batch": 1000 * np.median(row["seconds"]),
            "speed-up": np.median(gains),
            "range": f"{gains.min():.2f}–{gains.max():.2f}",
            "rounds": len(gains),
        }
    return lines, (
        "One step on 64 images. A speed-up is over the fastest plain loop. It is the median over "
        "rounds, each of which times every row of a network once."
    )


def _interfaces(rows: Timings) -> tuple[Lines, str]:
    lines: Lines = {what.replace("_", " "): {} for what in rows[0]["seconds"]}
    for row in rows:
        for line, seconds in zip(lines.values(), row["seconds"].values(), strict=True):
            line[f"{row['side']} px, ms"] = 1000 * seconds
            line[f"{row['side']} px, ratio"] = seconds / row["seconds"]["the plain loop"]
    inputs = ("{network} on {images} images in batches of {batch_size}".format(**r) for r in rows)
    return lines, (
        "Time for each image in float32, and its ratio to that of TENT's plain loop in "
        "channels-last. For that loop and for TENT's later batches we give the fastest batch. "
        f"The others were timed once. The inputs are {listed(inputs)}."
    )


def _methods(rows: Timings) -> tuple[Lines, str]:
    tent = next(row for row in rows if row["method"] == "tent")
    lines = {
        METHODS[row["method"]].title: {
            "ms per batch": 1000 * np.median(row["seconds"]),
            "time against TENT": _ratio(row["seconds"], tent["seconds"]),
            "peak MiB": round(row["bytes"] / 2**20),
            "memory against TENT": row["bytes"] / tent["bytes"],
        }
        for row in rows
    }
    return lines, (
        f"{tent['network']} on the first batches of a Gaussian-noise stream, 64 images each, in "
        f"float32 under the standard protocol; medians of {len(tent['seconds'])} rounds. Memory is "
        "the most that PyTorch allocated at once, from making the adapter to its second batch."
    )


def _score_matching(rows: Timings) -> tuple[Lines, str]:
    lines = {}
    for row in rows:
        times, added = row["seconds"], row["added_bytes"]
        lines[row["network"]] = {
            "TENT, ms": 1000 * np.median(times["tent"]),
            "by jets": _ratio(times["printed"], times["tent"]),
            "by jets, corrected sign": _ratio(times["jets"], times["tent"]),
            "by the definition": _ratio(times["definition"], times["tent"]),
            **{f"MiB at {batch}": round(size / 2**20) for batch, size in added.items()},
        }
    return lines, (
        "ReTTA's time against TENT's, on 64 images that are all kept, with random weights; medians "
        f"of {len(rows[0]['seconds']['tent'])} rounds. MiB is the most that score matching adds to "
        "the memory of DeYO with TCC, at that batch size."
    )


def _two_ways(rows: Timings) -> tuple[Lines, str]:
    lines = {}
    for row in rows:
        (first, seconds), (second, other) = (item for item in row.items() if item[0] != "network")
        lines[row["network"]] = {
            f"{first}, ms": 1000 * np.median(seconds),
            f"{second}, ms": 1000 * np.median(other),
            f"{second} over {first}": _ratio(other, seconds),
        }
    return lines, f"TENT on 64 images in float32; medians of {len(seconds)} rounds."


def _errors(row: dict[str, Any], reference: dict[str, Any]) -> dict[str, float]:
    differences = pd.Series(row["errors"]) - pd.Series(reference["errors"])
    return {
        "mean error, %": pd.Series(row["errors"]).mean(),
        f"against {reference['path'].partition(',')[0]}": differences.mean(),
        "worst stream": differences.abs().max(),
    }


def _sweep(rows: Timings) -> tuple[Lines, str]:
    plain = rows[0]
    lines = {
        row["path"]: {"seconds": row["seconds"], "speed-up": plain["seconds"] / row["seconds"]}
        | _errors(row, plain)
        for row in rows
    }
    return lines, (
        f"AEA with {plain['network']} on {len(plain['errors'])} corruptions of {plain['images']:,} "
        "images each. The plain loop is one process with every thread; ours has several "
        "workers, and its first row includes their start-up. The last two columns are differences "
        "in error, in points."
    )


def _precision(rows: Timings) -> tuple[Lines, str]:
    lines = {
        (row["network"], METHODS[row["method"]].title): _errors(row, exact)
        for exact, row in zip(rows[::2], rows[1::2], strict=True)
    }
    devices = (f"{row['path']} on {row['device']}" for row in rows)
    return lines, (
        f"In bfloat16, on {len(rows[0]['errors'])} corruptions of {rows[0]['images']:,} ImageNet "
        "images each, with one seed. The last two columns are differences in error, in points. "
        f"The runs are in {listed(devices)}. This table was put together on"
    )


_PARTS = {
    "steps": ("Time of one step", _steps),
    "interfaces": ("Time of each interface", _interfaces),
    "methods": ("Each method's time and memory", _methods),
    "score_matching": ("The cost of score matching", _score_matching),
    "checks": ("The cost of the checks", _two_ways),
    "fused_norm": ("A fused norm layer", _two_ways),  # stored files have it
    "sweep": ("Time and error of a whole sweep", _sweep),
    "precision": ("Error in each precision", _precision),
}
