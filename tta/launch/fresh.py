"""Recomputing records in a way that can be interrupted and continued."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tta.files import atomic_write, short_hash
from tta.runs.run import Run
from tta.runs.workspace import Workspace


@contextmanager
def not_yet_redone(runs: list[Run], workspace: Workspace) -> Iterator[list[Run]]:
    """The runs whose old records still stand. A note of those lasts until the block succeeds."""

    def stamp(run: Run) -> int | None:
        path = workspace.store.path(run)
        return path.stat().st_mtime_ns if path.exists() else None

    keys = " ".join(sorted(run.key for run in runs))
    note = workspace.scratch / f"fresh-{short_hash(keys)}.json"
    try:
        old = json.loads(note.read_bytes())
        print(f"Continuing an unfinished --fresh. Delete {note} to start over.", file=sys.stderr)
    except FileNotFoundError:
        old = {run.key: stamp(run) for run in runs}
        with atomic_write(note) as file:
            file.write(json.dumps(old).encode())
    yield [run for run in runs if stamp(run) in (None, old[run.key])]
    note.unlink(missing_ok=True)
