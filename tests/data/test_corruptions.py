import numpy as np
import pytest
import scipy

import tta
from tta.data.corruptions import CORRUPTIONS, HELD_OUT

ALL = CORRUPTIONS + HELD_OUT


def images(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def flat(*colour, side=32):
    return np.broadcast_to(np.array(colour, np.uint8), (1, side, side, 3))


@pytest.mark.parametrize("severity", [1, 5])
@pytest.mark.parametrize("corruption", ALL)
def test_repeats_exactly_and_leaves_its_input(corruption, severity):
    x = images(3, 32, 32)
    y = tta.corrupt(x, corruption, severity, seed=0)
    assert (y.shape, y.dtype) == (x.shape, np.uint8) and (y != x).any()
    assert np.array_equal(y, tta.corrupt(x, corruption, severity, seed=0))
    assert np.array_equal(x, images(3, 32, 32))


@pytest.mark.parametrize(
    "shape", [(0, 32, 32), (2, 1, 1), (2, 3, 50), (1, 75, 49), (1, 130, 300)], ids=str
)
@pytest.mark.parametrize("corruption", ALL)
def test_any_shape(corruption, shape):
    assert tta.corrupt(images(*shape), corruption).shape == (*shape, 3)


@pytest.mark.parametrize(("side", "sigma"), [(40, 0.04), (60, 0.04), (200, 0.08)])
def test_the_constants_are_those_of_the_nearest_size(side, sigma):
    mild, harder = (
        tta.corrupt(flat(128, 128, 128, side=side), "gaussian_noise", s) for s in (1, 2)
    )
    assert mild.std() / 255 == pytest.approx(sigma, rel=0.05)
    assert harder.std() / 255 == pytest.approx({40: 0.06, 60: 0.08, 200: 0.12}[side], rel=0.05)


def test_seeds_and_images_get_their_own_noise():
    twins = images(1, 32, 32).repeat(2, 0)
    a, b = (tta.corrupt(twins, "fog", seed=seed) for seed in (0, 1))
    assert (a != b).any() and (a[0] != a[1]).any()


def test_by_hand():
    # V goes from 100 to 176.5, and the channels keep their ratios.
    assert tta.corrupt(flat(100, 50, 0), "brightness")[0, 0, 0].tolist() == [176, 88, 0]
    # S goes from 0.5 to 0.15.
    assert tta.corrupt(flat(210, 105, 105), "saturate", 1)[0, 0, 0, 1] == 178
    halves = np.concatenate([flat(0, 0, 0)[:, :16], flat(210, 210, 210)[:, :16]], 1)
    assert np.unique(tta.corrupt(halves, "contrast")).tolist() == [89, 120]  # 105 ± 0.15 · 105
    speckled = tta.corrupt(flat(0, 100, 0), "speckle_noise")
    assert not speckled[..., 0].any() and speckled[..., 1].std() == pytest.approx(20, rel=0.1)
    dot = np.zeros((1, 32, 32, 3), np.uint8)
    dot[0, 9, 9] = 255
    assert tta.corrupt(dot, "gaussian_blur")[0, 9, 9, 0] == 40  # 255 / 2π, at σ = 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"severity": 0}, "severity is 0"),
        ({"severity": 6}, "severity is 6"),
        ({"severity": 2.5}, "severity is 2.5"),
        ({"corruption": "foggy"}, "Did you mean 'fog'"),
        ({"images": images(1, 8, 8) / 255}, "float64"),
        ({"images": images(8, 8)}, r"image\[None\]"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        tta.corrupt(**{"images": images(1, 8, 8), "corruption": "fog"} | arguments)


@pytest.mark.parametrize("severity", [2, 5])
def test_a_large_disc_gives_the_bytes_of_a_direct_sum(severity, monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(1, 160, 170, 3), dtype=np.uint8)
    images[:, :60], images[:, -60:, :60] = 0, 128  # flat areas lie nearest to a change of level
    by_transform = tta.corrupt(images, "defocus_blur", severity)

    def directly(padded, kernel, *_, **__):
        reach = kernel.shape[1] // 2
        return scipy.ndimage.correlate(padded, kernel)[:, reach:-reach, reach:-reach]

    monkeypatch.setattr(scipy.signal, "fftconvolve", directly)
    assert np.array_equal(by_transform, tta.corrupt(images, "defocus_blur", severity))
