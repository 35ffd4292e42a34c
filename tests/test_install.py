"""The package as a user installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from building import clone
from commands import sweep_with_zerosiam
from PIL import Image

NETS = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 2))
"""


def files(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_commands_work_and_write_to_the_users_folder(tmp_path, source):
    checkout, installed, home = clone(tmp_path / "clone"), tmp_path / "installed", tmp_path / "home"
    (checkout / "results/checkpoints/tuned_here.safetensors").touch()
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, checkout], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            subprocess.run([*git, *words], check=True)
        package = f"git+{checkout.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", installed, package], check=True)
    before = files(installed)
    shipped = {path.stem for path in before if path.suffix == ".safetensors"}
    assert {"resnet26_cifar10", "resnet26_gn_cifar100", "vit_cifar100"} <= shipped
    assert "tuned_here" not in shipped

    for k in range(8):
        (folder := home / "photos" / str(k % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (30 * k, 0, 0)).save(folder / f"{k}.png")
    (home / "nets.py").write_text(NETS)

    def tta(words):
        environment = os.environ | {"PYTHONPATH": str(installed), "XDG_CACHE_HOME": str(tmp_path)}
        command = [installed / "bin" / "tta", *words.split()]
        result = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert "aea_table_01_cifar10" in tta("list") and "FAILED" not in tta("check")
    assert "TENT" in tta("compare nets:build photos --size 8 --methods tent")
    assert "AEA" in tta("reproduce aea_table_01 --scale smoke -p corruptions fog")
    assert "+2.78" in tta("reproduce aea_table_01") and not list(home.glob("results/records/*"))

    (home / "sweep.py").write_text(sweep_with_zerosiam(installed / "tta" / "notebooks"))
    printed = tta("reproduce sweep.py --scale smoke --jobs 2 -p corruptions fog -p seeds 0")
    (figure,) = home.glob("results/smoke/notebooks/sweep-*_1.pdf")
    assert str(figure) in printed and b"%PDF" in figure.read_bytes()[:8]
    assert "ZeroSiam" in next(home.glob("results/smoke/notebooks/sweep-*_table_1.csv")).read_text()

    guide = checkout / "notebooks" / "guide_new_loss.py"
    (home / "mine.py").write_text(guide.read_text().replace("jobs=1", "jobs=2"))
    environment = os.environ | {"PYTHONPATH": str(installed)}
    latex = subprocess.check_output([sys.executable, "mine.py"], cwd=home, env=environment)
    assert b"\\label{tab:main}" in latex and b"Prototypes" in latex
    assert list(home.glob("results/smoke/records/*.json")) and files(installed) == before


@pytest.mark.slow
def test_the_lowest_versions_that_we_declare(tmp_path):
    checkout, scripts = clone(tmp_path / "clone"), tmp_path / "venv" / "bin"
    declared = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [name.replace(">=", "==") for name in declared if ">=" in name]
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
    subprocess.run(
        [scripts / "pip", "install", "-q", "--no-compile", checkout, *lowest], check=True
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pacs = "reproduce aea_table_04 --scale smoke -p seeds 0"  # it needs timm's toy ResNet
    for words in ("--help", "check", pacs):
        command = [scripts / "tta", *words.split()]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    shutil.rmtree(scripts.parent)  # some 7 GB
