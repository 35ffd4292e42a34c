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
        title, make = _PARTS.get(name, (part.get("title", name), _as_stored))
        lines, text = make(part["rows"])
        cells = pd.DataFrame.from_dict(lines, orient="index").loc[list(lines)]
        formats = dict.fromkeys(cells, "{:,.2f}") | {"ms per batch": "{:,.1f}"}
        caption = f"{part.get('caption', text)} {_describe(part['machine'])}"
        tables[name] = Table(cells, caption, title=title, formats=formats)
    return tables


def _describe(machine: dict[str, Any]) -> str:
    threads = f"{machine['threads']} CPU threads" if machine["threads"] > 1 else "1 CPU thread"
    unmeasured = "" if machine["bfloat16"] else " It has no bfloat16 instructions."
    return f"{machine['device']}, {threads}, PyTorch {machine['versions']['torch']}.{unmeasured}"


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


def _methods(rows: Timings) -> tuple[Lines, str]:
    tent = next(row for row in rows if row["method"] == "tent")
    lines = {
        METHODS[row["method"]].title: {
            "ms per batch": 1000 * np.median(row["seconds"]),
            "time against TENT": np.median(np.divide(row["seconds"], tent["seconds"])),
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


def _as_stored(rows: Timings) -> tuple[Lines, str]:
    """For any other part. A row starts with its name, and each list of times becomes its median."""
    cells = pd.json_normalize(rows)
    cells = cells.map(lambda x: 1000 * np.median(x) if isinstance(x, list) else x)
    return cells.set_index(cells.columns[0]).to_dict("index"), "Times are medians, in ms."


def _sweep(rows: Timings) -> tuple[Lines, str]:
    plain, lines = rows[0], {}
    for row in rows:
        differences = pd.Series(row["errors"]) - pd.Series(plain["errors"])
        lines[row["path"]] = {
            "seconds": row["seconds"],
            "speed-up": plain["seconds"] / row["seconds"],
            "mean error, %": pd.Series(row["errors"]).mean(),
            "against plain": differences.mean(),
            "worst stream": differences.abs().max(),
        }
    return lines, (
        f"AEA with {plain['network']} on {len(plain['errors'])} corruptions of {plain['images']:,} "
        "images each. The plain loop is one process with every thread; ours has several "
        "workers, and its first row includes their start-up. The last two columns are differences "
        "in error, in points."
    )


_PARTS = {
    "steps": ("Time of one step", _steps),
    "methods": ("Each method's time and memory", _methods),
    "sweep": ("Time and error of a whole sweep", _sweep),
}
