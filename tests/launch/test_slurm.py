import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import example_in, figures, record_files, reproduce, run, start, wait_until
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tta import cli
from tta.launch.slurm import Slurm, _as_ended
from tta.runs import Lab


def test_short_runs_share_a_job_and_long_ones_do_not():
    assert Slurm().pack([2] * 100) == [list(range(100))]
    assert sorted(Slurm(minutes=60, max_parallel=1).pack([1500] * 3)) == [[0], [1], [2]]


@given(st.lists(st.floats(0.1, 3000), min_size=1, max_size=60), st.integers(1, 8))
def test_every_run_is_packed_once_within_half_the_time_limit(seconds, parallel):
    packs = Slurm(minutes=60, max_parallel=parallel).pack(seconds)
    assert sorted(index for pack in packs for index in pack) == list(range(len(seconds)))
    assert all(len(pack) == 1 or sum(seconds[k] for k in pack) < 1801 for pack in packs)


def test_without_slurm_the_remedy_is_named(lab):
    result = run(reproduce(lab, "--slurm"), env=os.environ | {"PATH": ""})
    assert result.returncode == 1 and "Use --jobs in place of --slurm" in result.stderr


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def cluster():
    if not shutil.which("sbatch"):
        pytest.skip("needs Debian's slurm-wlm")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [str(server.getsockname()[1]) for server in (a, b)]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        script = Path(__file__).with_name("one_node_slurm.sh")
        with subprocess.Popen([script, folder, *ports]) as daemons:
            try:
                wait_until(Path(folder, "slurmd.pid").exists, 30)
                wait_until(lambda: slurm("sinfo", "-h", "-o", "%T").strip() == "idle", 60)
                yield
            finally:
                daemons.terminate()


@pytest.mark.slow
def test_an_array_gives_the_records_of_a_local_run(cluster, lab, monkeypatch):
    monkeypatch.setattr("tta.launch.slurm._WORTH_A_JOB", 1e-6)  # or one job would take them all
    assert run(reproduce(lab, "--jobs", "1")).returncode == 0
    local = figures(lab)
    shutil.rmtree(lab.results)  # the cluster trains the model too
    options = ["--partition", "debug", "--time", "20", "--max-parallel", "2"]
    result = CliRunner().invoke(cli.app, [*map(str, reproduce(lab, "--slurm", *options))])
    assert result.exit_code == 0, result.exception
    assert figures(lab) == local
    jobs = slurm("scontrol", "show", "job")
    assert "TimeLimit=00:20:00" in jobs
    assert 2 <= jobs.count("ArrayTaskId=") < len(local)


@pytest.mark.slow
def test_a_notebooks_class_and_module_run_on_the_cluster(cluster, lab, monkeypatch):
    monkeypatch.setattr("tta.launch.slurm._WORTH_A_JOB", 1e-6)  # or one job would take them all
    cell = """
import tta, torch
class Mine(tta.Learner):
    class Options(tta.Learner.Options):
        weight: float = 2.0
    def loss(self, logits):
        return self.options.weight * tta.losses.entropy(logits) + self.features.mean()
class Net(torch.nn.Sequential):
    pass
net = Net(torch.nn.BatchNorm2d(3), torch.nn.Flatten(), torch.nn.Linear(768, 10))
"""
    exec(cell, notebook := {"__name__": "__main__"})
    runs = {"": lab.benchmark("cifar10_c").replace(model=notebook["net"]).runs(notebook["Mine"])}
    settings = {"partition": "debug", "max_parallel": 2}
    there = Lab(**dict(lab) | {"slurm": settings, "results": lab.results / "other"})
    here, there = ([r.batches["entropy"] for r in each.records(runs)[""]] for each in (lab, there))
    jobs = slurm("scontrol", "show", "job")
    assert here == there and "Partition=debug" in jobs and "ArrayTaskThrottle=2" in jobs


@pytest.mark.slow
def test_a_users_notebook_runs_on_the_cluster(cluster, lab, tmp_path):
    method = example_in("own_method.md", "ZeroSiam").replace("tta.check_method(ZeroSiam)", "")
    runs = "lab.records({'': lab.benchmark('cifar10_c').runs(ZeroSiam)})"
    cells = [method, f"lab = tta.runs.Lab.of('mine', globals())\n{runs}"]
    (path := tmp_path / "mine.py").write_text("".join(f"# %%\n{cell}\n" for cell in cells))
    _, _, *flags = reproduce(lab, "--slurm", "--time", "17")
    result = run(["reproduce", str(path), *flags])
    assert result.returncode == 0, result.stderr
    assert "TimeLimit=00:17:00" in slurm("scontrol", "show", "job")
    assert len(figures(lab)) == 4  # so the kernel found the cluster's records, and made no others


@pytest.mark.slow
@pytest.mark.parametrize("option", [["--partition", "nowhere"], ["--gpus", "1"]])
def test_a_refusal_is_one_message(cluster, lab, option):
    result = run(reproduce(lab, "--slurm", *option))
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "SLURM refused the jobs" in result.stderr


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs(cluster, lab, tmp_path):
    command = start(
        reproduce(lab, "--slurm", "-p", "seeds", str(list(range(50)))), tmp_path / "log"
    )
    wait_until(lambda: record_files(lab))
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(60) == 130
    wait_until(lambda: not slurm("squeue", "-h"), 90)
    assert 0 < len(figures(lab)) < 500


@pytest.mark.slow
def test_a_cancelled_job_is_reported_and_the_same_command_continues(cluster, lab, tmp_path):
    arguments = reproduce(lab, "--slurm", "--max-parallel", "1", "--time", "900")
    arguments += ["-p", "seeds", str(list(range(10)))]
    command = start(arguments, log := tmp_path / "log")
    wait_until(lambda: record_files(lab))
    slurm("scancel", "--name=tta")
    assert command.wait(120) == 1 and "ended early" in log.read_text()
    assert run(arguments).returncode == 0 and len(figures(lab)) == 100


@pytest.mark.slow
def test_a_run_longer_than_the_time_limit_continues_in_the_next_job(cluster, lab):
    cell = """
import time, tta
class Slow(tta.Learner):
    def loss(self, logits):
        time.sleep(3 if len(logits) == 16 else 0)
        return tta.losses.entropy(logits)
"""
    exec(cell, notebook := {"__name__": "__main__"})
    stream = lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0], batch_size=16)
    stream = stream.replace(images=128)
    one_minute = Lab(**dict(lab) | {"slurm": {"minutes": 1, "memory": 1}})
    before = slurm("scontrol", "show", "job").count("TimeLimit=00:01:00")
    (broken,) = one_minute.records({"": stream.runs(notebook["Slow"], lr=0.01)})[""]
    (whole,) = lab.records({"": stream.runs("tent", lr=0.01)})[""]
    assert broken.batches | {"seconds": None} == whole.batches | {"seconds": None}
    jobs = slurm("scontrol", "show", "job")
    assert jobs.count("TimeLimit=00:01:00") >= before + 2 and "MinMemoryNode=1G" in jobs


def test_a_result_that_shows_up_late_on_a_shared_disk_is_not_lost(tmp_path, monkeypatch):
    seconds, commands = [], []

    def sleep(_):
        seconds.append(1)
        if len(seconds) == 35:  # 25 s after the queue was found empty
            (tmp_path / "late").touch()

    def squeue(command, **_):
        commands.append(command)
        return SimpleNamespace(returncode=0, stdout="")

    monkeypatch.setattr("tta.launch.slurm.time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr("tta.launch.slurm.subprocess", SimpleNamespace(run=squeue))
    jobs = [
        SimpleNamespace(
            job_id=name, paths=SimpleNamespace(result_pickle=tmp_path / name), result=lambda: "done"
        )
        for name in ("killed", "late")
    ]
    ended = [(job.job_id, result) for job, result in _as_ended(jobs)]
    assert ended == [("late", "done"), ("killed", None)] and "--all" in commands[0]
