"""A 95 % interval holds the true margin that often, on simulated records whose truth we know.

Each picture of a test set favours one method or the other, alike under every corruption and seed.
A seed draws the pictures and their order, adds noise to each answer, and shifts the whole stream.
"""

import numpy as np
import pandas as pd
import pytest
from simulated import probed, record

from tta import report
from tta.advice.trial import error_over_images
from tta.report.comparison import gain_interval
from tta.report.intervals import over_images_and_orders

TRUTH, BATCH, TEST_SET = 2.0, 100, 10_000  # the margin is in points
TRIALS = 300
LEAST = 0.925  # two standard errors below 0.95, with that many trials


def one_experiment(rng, seeds, images, pictures, noise, drift, order):
    favour = rng.normal(0, pictures, TEST_SET)
    batch_error = 100 * np.hypot(pictures, noise / 2**0.5) / images**0.5
    rows = {"a": [], "b": []}
    for seed in range(seeds):
        drawn, luck = favour[rng.permutation(TEST_SET)[:images]], rng.normal(0, drift * batch_error)
        for corruption, own in (("fog", 1.5), ("snow", -1.5)):  # fixed, so no part of the error
            gains = (TRUTH + own + luck) / 100 + drawn + rng.normal(0, noise, images)
            ahead = 50 + gains.reshape(-1, BATCH).sum(1)
            for label, correct in (("a", ahead.tolist()), ("b", [50] * len(ahead))):
                rows[label].append(record(correct, corruption, seed, BATCH, order=order))
    return report.margin(rows, "a", "b")


def coverage(experiment):
    rng = np.random.default_rng(0)
    margins = [experiment(rng) for _ in range(TRIALS)]
    covered = np.mean([m.low <= TRUTH <= m.high for m in margins])
    needed = 1.96 * np.std([m.mean for m in margins])
    widening = np.median([m.half_width for m in margins]) / needed
    print(f"covered {100 * covered:.1f} %, {widening:.2f} times as wide as need be")
    return covered, widening


@pytest.mark.parametrize(
    ("seeds", "images", "pictures", "noise", "drift", "order"),
    [
        pytest.param(1, 10_000, 0.1, 0.2, 1.0, "shuffled", id="one seed"),
        pytest.param(1, 2500, 0.2, 0.2, 0.8, "shuffled", id="one seed, a part of the set"),
        pytest.param(2, 2500, 0.2, 0.2, 0.8, "shuffled", id="two seeds"),
        pytest.param(3, 10_000, 0.2, 0.2, 1.0, "shuffled", id="three seeds"),
        pytest.param(3, 10_000, 0.3, 0.0, 0.0, "shuffled", id="seeds that agree exactly"),
        pytest.param(3, 5000, 0.2, 0.2, 2.6, "by_class", id="label shift"),
    ],
)
def test_streams(seeds, images, pictures, noise, drift, order):
    covered, widening = coverage(
        lambda rng: one_experiment(rng, seeds, images, pictures, noise, drift, order)
    )
    assert covered >= LEAST and widening < 1.6


@pytest.mark.parametrize("drift", [3, 10])
def test_seeds_that_spread_beyond_the_floor(drift):
    covered, _ = coverage(lambda rng: one_experiment(rng, 3, 2500, 0.2, 0.2, drift, "shuffled"))
    assert covered >= LEAST


def test_the_seeds_give_their_degrees_of_freedom_to_the_whole_term_of_the_order():
    found = over_images_and_orders(images=1, floor=1, degrees=100, by_seed=pd.Series([0, 3, 6]))
    assert (found.error, found.degrees) == pytest.approx((2, 16 / (1 / 100 + 9 / 2)))


@pytest.mark.parametrize(
    ("order", "seeds", "drift", "scene"),
    [
        ("shuffled", 1, 1, 1),
        ("shuffled", 3, 0, 1),
        ("shuffled", 3, 5, 1),
        ("by_class", 1, 2.5, 1),
        ("by_name", 3, 0, 20),
    ],
)
def test_the_interval_of_compare(order, seeds, drift, scene):
    """Each `scene` of so many frames is won, lost or drawn as one. The true gain is 5 points."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        gains = rng.choice([1, -1, 0], 800 // scene, p=[0.15, 0.1, 0.75]).repeat(scene)
        error = error_over_images(gains, np.arange(800) if order == "by_name" else None)
        by_seed = 100 * gains.mean() + rng.normal(0, drift * 100 * 0.5 / 800**0.5, seeds)
        frame = pd.DataFrame({"method": "a", "gain": by_seed})
        frame.attrs = {"error_over_images": {"a": error}, "order": order}
        covered.append(abs(by_seed.mean() - 5) <= gain_interval(frame, "a"))
    assert np.mean(covered) >= 0.936  # two standard errors below 0.95


def test_a_probe_whose_seeds_share_its_images():
    def experiment(rng):
        images = rng.normal(TRUTH, 1, 64)
        records = [probed(images + rng.normal(0, 0.1), seed) for seed in range(3)]
        return report.amount(records, lambda record: record.probe("energy"))

    covered, widening = coverage(experiment)
    assert covered >= LEAST and widening < 1.6
