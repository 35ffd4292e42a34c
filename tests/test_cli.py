import errno
import inspect
import os
import shlex
import subprocess
import sys

import nbformat
import pytest
import torch
from commands import record_files, reproduce, run

from tta import cli
from tta.cli.book import benchmark
from tta.launch.notebooks import Notebook
from tta.runs.store import read_record
from tta.speed.measure import PARTS


@pytest.fixture
def tta(monkeypatch, capsys):
    """The command, in this process: its exit message or status, and its standard output."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["tta", *map(str, arguments)])
        monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().out

    return call


def test_the_command_under_a_table_makes_that_table(lab):
    first = run(reproduce(lab, "--jobs", "1", "-p", "batch_size", "32", "-p", "fresh", "false"))
    assert first.returncode == 0, first.stderr
    assert "EM + SFEA" in first.stdout and "batches of 32" in " ".join(first.stdout.split())
    assert "20/20" in first.stderr and "20/20" not in first.stdout
    notebook = nbformat.read(first.stdout.split("The executed notebook is ")[1].strip(), 4)
    printed = notebook.cells[-1].outputs[0].data["text/markdown"].strip().splitlines()[-1]
    (table,) = lab.results.glob("notebooks/aea_table_05_loss_terms-*_table_1.csv")
    assert str(table) in first.stdout and "\nEM + SFEA," in table.read_text("utf-8")
    assert r"\toprule" in table.with_suffix(".tex").read_text("utf-8")
    second = run(shlex.split(printed)[1:])
    assert second.stdout == first.stdout and "20/20" not in second.stderr


def test_a_page_may_choose_runs_from_its_first_results(tta, lab, tmp_path, monkeypatch):
    (page := tmp_path / "staged.py").write_text(
        f"""# %% tags=["runs"]
from tta.runs import Lab

lab = Lab(scale="smoke", results={str(lab.results)!r}, compute=False, corruptions="fog", seeds=0)
runs = {{"first": lab.benchmark("cifar10_c").runs("source")}}
if lab.records(runs):
    runs["second"] = lab.benchmark("cifar10_c").runs("bn")
"""
    )
    monkeypatch.setattr("tta.cli.reproduce.find_notebooks", lambda _: [Notebook(page)])
    assert tta("reproduce", "--results", lab.results, "--data", lab.data, "--jobs", 1)[0] == 0
    assert {r.run.method.name for r in lab.workspace.store.readable()} == {"source", "bn"}


def test_a_figure_is_written_as_a_png_and_a_pdf(tta, tmp_path):
    status, printed = tta("reproduce", "aea_figure_04", "--results", tmp_path)
    (png,) = tmp_path.glob("notebooks/*.png")
    assert status == 0 and str(png) in printed and png.read_bytes().startswith(b"\x89PNG")
    assert png.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_list_finds_every_committed_record(tta):
    status, printed = tta("list")
    pages = {name: counts for name, *counts in map(str.split, printed.splitlines()[1:])}
    assert status == 0 and pages["aea_table_05_loss_terms"] == [str(3 * 5 * 15 * 3), "0"]
    assert {missing for _, missing in pages.values()} == {"0"}


def test_a_dry_run_estimates_and_computes_nothing(tta, lab):
    lab.records({"bn": lab.benchmark("cifar10_c").runs("bn")})
    status, printed = tta(*reproduce(lab, "--dry-run", "--jobs", "2"))
    assert status == 0 and printed.split()[4:7] == ["aea_table_05_loss_terms", "4", "16"]
    assert "16 runs to do: about" in printed and len(record_files(lab)) == 4


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("aea_tabel_01", "Unknown notebook 'aea_tabel_01'"),
        ("-p batchsize 32", "Did you mean 'batch_size'"),
        ("-p batch_size", "needs a name and a value"),
        ("-p batch_size many", "batch_size is 'many'"),
        ("-p seeds [1,", "Write a list as"),
        ("--frsh", "Unknown option --frsh"),
        ("--scale tiny", "smoke, reduced, paper"),
        ("--device tpu", "Unknown device 'tpu'"),
        ("--device cuda:99", "no device 'cuda:99'"),
        ("--jobs 0", "jobs is 0"),
        ("--partition gpu", "need --slurm"),
        ("--scale reduced --fresh", "Run `tta data cifar10 --data"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(tta, lab, more, message):
    status, printed = tta(*reproduce(lab, *more.split()))
    assert status.startswith("error: ") and message in status
    assert not printed and not record_files(lab)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data cifar", "Did you mean 'cifar10'"),
        ("data cifar10 --from nowhere", "nothing at nowhere"),
        ("train resnet", "Unknown model 'resnet'"),
        ("benchmark --parts step", "Did you mean 'steps'"),
    ],
)
def test_mistakes_in_other_commands(tta, arguments, message):
    assert message in tta(*arguments.split())[0]


def test_failed_runs_are_named_and_the_status_is_not_zero(lab):
    (lab.data / "digits" / "regenerated-1" / "contrast-5.npy").mkdir(parents=True)
    result = run(reproduce(lab, "--jobs", "1"))
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "10 of 20 runs failed" in result.stderr and "tent on digits contrast" in result.stderr
    assert len(record_files(lab)) == 10


def test_a_full_disk(tta, lab, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "Free some space; the same command" in tta(*reproduce(lab, "--jobs", "1"))[0]


@pytest.mark.cuda
def test_a_notebook_runs_on_the_gpu(lab):
    assert run(reproduce(lab, "--device", "cuda")).returncode == 0
    devices = {record.provenance.device for record in lab.workspace.store.readable()}
    assert devices == {torch.cuda.get_device_name()}


def test_a_method_can_be_left_out(tta, lab):
    status, printed = tta(*reproduce(lab, "--dry-run", "--without", "aea"))
    methods = printed.split("\nmethod")[1]
    assert status == 0 and "\ntent " in methods and "\naea " not in methods
    status, printed = tta(*reproduce(lab, "--without", "aea", "--jobs", "1"))
    assert status == 0 and "executed notebook" not in printed
    done = {read_record(path).run.method.name for path in record_files(lab)}
    assert "tent" in done and "aea" not in done


def test_help_loads_no_heavy_library():
    script = "import sys, tta.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numpy", "pandas", "pydantic"} & set(loaded)


def test_the_benchmark_has_every_part_by_default():
    by_default = inspect.signature(benchmark).parameters["parts"].default.split(",")
    assert by_default == list(PARTS)
