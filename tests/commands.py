"""Running the `tta` command as a user does."""

import os
import re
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


def example_in(page, name):
    """The block of Python in a page of the guide that defines this class."""
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / "book/guide" / page).read_text(), re.S)
    return next(block for block in blocks if f"class {name}(" in block)


def sweep_with_zerosiam(notebooks):
    """AEA's sweep of λ as a student would change it: with the guide's method, tuned."""
    method = example_in("own_method.md", "ZeroSiam").replace("tta.check_method(ZeroSiam)", "")
    tuned = """
best = lab.tune(cifar, ZeroSiam, predictor_pace=[1.0, 5.0], agreement_weight=[0.5, 1.0])
runs["ZeroSiam"] = cifar.runs(ZeroSiam, **best)
baselines.append("ZeroSiam")
gate_runs = """
    page = (notebooks / "aea_figure_06_sweeps.py").read_text()
    page = page.replace('# %% tags=["runs"]', f'# %%\n{method}\n# %% tags=["runs"]')
    return page.replace("\ngate_runs = ", tuned) + "\n# %%\nreport.error_table(records)\n"
