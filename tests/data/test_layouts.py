"""The clean datasets besides CIFAR, on miniatures."""

import shutil

import miniatures
import numpy as np
import pytest

from tta.data.clean import clean_set, install_clean, load_split, training_splits
from tta.data.datasets import DATASETS
from tta.data.shifts import Shift


def greys(content):
    """The class that each image's grey stands for."""
    return np.round(content.images.max(axis=(1, 2, 3)) / 40).tolist()


def test_each_validation_image_comes_from_the_first_clone_that_has_it(tmp_path, monkeypatch):
    install_clean("imagenet_5579", tmp_path, miniatures.imagenet_5579(tmp_path / "a", monkeypatch))
    content = load_split("imagenet_5579", "test", tmp_path)
    assert content.images.shape == (3, 224, 224, 3)
    assert greys(content) == content.labels.tolist() == [2, 1, 0]


def test_tinyimagenet_from_its_zip_file_is_numbered_by_sorted_wnid(tmp_path, monkeypatch):
    miniatures.tinyimagenet(tmp_path / "source", monkeypatch)
    archive = shutil.make_archive(tmp_path / "tiny", "zip", tmp_path / "source")
    install_clean("tinyimagenet", data := tmp_path / "data", tmp_path / archive)
    train, test = (load_split("tinyimagenet", split, data) for split in ("train", "test"))
    assert greys(train) == train.labels.tolist() != [0, 1, 2] == sorted(train.labels)
    assert greys(test) == test.labels.tolist() == [2, 1, 0]
    assert [path.name for path in data.iterdir()] == ["imported"]


def test_a_style_of_pacs_is_a_shift_and_keeps_a_tenth_from_training(tmp_path, monkeypatch):
    folder = miniatures.pacs(tmp_path / "inside", monkeypatch)
    (folder / "art_painting").rename(folder / "art")
    for style, count in DATASETS["pacs"].domains.items():
        content = Shift("pacs", style, 0, "released").load(tmp_path)
        assert content.images.shape == (count, 32, 32, 3)
        assert greys(content) == content.labels.tolist()
    assert [*map(len, training_splits("pacs", "photo", tmp_path))] == [13, 1]


def test_camvids_dusk_is_kept_from_training_and_its_last_class_is_void(tmp_path, monkeypatch):
    miniatures.camvid(tmp_path, monkeypatch)
    for split, frames in {"dusk": [0, 1], "train": [2], "test": [3]}.items():
        content = load_split("camvid", split, tmp_path)
        assert greys(content) == content.labels[:, 0, 0].tolist() == frames
        assert (content.labels[:, -1] == 255).all()


def test_cityscapes_is_halved_and_its_ids_become_classes(tmp_path, monkeypatch):
    miniatures.cityscapes(tmp_path, monkeypatch)
    content = load_split("cityscapes", "dusseldorf", tmp_path)
    assert content.images.shape == (2, 16, 32, 3) and greys(content) == [0, 1]
    assert content.labels[0, ::4, 0].tolist() == [0, 13, 18, 255]  # road, car, bicycle, parking


@pytest.mark.parametrize(
    ("name", "lost", "message"),
    [
        ("imagenet_5579", "TGR/*/*2.png", "2 different validation images, not 3"),
        ("tinyimagenet", "train/n*2/images/*", r"2 images \(the fewest in n00000002\), not 3"),
        ("tinyimagenet", "val/images/val_1*", r"val_1\.JPEG is not a readable image"),
        ("pacs", "cartoon/horse/*", r"cartoon holds 6 images \(the fewest in horse\), not 7"),
        ("camvid", "test/0001TP*", "1 dusk frames, not 2"),
        ("camvid", "trainannot/0016*", r"0016E5_1\.png is not a readable image"),
        ("cityscapes", "left*/*/train/ulm/*", "ulm holds 0 frames, not 1"),
    ],
)
def test_an_incomplete_copy_is_named_and_not_installed(tmp_path, monkeypatch, name, lost, message):
    source = getattr(miniatures, name)(tmp_path / "source", monkeypatch)
    next(source.glob(lost)).unlink()
    with pytest.raises(ValueError, match=message):
        install_clean(name, tmp_path / "data", source)
    assert not any((tmp_path / "data").iterdir())


def test_what_cannot_be_downloaded_gets_instructions(tmp_path):
    with pytest.raises(ValueError, match=r"Clone .*/AI_HW3.* --from PATH"):
        install_clean("imagenet_5579", tmp_path)
    with pytest.raises(ValueError, match=r"Register at .*gtFine_trainvaltest\.zip.* --from PATH"):
        load_split("cityscapes", "ulm", tmp_path)
    with pytest.raises(ValueError, match="is not pacs: it has no sketch/dog"):
        install_clean("pacs", tmp_path, tmp_path)
    with pytest.raises(ValueError, match=r"image-net\.org"):
        clean_set("imagenet", tmp_path)


def test_the_images_under_test_are_never_given_as_clean_ones(tmp_path):
    with pytest.raises(ValueError, match="fisher_weight=0"):
        clean_set("imagenet_5579", tmp_path)
