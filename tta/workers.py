"""Worker processes that are tuned for this work and never outlive their parent."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loky
import torch

_IDLE_SECONDS = 60
_waiting: list[tuple[object, Any]] = []  # idle workers, and the surroundings that each started in


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the system, only to fault them in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**30)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _new_worker(threads: int, idle_seconds: float | None = None) -> Any:
    # Libraries read this as they load; an idle OpenMP thread would spin on another worker's core.
    environment = {"OMP_NUM_THREADS": str(threads)}
    return loky.ProcessPoolExecutor(
        1,
        timeout=idle_seconds,
        initializer=_start,
        initargs=(threads, os.getpid()),
        env=environment,
    )


@contextmanager
def worker(threads: int) -> Iterator[Executor]:
    """One process, killed when the block ends. It can run functions defined in a notebook."""
    pool = _new_worker(threads)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def reused_worker(threads: int) -> Iterator[Executor]:
    """As `worker`, but after a block that ends well it waits a minute for another.

    It serves only a process whose surroundings are those that it was started in.
    """
    surroundings = (threads, os.getpid(), Path.cwd(), list(sys.path), dict(os.environ))
    pool = None
    while _waiting and pool is None:
        started_in, pool = _waiting.pop()
        if started_in != surroundings or pool._flags.broken:
            pool.shutdown(kill_workers=True)
            pool = None
    pool = pool or _new_worker(threads, _IDLE_SECONDS)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    _waiting.append((surroundings, pool))


def _start(threads: int, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
    torch.set_num_threads(threads)
    keep_freed_memory()
    # loky would restart a worker whose memory grows by 300 MB, as a first batch's does.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _exit_without(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
