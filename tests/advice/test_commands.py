import csv
import io

import pandas as pd
import pytest
import torch
from helpers import trained_toy
from safetensors.torch import load_file

import tta
from tta.report.spreadsheet import to_csv


def test_compare_prints_each_format(tta_command, write_folder, tmp_path):
    (tmp_path / "mine.py").write_text("print('hello')\ndef sharp(z): return -z.amax(1)\n")
    flags = write_folder(), "--methods", "TENT,mine:sharp", "--seeds", 2, "--batch-size", 32
    code, out, err = tta_command("compare", *flags, "--format", "csv", "--plot", "new/plot.png")
    frame = pd.read_csv(io.StringIO(out))
    assert not code and frame.method.tolist() == ["source"] * 2 + ["tent"] * 2 + ["sharp"] * 2
    assert frame.accuracy[0] == 100 and "size 8 × 8 (given" in err
    assert (tmp_path / "new" / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "100.0 ± 0.0" in tta_command("compare", *flags)[1]
    assert r"100.0 $\pm$ 0.0" in tta_command("compare", *flags, "--format", "latex")[1]


def test_the_defaults_in_use_are_printed(tta_command, write_folder):
    err = tta_command("predict", write_folder(keep=[1]), "--method", "source", flags="--size 8")[2]
    assert "mean 0.485, 0.456, 0.406 (default)" in err


def test_predict_gives_each_file_its_own_answer_in_order(
    tta_command, write_folder, names, tmp_path
):
    (tmp_path / "classes.txt").write_text("\r\n".join(names), "utf-16")
    flags = "--method", "source", "--classes", "classes.txt", "--weights", "toy.safetensors"
    code, out, err = tta_command("predict", write_folder(names.__getitem__), *flags)
    header, *rows = csv.reader(io.StringIO(out))
    assert not code and header == ["file", "prediction", "confidence"]
    assert len(rows) == 96 and rows == sorted(rows)
    assert all(file.startswith(f"{name}/") and 0.1 <= float(p) <= 1 for file, name, p in rows)
    assert "Mean energy" in err and "hints, not proof" in err and "changed 0%" in err


def test_predict_flags_a_collapse_after_and_not_before(tta_command, write_folder, tmp_path):
    (tmp_path / "bad_loss.py").write_text("def first(z): return -z[:, 0]\n")
    flags = "--method", "bad_loss.py:first", "--lr", 9, "--batch-size", 16
    err = tta_command("predict", write_folder(), *flags)[2]
    assert ["Collapsed", "no", "yes"] in [line.split() for line in err.splitlines()]


def test_predict_ends_with_the_adapters_warning(tta_command, write_folder):
    folder = write_folder()
    last = tta_command("predict", folder, "--batch-size", 4, "--method", "tent")[2].splitlines()[-1]
    assert last.startswith("Warning: tent may be making") and '"steady"' in last
    assert "Warning" not in tta_command("predict", folder, "--batch-size", 4)[2]


@pytest.mark.parametrize(("name", "load"), [("a.safetensors", load_file), ("a.pt", torch.load)])
def test_saved_weights_work_in_plain_pytorch(tta_command, write_folder, digits, toy, name, load):
    flags = "--size 8 --mean -1 --std 3"  # a shift that only new statistics can undo
    assert not tta_command(
        "predict", write_folder(), "--save", name, flags=f"{flags} --method tent"
    )[0]
    plain, (images, labels) = trained_toy(), digits
    plain.load_state_dict(load(name))
    right = [(m.eval()((images + 1) / 3).argmax(1) == labels).float().mean() for m in (toy, plain)]
    assert right[0] < 0.5 and right[1] > 0.8


def test_an_export_in_eval_mode_answers_as_the_adapter_would(toy, digits):
    images, adapter = 0.5 * digits[0], tta.adapt(toy, "tent", lr=0.05)
    adapter(images)
    exported = adapter.export([images])
    torch.testing.assert_close(exported(images), adapter.observe(images)[0], atol=0.02, rtol=0.01)
    assert torch.equal(adapter.model[1].running_mean, toy[1].running_mean)
    with pytest.raises(ValueError, match="no batches"):
        adapter.export(iter([]))


def test_a_mean_teachers_export_is_the_teacher(toy, digits):
    adapter = tta.adapt(toy, "rotta", update_every=32, lr=0.1)
    adapter(digits[0])
    exported = adapter.export([])
    torch.testing.assert_close(exported(digits[0][:8]), adapter(digits[0][:8]), atol=1e-4, rtol=0)


def test_users_text_is_no_formula():
    texts = ["=1+1", "-2.png", " @x", "a;=b", 'say "hi"\r', "plain"]
    frame = pd.DataFrame({"file": texts, "prediction": texts, "gain": -1.5})
    _, *rows = csv.reader(io.StringIO(to_csv(frame).decode(), newline=""))
    assert [row[0] for row in rows] == ["./=1+1", "./-2.png", "./ @x", *texts[3:]]
    assert [row[1] for row in rows] == ["'=1+1", "'-2.png", "' @x", *texts[3:]]
    assert {row[2] for row in rows} == {"-1.5"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict --weights toy.safetensors --save ./toy.safetensors", "would be lost"),
        ("predict --save images", "Cannot write 'images'"),
        ("predict --method memo --save a.pt", "not in the weights"),
        ("predict --weights nothing.pt", "no file 'nothing.pt'"),
        ("predict --mean 123,117,104", "divide by 255"),
        ("predict --size big", "Cannot read --size 'big'"),
        ("compare --format xml", "table, csv, latex"),
        ("compare --severity 3", "needs a --corruption"),
        ("compare --methods ttt", "rotation head"),
        ("compare --classes imagenet", "1000 names"),
    ],
)
def test_a_mistake_gets_one_message(tta_command, write_folder, arguments, message):
    command, *flags = arguments.split()
    code, out, _ = tta_command(command, write_folder(), *flags)
    assert message in code and out == ""
