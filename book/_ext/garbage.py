"""Less time in Python's garbage collector, for processes that mostly read records."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Make Python look for unused objects less often, for the rest of this process.

    A full search is slow, because it visits all of PyTorch's objects and every open record.
    Do not call this before long runs: tensors that wait to be collected would fill the memory.
    """
    gc.set_threshold(100_000)  # new objects between collections; Python 3.11 has 700
    atexit.register(gc.freeze)  # skips the last collection, of memory that is freed anyway
