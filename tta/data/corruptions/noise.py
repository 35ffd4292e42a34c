import numpy as np
from numpy.random import Generator

from tta.data.images import Floats


def gaussian_noise(x: Floats, rng: Generator, sigma: float) -> Floats:
    return x + rng.normal(0, sigma, x.shape)


def shot_noise(x: Floats, rng: Generator, photons: float) -> Floats:
    return rng.poisson(x * photons) / photons


def impulse_noise(x: Floats, rng: Generator, amount: float) -> Floats:
    draw = rng.random(x.shape)
    return np.where(draw < amount, draw < amount / 2, x)


def speckle_noise(x: Floats, rng: Generator, sigma: float) -> Floats:
    return x + x * rng.normal(0, sigma, x.shape)
