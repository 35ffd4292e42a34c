import numpy as np
import pytest
import torch
from helpers import BATCHES, Toy
from PIL import Image

import tta
from tta.augmentations.augmix import OPERATIONS, augmix
from tta.augmentations.batches import crop_and_flip, rotate
from tta.methods.consistency import distort
from tta.methods.deyo import shuffle_patches


def test_rotation_is_anticlockwise():
    image = torch.tensor([[1, 2], [3, 4]]).expand(4, 1, 2, 2)
    turned = rotate(image, torch.arange(4)).flatten(1).tolist()
    assert turned == [[1, 2, 3, 4], [2, 4, 1, 3], [4, 3, 2, 1], [3, 1, 4, 2]]


def test_crops_reach_every_offset_in_both_directions():
    image = torch.tensor([[1, 2], [3, 4]]).expand(400, 1, 2, 2)
    crops = crop_and_flip(image, 1, torch.Generator().manual_seed(0))
    padded = torch.nn.functional.pad(image[0, 0], (1, 1, 1, 1))
    windows = [padded[r : r + 2, c : c + 2] for r in range(3) for c in range(3)]
    expected = {str(w.tolist()) for window in windows for w in (window, window.flip(1))}
    assert {str(crop[0].tolist()) for crop in crops} == expected


def test_patches_move_whole_and_differently_in_each_image():
    tiles = torch.arange(16.0).view(4, 4).repeat_interleave(2, 0).repeat_interleave(2, 1)
    within = torch.tensor([[0, 0.1], [0.2, 0.3]]).repeat(4, 4)
    shuffled = shuffle_patches((tiles + within).expand(2, 3, 8, 8), 4, torch.Generator())
    torch.testing.assert_close(shuffled.frac(), within.expand(2, 3, 8, 8))
    corners = shuffled[:, 0, ::2, ::2].flatten(1)
    assert corners.sort().values.tolist() == [list(range(16))] * 2
    assert not torch.equal(corners[0], corners[1])
    assert shuffle_patches(torch.rand(2, 3, 9, 14), 4, torch.Generator()).shape == (2, 3, 9, 14)


@pytest.mark.parametrize(
    ("operation", "strength", "expected"),
    [
        ("posterise", 1, [48, 96, 240]),
        ("solarise", 1, [50, 100, 5]),  # from 231 up
        ("solarise", -0.1, [50, 100, 250]),  # from 254 up
        ("autocontrast", 1, [0, 63, 255]),
        ("translate_x", 1, [100, 250, 128]),  # by 30/30 pixels
        ("translate_x", 0.9, [50, 100, 250]),
        ("rotate", 0.3, [50, 100, 250]),  # by ⌊0.9⌋ degrees
    ],
)
def test_augmix_operations(operation, strength, expected):
    row = np.array([[100] * 27 + [50, 100, 250]], np.uint8)
    result = np.asarray(OPERATIONS[operation](Image.fromarray(row), strength))
    assert result[0, -3:].tolist() == pytest.approx(expected, abs=operation == "autocontrast")


def test_an_augmix_view_is_a_convex_mix(monkeypatch):
    for name in OPERATIONS:  # every chain ends black
        monkeypatch.setitem(OPERATIONS, name, lambda image, u: image.point(lambda value: 0))
    views = augmix(torch.ones(3, 4, 4), 500, 0, np.random.default_rng(0)).flatten(1)
    assert torch.equal(views.amin(1), views.amax(1))
    quartiles = views[:, 0].quantile(torch.tensor([0.25, 0.5, 0.75]))  # of m, which is uniform
    assert quartiles.tolist() == pytest.approx([0.25, 0.5, 0.75], abs=0.06)


class Fixed:
    """A generator that always draws the same point of a range, and no noise."""

    def __init__(self, point):
        self.point = point

    def uniform(self, low, high):
        return low + self.point * (high - low)

    def random(self):
        return self.point

    def permutation(self, count):
        return range(count)

    def standard_normal(self, shape, dtype):
        return np.zeros(shape, dtype)


def test_cottas_augmentation_is_centred_on_the_identity():
    torch.testing.assert_close(distort(BATCHES[0], Fixed(0.5)), BATCHES[0], atol=2e-3, rtol=0)
    mirrored = distort(BATCHES[0], Fixed(0.5 - 1e-9), degrade=False)
    torch.testing.assert_close(mirrored, BATCHES[0].flip(-1), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("point", "expected"), [(0, 0.3**0.7), (1, 0.7**1.3)])
def test_grey_feels_only_brightness_and_gamma(point, expected):
    grey = distort(torch.full((2, 3, 16, 16), 0.5), Fixed(point))
    torch.testing.assert_close(grey, torch.full_like(grey, expected), atol=1e-3, rtol=0)


def test_the_whole_batch_shares_one_draw():
    twins = distort(BATCHES[0, [0, 0]], np.random.default_rng(0), degrade=False)
    assert torch.equal(twins[0], twins[1]) and not torch.equal(twins[0], BATCHES[0, 0])


@pytest.mark.parametrize("carried", [False, True])
def test_augmentation_happens_on_pixels(carried):
    class Normalised(Toy):
        def forward(self, x):
            return super().forward(x * 0.25 + 0.5)

    model, statistics = Normalised(), {"mean": 0.5, "std": 0.25}
    always = {"confidence_threshold": 1.0, "views": 2}
    if carried:
        model.pretrained_cfg, statistics = statistics, {}
    logits = tta.adapt(model, "cotta", **always, **statistics)((BATCHES[0] - 0.5) / 0.25)
    expected = tta.adapt(Toy(), "cotta", **always)(BATCHES[0])
    torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)


def test_normalised_images_without_their_statistics_draw_a_warning():
    with pytest.warns(UserWarning, match="mean= and std="):
        tta.adapt(Toy(), "roid")((BATCHES[0] - 0.5) / 0.25)
