"""Where files live, and how to write one so that no reader ever sees half of it."""

import errno
import glob
import hashlib
import importlib.util
import os
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parent
_SHIPPED = (_PACKAGE / "notebooks").is_dir()  # a wheel carries the notebooks and results

PROJECT = Path.cwd() if _SHIPPED else _PACKAGE.parent
"""The checkout, or where an installed copy is run."""

_IN_CLONE = any(PROJECT.glob("notebooks/aea_*.py"))

NOTEBOOKS = (PROJECT if _IN_CLONE else _PACKAGE) / "notebooks"
RESULTS = PROJECT / "results"
COMMITTED = RESULTS if _IN_CLONE else _PACKAGE / "results"
"""Holds the records, checkpoints and benchmark that come with the project."""


def cache_dir() -> Path:
    """The default home of datasets and of anything else that can be rebuilt."""
    return user_cache_path("energy-tta")


def short_hash(text: str) -> str:
    """Sixteen hex digits, to name a file by what it holds."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def tensor_bytes(tensor: Any) -> bytes:
    import torch  # `tta --help` loads this file, and must not wait for PyTorch

    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()


def weight_hash(state: Mapping[str, Any]) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(state.items()):
        if hasattr(tensor, "detach"):  # a module may add other values to its state
            content.update(name.encode() + tensor_bytes(tensor))
    return content.hexdigest()[:16]


def file_hash(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(path: Path, wait: bool = True) -> Iterator[None]:
    """Be the only process making `path`, or raise `filelock.Timeout` if told not to `wait`.

    The system frees the lock of a killed process. What it half wrote is cleared here.
    """
    lock = path.parent / ".locks" / path.name
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, timeout=-1 if wait else 0):
        for stale in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            stale.unlink(missing_ok=True)
        yield


def is_library(module_name: str | None) -> bool:
    """Whether a module is installed, and so not code that its user is editing."""
    package = (module_name or "").partition(".")[0]
    if package == "tta" or package in sys.builtin_module_names:
        return True
    if package in ("", "__main__", "__mp_main__"):
        return False
    if module := sys.modules.get(package):
        places = [getattr(module, "__file__", None), *vars(module).get("__path__", ())]
    else:
        spec = importlib.util.find_spec(package)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    if not (place := next(filter(None, places), None)) or place == "frozen":
        return package in sys.stdlib_module_names
    return Path(place).is_relative_to(sysconfig.get_path("stdlib")) or any(
        part in ("site-packages", "dist-packages") for part in Path(place).parts
    )
