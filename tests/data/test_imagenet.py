"""ImageNet's sample and its official folders, on miniatures of three classes."""

import numpy as np
import pytest
from PIL import Image

from tta.data import imagenet
from tta.data.datasets import clean_set, install_clean, load_split


@pytest.fixture
def sample(tmp_path, monkeypatch):
    """Grey photographs with a white margin that the central crop cuts off."""
    monkeypatch.setattr(imagenet, "CLASSES", 3)
    (folder := tmp_path / "clone" / "inside").mkdir(parents=True)
    for number, name in ((2, "ant"), (0, "cat"), (1, "bee")):
        pixels = np.full((256, 400, 3), 50 * number, np.uint8)
        pixels[:, :64] = 255
        Image.fromarray(pixels).save(folder / f"n0000000{number}_{name}.JPEG")
    return folder


def test_the_sample_is_cropped_and_labelled_by_wnid(sample, tmp_path):
    install_clean("imagenet_sample", tmp_path, sample.parent)
    content = load_split("imagenet_sample", "test", tmp_path)
    assert content.images.shape == (3, 224, 224, 3) and content.labels.tolist() == [0, 1, 2]
    assert content.images.max(axis=(1, 2, 3)) == pytest.approx([0, 50, 100], abs=2)


def test_a_sample_that_lacks_a_class_is_refused(sample, tmp_path):
    (sample / "n00000001_bee.JPEG").unlink()
    with pytest.raises(ValueError, match="2 images of 2 ImageNet classes"):
        install_clean("imagenet_sample", tmp_path, sample)


def test_what_cannot_be_downloaded_gets_instructions(tmp_path):
    with pytest.raises(ValueError, match=r"Clone https://github\.com/.* --from PATH"):
        install_clean("imagenet_sample", tmp_path)
    with pytest.raises(ValueError, match=r"image-net\.org"):
        clean_set("imagenet", tmp_path)
    with pytest.raises(ValueError, match=r"fog is not in .*zenodo"):
        imagenet.corrupted_set(tmp_path, "fog", 5)


def test_the_images_under_test_are_never_given_as_clean_ones(tmp_path):
    with pytest.raises(ValueError, match="fisher_weight=0"):
        clean_set("imagenet_sample", tmp_path)
