import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tta.data.folders import ImageFolder
from tta.data.streams import Stream

CHECKERBOARD = (np.indices((224, 224, 3))[:2].sum(0) % 2 * 255).astype(np.uint8)


@pytest.fixture
def folder(tmp_path):
    for name in ("n02", "n01"):
        (tmp_path / name).mkdir()
        Image.fromarray(CHECKERBOARD).save(tmp_path / name / "image.PNG")
    return ImageFolder.scan(tmp_path, classes=2)


def test_the_order_is_ttabs_and_the_short_batch_is_kept():
    batches = Stream(10_000, 64).indices(10_000, seed=2022)
    assert [len(batch) for batch in batches] == [64] * 156 + [16]
    assert np.array_equal(np.concatenate(batches), np.random.default_rng(2022).permutation(10_000))


def test_a_shorter_stream_is_a_prefix():
    short, long = (np.concatenate(Stream(n, 8).indices(100, seed=0)) for n in (20, 100))
    assert np.array_equal(short, long[:20])


def test_asking_for_too_many_gives_both_counts():
    with pytest.raises(ValueError, match="100 images, and there are 20"):
        Stream(100, 64).indices(20, seed=0)


def test_a_folders_images_arrive_unchanged(folder):
    ((pixels, labels),) = Stream(2, 64).batches(folder, seed=0)
    assert (pixels == CHECKERBOARD).all() and sorted(labels) == [0, 1]
    assert "n01" in folder.files[0]


def test_a_folder_without_all_classes_is_refused(folder, tmp_path):
    with pytest.raises(ValueError, match="2 class folders, not 1000"):
        ImageFolder.scan(tmp_path, classes=1000)


def test_a_broken_image_is_named(folder, tmp_path):
    (tmp_path / "n02" / "image.PNG").write_text("<html>")
    with pytest.raises(ValueError, match=r"n02/image\.PNG is not a readable image"):
        list(Stream(2, 1).batches(folder, seed=0))


def test_a_folder_is_never_read_whole(folder):
    large = ImageFolder(folder.files * 500, folder.labels.repeat(500))
    tracemalloc.start()
    count = sum(len(labels) for _, labels in Stream(1000, 4).batches(large, seed=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000 and peak < 100 * CHECKERBOARD.nbytes
