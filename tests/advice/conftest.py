import sys

import pytest
from helpers import clean_digits, digit_reader
from PIL import Image
from safetensors.torch import save_file

from tta import cli

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture(autouse=True)
def forget_the_users_module():
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def toy():
    model = digit_reader()
    model.pretrained_cfg = {"input_size": (3, 8, 8), "mean": (0, 0, 0), "std": (1, 1, 1)}
    return model


@pytest.fixture
def digits():
    """The toy scores 100 % on these, unless their labels shift."""
    return clean_digits()


@pytest.fixture
def write_folder(tmp_path, digits):
    def write(name_of=str, keep=range(10), root="images"):
        for k, (image, label) in enumerate(zip(*digits, strict=True)):
            if label in keep:
                path = tmp_path / root / name_of(int(label)) / f"{k:02}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray((255 * image).round().byte().permute(1, 2, 0).numpy()).save(path)
        return tmp_path / root

    return write


@pytest.fixture
def names():
    return NAMES


@pytest.fixture
def tta_command(monkeypatch, capsys, tmp_path, toy):
    """Runs `tta COMMAND toy FOLDER …` in this process; gives the exit message, stdout, stderr."""
    save_file(toy.state_dict(), tmp_path / "toy.safetensors")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(command, *more, model="helpers:digit_reader", flags="--size 8 --mean 0 --std 1"):
        monkeypatch.setattr(sys, "argv", ["tta", command, model, *flags.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(autouse=True)
def without_bfloat16(monkeypatch):
    """So that `auto`, the default, gives the same numbers on every machine."""
    monkeypatch.setattr("tta.hardware.has_bfloat16", lambda device: False)
