import math

import pytest
import torch

import tta
from tta import report
from tta.advice.trial import Trial


def dimmed(digits):
    """The toy fails on these until it normalises by the batch."""
    return 0.2 * digits[0], digits[1]


def test_a_gain_has_an_interval_over_images(toy, digits):
    class WrongOnZeros(tta.Method):
        mode = tta.Method.STORED

        def __call__(self, images):
            logits = super().__call__(images)
            return torch.where(logits.argmax(1, keepdim=True) == 0, -logits, logits)

    frame = tta.compare(toy, digits, [WrongOnZeros], seeds=[0, 1])
    lost = int((digits[1] == 0).sum())  # and half an image more each way, of 96 + 2
    student = 1.985  # with 97 degrees of freedom
    half_width = 100 * student * math.sqrt(((lost + 1) / 98 - (lost / 98) ** 2) / 98)
    expected = f"−{100 * lost / 96:.1f} ± {half_width:.1f}"
    assert report.comparison_table(frame).cells.iloc[1, 1] == expected


def test_tuning_recommends_a_line_that_works(toy, digits):
    images, labels = dimmed(digits)
    frame = tta.compare(toy, (images, labels), ["tent"], [0], batch_size=48, tune=True)
    assert [m.split(",")[0] for m in frame.method] == [
        "source",
        "tent",
        "bn",
        "t3a",
        "roid",
        "steady",
    ]
    advice = frame.attrs["recommendation"]
    assert advice.startswith("Adapt.") and set(frame.images) == {48}
    exec(advice.splitlines()[-1].strip(), variables := {"tta": tta, "model": toy})
    before = (toy(images).argmax(1) == labels).float().mean()
    assert (variables["adapter"](images).argmax(1) == labels).float().mean() > before + 0.3


def test_a_model_that_is_right_is_left_alone(tta_command, write_folder):
    code, out, _ = tta_command("compare", write_folder(), "--tune", "--seeds", 1)
    assert not code and out.splitlines()[-1].startswith("Do not adapt")


def test_a_gain_on_the_first_half_alone_is_not_enough(toy, digits, write_folder):
    digits[0][:48] = dimmed(digits)[0][:48]  # the earlier frames
    frame = tta.compare(toy, write_folder(), ["bn"], [0], order="by_name", tune=True)
    assert frame.accuracy[0] == 100
    assert frame.attrs["recommendation"].startswith("Do not adapt. The best on the first half")


def test_no_image_both_chooses_and_checks(toy, digits, monkeypatch):
    seen, answers = {"tuning": set(), "seed": set()}, Trial.answers

    def watched(self, chosen, stream, seed, title):
        seen[title.split()[0]].update(k for batch in stream for k in batch)
        return answers(self, chosen, stream, seed, title)

    monkeypatch.setattr(Trial, "answers", watched)
    frame = tta.compare(toy, digits, [("tent", {"lr": 0.5})], [0], tune=True)
    assert len(seen["tuning"]) == len(seen["seed"]) == 48 and not seen["tuning"] & seen["seed"]
    assert "tent, lr=0.5" in set(frame.method)
    with pytest.raises(ValueError, match="20 labelled images, too few"):
        tta.compare(toy, (digits[0][:20], digits[1][:20]), tune=True)
