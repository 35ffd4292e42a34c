import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.data.streams import Stream

CHECKERBOARD = (np.indices((224, 224, 3))[:2].sum(0) % 2 * 255).astype(np.uint8)


@pytest.fixture
def folder(tmp_path):
    for name in ("n02", "n01"):
        (tmp_path / name).mkdir()
        Image.fromarray(CHECKERBOARD).save(tmp_path / name / "image.PNG")
    return ImageFolder.scan(tmp_path, classes=2, images=2)


def test_the_order_is_ttabs_and_the_short_batch_is_kept():
    batches = Stream(10_000, 64).indices(np.zeros(10_000, int), seed=2022)
    assert [len(batch) for batch in batches] == [64] * 156 + [16]
    assert np.array_equal(np.concatenate(batches), np.random.default_rng(2022).permutation(10_000))


def test_a_shorter_stream_is_a_prefix():
    short, long = (np.concatenate(Stream(n, 8).indices(np.arange(100), 0)) for n in (20, 100))
    assert np.array_equal(short, long[:20])


def test_asking_for_too_many_gives_both_counts():
    with pytest.raises(ValueError, match="100 images, and there are 20"):
        Stream(100, 64).indices(np.arange(20), seed=0)


def test_under_label_shift_each_class_has_one_turn():
    labels = np.arange(500) % 10
    order, other = (np.concatenate(Stream(500, 64, "by_class").indices(labels, s)) for s in (0, 1))
    turns = labels[order].reshape(10, 50)
    assert sorted(order) == list(range(500)) and (turns == turns[:, :1]).all()
    assert (labels[order] != labels[other]).any()


def test_sars_sampler_draws_a_hundred_for_each_class_with_replacement():
    labels = np.arange(50_000) % 1000
    order = np.concatenate(Stream(100_000, 64, "sampled_by_class").indices(labels, 0))
    turns = labels[order].reshape(1000, 100)
    leading = np.median(turns, axis=1)
    assert sorted(leading) == list(range(1000))
    assert (turns != leading[:, None]).mean() == pytest.approx(999 / 500_999, rel=0.25)
    assert len(set(order)) / 50_000 == pytest.approx(1 - (49 / 50) ** 100, abs=0.01)
    with pytest.raises(ValueError, match="there are 100,000"):
        Stream(100_001, 64, "sampled_by_class").indices(labels, 0)


def test_a_folders_images_arrive_unchanged(folder):
    ((pixels, labels),) = Stream(2, 64).batches(folder, seed=0)
    assert (pixels == CHECKERBOARD).all() and sorted(labels) == [0, 1]
    assert "n01" in folder.files[0]


def test_a_folder_without_all_classes_is_refused(folder, tmp_path):
    with pytest.raises(ValueError, match="2 class folders, not 1,000"):
        ImageFolder.scan(tmp_path, classes=1000, images=2)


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


def runs_of_one_class(labels):
    return [len(run) for run in np.split(labels, np.flatnonzero(np.diff(labels)) + 1)]


def test_blocks_give_each_class_a_hundred_images_in_every_round():
    labels = np.arange(1250) % 5
    order = np.concatenate(Stream(1250, 64, "blocks").indices(labels, 0))
    assert sorted(order) == list(range(1250))
    rounds = np.split(labels[order], [500, 1000])
    assert [runs_of_one_class(part) for part in rounds] == [[100] * 5, [100] * 5, [50] * 5]
    assert rounds[0][::100].tolist() != rounds[1][::100].tolist()


def test_a_dirichlet_stream_has_longer_runs_at_a_lower_concentration():
    labels, counts = np.arange(2000) % 10, []
    for concentration in (0.01, 0.1, 100):
        order = np.concatenate(Stream(2000, 64, "dirichlet", concentration).indices(labels, 0))
        assert sorted(order) == list(range(2000))
        counts.append(len(runs_of_one_class(labels[order])))
    assert counts[0] < 20 < counts[1] < 90 < counts[2] <= 100  # at most one run per class and slot


def test_a_mixed_stream_has_the_same_pictures_of_each_set_once():
    numbers = np.arange(50, dtype=np.uint8)
    sets = [LabelledImages((numbers + 100 * k).reshape(-1, 1, 1, 1), numbers) for k in range(2)]
    pixels, labels = map(np.concatenate, zip(*Stream(20, 16).mixed_batches(sets, 0), strict=True))
    pixels = pixels.ravel()
    assert len(set(pixels)) == 40 and np.array_equal(pixels % 100, labels)
    assert set(labels[pixels < 100]) == set(labels[pixels >= 100])
    assert 0 < (pixels[:16] < 100).sum() < 16
