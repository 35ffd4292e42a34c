"""Our corruptions against statistics of the original code's output, on real images."""

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE
from PIL import Image

import tta
from tta.data.corruptions import CORRUPTIONS
from tta.data.images import to_input

TABLE = pd.read_csv(REFERENCE / "corruptions.csv").set_index(["size", "corruption", "severity"])
FIXED = {"defocus_blur", "zoom_blur", "brightness", "contrast", "pixelate", "jpeg_compression"}
PER_PIXEL = {"gaussian_noise", "shot_noise", "impulse_noise", "glass_blur"}


def tolerances(corruption, size):
    """(mean pixel, relative difference, relative gradient), and the draws to average."""
    if corruption in FIXED:
        return (0.2, 0.01, 0.01), 1
    if corruption in PER_PIXEL:
        return (0.3, 0.03, 0.03), 1
    if size == 32:
        return {"fog": (3, 0.04, 0.04), "frost": (3, 0.07, 0.07)}.get(
            corruption, (1, 0.04, 0.04)
        ), 1
    wide = {"fog": (8, 0.1, 0.1), "frost": (8, 0.1, 0.2), "elastic_transform": (1, 0.1, 0.1)}
    return wide.get(corruption, (1, 0.04, 0.04)), 8


def statistics(corrupted, clean):
    y = corrupted.astype(np.int16)
    gradient = np.abs(np.diff(y, axis=1)).mean() + np.abs(np.diff(y, axis=2)).mean()
    return y.mean(), np.abs(y - clean).mean(), gradient


@pytest.mark.parametrize(
    "size", [32, *(pytest.param(s, marks=pytest.mark.slow) for s in (64, 224))]
)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_statistics(cifar_sample, corruption, size):
    images = cifar_sample[0][:: {32: 1, 64: 10, 224: 50}[size]]
    clean = np.stack([Image.fromarray(x).resize((size, size), Image.BICUBIC) for x in images])
    (pixel, difference, gradient), draws = tolerances(corruption, size)
    floor = 0.05 if corruption in FIXED else 0
    for severity in range(1, 6) if size == 32 else (3, 5):  # all that the table has
        row = TABLE.loc[size, corruption, severity]
        samples = [tta.corrupt(clean, corruption, severity, seed) for seed in range(draws)]
        ours = np.mean([statistics(sample, clean) for sample in samples], 0)
        assert ours[0] == pytest.approx(row.mean_pixel, abs=pixel), severity
        assert ours[1] == pytest.approx(row.mean_abs_diff, rel=difference, abs=floor), severity
        assert ours[2] == pytest.approx(row.mean_abs_gradient, rel=gradient, abs=floor), severity


@pytest.mark.parametrize(
    "severity", [*(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2, 3, 4)), 5]
)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_source_error(cifar_sample, resnet20, corruption, severity):
    images, labels = cifar_sample
    x = to_input(tta.corrupt(images, corruption, severity), **resnet20.pretrained_cfg)
    source = tta.adapt(resnet20, "source")
    predictions = np.concatenate([source(batch).argmax(1) for batch in x.split(50)])
    expected = TABLE.loc[32, corruption, severity].source_error
    assert 100 * (predictions != labels).mean() == pytest.approx(
        expected, abs=1 if corruption in FIXED else 5
    )
