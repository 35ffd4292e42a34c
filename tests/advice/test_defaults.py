"""With no option given: no harm, advice that holds, and no file misread."""

import re

import numpy as np
import pytest
import torch
from helpers import digit_reader
from PIL import Image
from torch import nn
from torch.optim.swa_utils import AveragedModel

import tta
from tta.advice.models import load_model
from tta.inputs.class_names import class_names


@pytest.mark.parametrize("keep", [range(5), [7]])
def test_predict_leaves_a_clean_folder_of_few_classes_alone(tta_command, write_folder, keep):
    folder = write_folder(keep=keep)
    for file in list(folder.rglob("*.png")):  # enough for several rounds
        for copy in range(11):
            file.with_stem(f"{file.stem}-{copy}").write_bytes(file.read_bytes())

    default, source, tent = (
        tta_command("predict", folder, *flags)[1]
        for flags in ([], ["--method", "source"], ["--method", "tent"])
    )
    assert default == source != tent


def test_the_advised_line_gives_the_advised_gain(toy, digits):
    present = (digits[1] == 3) | (digits[1] == 8)
    images, labels = (
        digits[0][present].repeat(12, 1, 1, 1) / 3 + 0.5,
        digits[1][present].repeat(12),
    )
    frame = tta.compare(toy, (images, labels), [], [0], among_present=True, tune=True)
    advice = frame.attrs["recommendation"]
    exec(advice.splitlines()[-1].strip(), names := {"tta": tta, "model": toy})
    source = tta.adapt(toy, "source", classes=[3, 8])
    right = [
        torch.cat([each(x) for x in images[:120].split(64)]).argmax(1) == (labels[:120] == 8)
        for each in (names["adapter"], source)
    ]
    gain = 100 * (right[0].float() - right[1].float()).mean()
    assert gain == pytest.approx(float(re.search(r"gains \+([\d.]+)", advice)[1]), abs=6)


def test_twelve_bits_in_sixteen_ask_for_the_value_of_white(toy, write_folder, digits):
    for file in (folder := write_folder()).rglob("*.png"):
        grey = np.asarray(Image.open(file))[..., 0] / 255
        Image.fromarray((4095 * grey).round().astype(np.uint16)).save(file)
    opened = [(Image.open(file), int(file.parent.name)) for file in folder.rglob("*.png")]
    for data in (folder, opened):
        with pytest.raises(ValueError, match=r"over 6\.2% of white.*--white"):
            tta.compare(toy, data, [], [0])
        assert tta.compare(toy, data, [], [0], white=4095).accuracy[0] == 100


def test_twelve_bits_of_colour_are_refused(toy, write_folder):
    cv2 = pytest.importorskip("cv2")  # Pillow cannot write them
    for file in (folder := write_folder()).rglob("*.png"):
        cv2.imwrite(str(file), 16 * np.asarray(Image.open(file)).astype(np.uint16))
    with pytest.raises(ValueError, match="almost black"):
        tta.compare(toy, folder, [], [0])
    with pytest.raises(ValueError, match="only the top 8"):
        tta.compare(toy, folder, [], [0], white=4095)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        pytest.param("[" * 10**5 + "]" * 10**5, "one level", id="nested lists"),
        pytest.param('{"a":' * 10**5 + "1" + "}" * 10**5, "one level", id="nested objects"),
        pytest.param("x" * 5 * 10**6, "limit is 1,000", id="one long line"),
        pytest.param("a\n" * 6 * 10**6, "over 10 MB", id="too large"),
        pytest.param("\n" * 10**6, "has 0 names", id="only line ends"),
    ],
)
def test_a_class_list_past_a_limit_gets_a_short_refusal(tmp_path, content, limit):
    (tmp_path / "classes").write_text(content)
    with pytest.raises(ValueError, match=limit) as refusal:
        class_names(tmp_path / "classes", 10)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("prefix", ["", "learner."])
def test_an_averaged_models_checkpoint_loads(tmp_path, prefix):
    state = AveragedModel(digit_reader()).state_dict()
    torch.save({prefix + key: x for key, x in state.items()}, tmp_path / "swa.pt")
    loaded = load_model("helpers:trained_toy", tmp_path / "swa.pt")
    torch.testing.assert_close(loaded.state_dict(), digit_reader().state_dict())


def test_images_added_to_a_benchmarks_folder_are_all_used(lab, toy, write_folder):
    folder = write_folder(keep=range(9))
    benchmark = lab.benchmark("cifar10_c").replace(model=toy, dataset=folder)
    few = benchmark.replace(images=20)
    write_folder()
    assert [each.runs("bn")[0].images for each in (benchmark, few)] == [96, 20]


def test_nothing_of_a_users_images_is_left_outside_the_results(lab, toy, write_folder):
    benchmark = lab.benchmark("cifar10_c").replace(model=toy, dataset=write_folder(), seeds=[0])
    lab.records({"": benchmark.probing("accuracy", [1], 32).runs("bn")})
    assert not lab.data.exists() and list(lab.results.rglob("*.npy"))


class WithoutCudnn(nn.Sequential):
    def forward(self, images):
        with torch.backends.cudnn.flags(enabled=False):
            return super().forward(images)


def test_a_model_may_set_cudnns_flags_in_a_lab(lab, toy, write_folder):
    own = {"model": WithoutCudnn(toy), "dataset": write_folder(), "mean": 0, "std": 1}
    clean = lab.benchmark("cifar10_c").replace(**own, corruptions=["clean"], seeds=[0])
    assert lab.records({"": clean.runs("source")})[""][0].accuracy == 100


def test_bfloat16_is_the_default_where_the_cpu_has_it(toy, digits, monkeypatch):
    exact = tta.compare(toy, digits, ["bn"], [0])
    monkeypatch.setattr("tta.hardware.has_bfloat16", lambda device: True)
    fast = tta.compare(toy, digits, ["bn"], [0])
    assert "bfloat16" in fast.attrs["setting"] and "bfloat16" not in exact.attrs["setting"]
    assert fast.accuracy.tolist() == pytest.approx(exact.accuracy.tolist(), abs=2)
