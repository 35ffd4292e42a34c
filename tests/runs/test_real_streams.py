"""Whole CIFAR-10-C streams against the errors of AEA's own code. Needs `tta data cifar10`."""

import pandas as pd
import pytest
from helpers import REFERENCE

import tta
from tta.data.clean import load_split
from tta.data.images import to_input
from tta.data.shifts import Shift
from tta.data.streams import Stream
from tta.files import RESULTS, cache_dir
from tta.models.catalogue import MODELS
from tta.models.checkpoints import load_checkpoint
from tta.models.training import clean_error
from tta.workers import keep_freed_memory

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (cache_dir() / "imported" / "cifar10" / "test.npz").exists(), reason="needs CIFAR-10"
    ),
]
EXPECTED = pd.read_csv(REFERENCE / "streams.csv").set_index(["corruption", "method"]).error
ROWS = {
    "source": ("source", {}),
    "bn_adapt": ("bn", {}),
    "tent": ("tent", {}),
    "em_sfea": ("aea", {"lcs_weight": 0}),
    "aea": ("aea", {}),
}


def stream_error(model, corruption, images, method, protocol, **options):
    keep_freed_memory()
    test_set = Shift("cifar10", corruption, 5, "regenerated").load(cache_dir())
    adapter = tta.adapt(model, method, protocol, **options)
    batches = Stream(images, 64).batches(test_set, seed=2022)
    answers = ((adapter(to_input(x, **model.pretrained_cfg)), labels) for x, labels in batches)
    return 100 * sum((z.argmax(1).numpy() != labels).sum() for z, labels in answers) / images


def test_clean_error_of_the_reference_model(resnet20):
    test = load_split("cifar10", "test", cache_dir())
    assert clean_error(resnet20, MODELS["resnet26_cifar10"], test) == pytest.approx(8.35, abs=0.02)


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("corruption", ["gaussian_noise", "defocus_blur"])
def test_error_is_the_authors(resnet20, corruption, row):
    method, options = ROWS[row]
    error = stream_error(resnet20, corruption, 10_000, method, "ttab", **options)
    print(f"{corruption} {row}: {error:.2f}, theirs {EXPECTED[corruption, row]}")
    assert error == pytest.approx(EXPECTED[corruption, row], abs=1.5)


# What the reference trajectories cannot cover: random augmentations, Fisher, restoration.
@pytest.mark.parametrize(
    ("method", "images", "options"),
    [
        ("ttt", 256, {}),
        ("memo", 128, {"views": 32}),
        ("cotta", 256, {}),
        ("rotta", 1280, {}),
        ("roid", 640, {}),
        ("cmf", 640, {}),
        ("deyo", 640, {}),
        ("retta", 320, {}),
        ("tea", 192, {}),
        ("eata", 640, {"clean_images": 512}),
        ("tent", 640, {"restore_probability": 0.01}),
    ],
)
def test_beats_the_unadapted_model(method, images, options):
    name = "resnet26_cifar10"
    source = load_checkpoint(RESULTS / "checkpoints" / f"{name}.safetensors", MODELS[name])
    if "clean_images" in options:
        clean = load_split("cifar10", "train", cache_dir()).images[: options["clean_images"]]
        options = {"clean_images": to_input(clean, source.mean, source.std)}
    before = stream_error(source.model, "gaussian_noise", images, "source", "standard")
    after = stream_error(source.model, "gaussian_noise", images, method, "standard", **options)
    print(f"{method} on {images} images: {after:.1f}, unadapted {before:.1f}")
    assert after < before
