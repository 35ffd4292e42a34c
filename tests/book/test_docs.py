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
from tta.launch.notebooks import find_notebooks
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
    if name == "reproduce" and "--slurm" not in arguments and "mine/sweep.py" not in arguments:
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

    def lead(benchmark, higher, lower, options=lambda method: {}):
        runs = {method: benchmark.runs(method, **options(method)) for method in (higher, lower)}
        return report.margin(lab.records(runs), higher, lower)

    ours, resnet20 = lab.benchmark("cifar10_c"), lab.benchmark("cifar10_c_resnet20", "baseline")
    resnet56 = lab.benchmark("cifar100_c_resnet56", "baseline")

    def tuned_lead(benchmark):
        rates = lab.tuning(benchmark, {m: (m, {}) for m in ("tent", "aea")}, (3e-4, 0.03)).best
        return lead(benchmark, "aea", "tent", rates.get)

    def tuned_on_imagenet(name):
        four, both = lab.benchmark(name, "sweep"), {m: (m, {}) for m in ("tent", "aea")}
        rates = lab.tuning(four.replace(corruptions=["speckle_noise"]), both, (1e-4, 0.01)).best
        return lead(four, "aea", "tent", rates.get)

    mild = ["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
    frames = lab.benchmark("segmentation_balanced")
    segmented = lab.records(
        lab.tuning(frames, {m: (m, {}) for m in ("tent", "aea")}).runs_on(frames)
    )

    margins = [
        lead(ours, "aea", "tent"),
        lead(resnet20, "aea", "tent"),
        lead(lab.benchmark("cifar10_c_full_training", "baseline"), "aea", "tent"),
        *map(tuned_lead, [ours, resnet20, lab.benchmark("cifar100_c")]),
        lead(resnet56, "aea", "tent"),
        tuned_lead(resnet56),
        lead(lab.benchmark("vit_cifar10_c_96px", "baseline"), "aea", "tent"),
        report.margin(segmented, "aea", "tent", lambda record: record.miou),
        lead(lab.benchmark("imagenet_c_in_ttab"), "aea", "tent"),
        *map(tuned_on_imagenet, ["imagenet_c_in_ttab", "vit_imagenet_c_as_sar"]),
        lead(lab.benchmark("imagenet_c").replace(corruptions=mild), "retta", "deyo"),
        lead(lab.benchmark("label_shift_gn_cifar10", "spread"), "retta", "deyo"),
        lead(lab.benchmark("label_shift_vit_pretrained", "spread"), "retta", "deyo"),
    ]
    assert re.findall(r"[+−]\d\.\d+ ± \d\.\d+", text) == [margin.text() for margin in margins]
    theirs = report.published("retta", 1)[mild].mean(axis=1)
    assert f"the paper has {theirs['retta'] - theirs['deyo']:.2f}" in text
    lifelong = find_notebooks(["retta_table_06"])[0].runs({})
    (record,) = lab.records(
        {"": [run for run in lifelong if run.method.options.get("ssm_weight", 0) is None]}
    )[""]
    first, *_, last = record.probed["clean_accuracy"]
    assert "forgets its clean images" in text and last < first - 10
    whole = {"TENT": ("tent", {}), "SFEA": ("aea", {"lcs_weight": 0})}
    spread = lab.benchmark("cifar10_c", "spread")
    whole = {k: (m, o | {"trainable": "feature_extractor"}) for k, (m, o) in whole.items()}

    def harm(rates):
        runs = {k: spread.runs(m, **o, **rates.get(k, {})) for k, (m, o) in whole.items()}
        return report.margin(lab.records(runs), "TENT", "SFEA")

    at_papers_rate, tuned = harm({}), harm(lab.tuning(spread, whole, (3e-5, 3e-3)).best)
    assert "does harm" in text and at_papers_rate.sign == tuned.sign == 1
    assert "far less with tuned rates" in text and tuned.high < at_papers_rate.mean / 2


def test_the_default_keeps_the_gain_of_resnet_50_under_noise():
    lab = Lab(compute=False)
    noise = lab.benchmark("defaults_resnet50", "sweep", images=1920).replace(
        corruptions=["gaussian_noise"]
    )
    rows = lab.records({m: noise.runs(m) for m in ("source", "bn", "aea", "roid", "steady")})
    gains = {m: record.accuracy - rows["source"][0].accuracy for m, (record,) in rows.items()}
    assert gains["steady"] >= 0.9 * max(gains.values()) > 0
