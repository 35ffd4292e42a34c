"""Less time in Python's garbage collector, for processes that mostly read records."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Each full collection visits all of PyTorch's objects, and every record that is open.

    Not for a process that makes long runs, where uncollected tensors would fill the memory.
    """
    gc.set_threshold(100_000)  # new objects between collections; Python 3.11 has 700
    atexit.register(gc.freeze)  # skips the last collection, of memory that is freed anyway
