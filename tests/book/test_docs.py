"""The guide and the README say what the code and the records do."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
from commands import PROJECT
from typer.testing import CliRunner

from tta import cli, report
from tta.adapter.registry import _BASES, METHODS
from tta.runs import Lab

GUIDE = PROJECT / "book" / "guide"


@pytest.mark.parametrize("page", ["adapting.md", "own_method.md", "benchmarks.md"])
def test_the_examples_run(tmp_path, page):
    blocks = re.findall(r"```python\n(.*?)```", (GUIDE / page).read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text("\n".join(blocks))
    result = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert blocks and result.returncode == 0, result.stderr.decode()


def printed_commands():
    pages = [PROJECT / "README.md", *GUIDE.glob("*.md"), *PROJECT.glob("notebooks/*.py")]
    text = "\n".join(page.read_text() for page in pages)
    lines = re.findall(r"^(?:# )?(?:\.venv/bin/)?tta (.*?)(?: [>#] .*)?$", text, re.M)
    return sorted({line.strip() for line in lines})


@pytest.mark.parametrize("line", printed_commands())
def test_a_printed_command_parses_and_plans(line):
    name, *arguments = shlex.split(line)
    typer.main.get_command(cli.app).commands[name].make_context(name, list(arguments))
    if name == "reproduce" and not {"--slurm", "cuda", "mine/sweep.py"} & set(arguments):
        result = CliRunner().invoke(cli.app, [name, *arguments, "--dry-run"])
        assert result.exit_code == 0 and "missing" in result.stdout


def test_every_method_and_option_is_in_the_guide():
    text = (GUIDE / "methods.md").read_text()
    classes = [*METHODS.values(), *(m for bases in _BASES.values() for m in bases.values())]
    names = {*METHODS, *(option for method in classes for option in method.Options.model_fields)}
    assert not {name for name in names if f"`{name}`" not in text}


@pytest.mark.parametrize(
    ("label", "method", "options"),
    [
        ("Source", "source", {}),
        ("BN", "bn", {}),
        ("TENT", "tent", {}),
        ("EM + SFEA", "aea", {"lcs_weight": 0}),
        ("AEA", "aea", {}),
    ],
)
def test_the_readmes_table_is_the_records(label, method, options):
    lab = Lab(compute=False)
    both = lab.benchmark("cifar10_c"), lab.benchmark("cifar10_c_full_training", "baseline")
    tables = (report.error_table(lab.records({label: b.runs(method, **options)})) for b in both)
    brief, full = (table.cells.loc[label, "Mean"] for table in tables)
    assert f"| {label} | {brief} | {full} |" in (PROJECT / "README.md").read_text()


def test_the_readmes_margins_are_the_records():
    lab, text = Lab(compute=False), " ".join((PROJECT / "README.md").read_text().split())
    rows = report.blocks(
        lab.records({k: x for k, x in lab.runs_of("front_page").items() if len(k) == 2})
    )
    margins = [
        report.margin(rows["aea_table_05", "CIFAR-10-C, AEA's ResNet-20"], "AEA", "TENT"),
        report.margin(rows["what_helps", "ResNet-20, CIFAR-10"], "AEA", "TENT"),
        report.margin(rows["aea_table_09", "main"], "AEA", "TENT"),
        report.margin(rows["aea_table_09", "four"], "AEA, tuned", "TENT, tuned"),
        report.margin(rows["retta_table_01", "imagenet"], "ReTTA", "DeYO"),
    ]
    assert re.findall(r"[+−]\d\.\d+ ± \d\.\d+", text) == [margin.text() for margin in margins]
    assert f"with {len(METHODS) - 2} published" in text  # all but Source and steady


def test_the_default_keeps_the_gain_of_resnet_50_under_noise():
    lab = Lab(compute=False)
    noise = lab.benchmark("imagenet_c", "sweep", images=1920).replace(
        corruptions=["gaussian_noise"], protocol="standard", watched=True
    )
    rows = lab.records({m: noise.runs(m) for m in ("source", "bn", "aea", "roid", "steady")})
    gains = {m: record.accuracy - rows["source"][0].accuracy for m, (record,) in rows.items()}
    assert gains["steady"] >= 0.9 * max(gains.values()) > 0
