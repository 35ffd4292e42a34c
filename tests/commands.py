"""Running the `tta` command as a user does."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tta.runs.store import read_record

TTA = [sys.executable, "-m", "tta"]
PROJECT = Path(__file__).parent.parent


def reproduce(lab, *more):
    """The arguments that make Table 5 from the lab's 20 smoke runs."""
    folders = ["--results", str(lab.results), "--data", str(lab.data)]
    few = ["-p", "corruptions", ",".join(lab.corruptions)]
    return ["reproduce", "aea_table_05", "--scale", "smoke", *folders, *few, *more]


def run(arguments, **options):
    return subprocess.run([*TTA, *arguments], capture_output=True, text=True, **options)


def start(arguments, log, **environment):
    with log.open("w") as file:
        return subprocess.Popen(
            [*TTA, *arguments],
            stdout=file,
            stderr=file,
            start_new_session=True,
            # A background shell passes on an ignored SIGINT; a terminal does not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            env=os.environ | environment,
        )


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def record_files(lab):
    return sorted(lab.results.glob("records/*.json"))


def figures(lab):
    """All that the records measured, but for the clock."""
    return {p.name: read_record(p).batches | {"seconds": None} for p in record_files(lab)}
