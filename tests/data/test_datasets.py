"""Getting CIFAR, on a miniature of it in each of its forms."""

import functools
import hashlib
import io
import os
import pickle
import tarfile
import threading
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from miniatures import change_layout
from PIL import Image

from tta.data.clean import install_clean, load_split
from tta.data.corruptions import corrupt
from tta.data.families.cifar import _CIFAR10
from tta.data.images import LabelledImages
from tta.data.shifts import Shift

RNG = np.random.default_rng(0)
SPLITS = {
    name: LabelledImages(RNG.integers(0, 256, (count, 32, 32, 3), np.uint8), np.arange(count) % 2)
    for name, count in (("train", 10), ("test", 4))
}


@pytest.fixture
def forms(tmp_path, monkeypatch):
    """A folder with the miniature as an archive, unpacked, and as PNG files."""
    official, batches = _CIFAR10, tmp_path / "unpacked" / "cifar-10-batches-py"
    batches.mkdir(parents=True)
    for split, content in SPLITS.items():
        names = official.batches[split]
        rows = content.images.transpose(0, 3, 1, 2).reshape(len(content), -1)
        for k, name in enumerate(names):
            part = slice(k, None, len(names))
            batch = {"data": rows[part], "labels": content.labels[part].tolist()}
            (batches / name).write_bytes(pickle.dumps(batch, protocol=2))
        for index, (image, label) in enumerate(zip(content.images, content.labels, strict=True)):
            folder = tmp_path / "pngs" / split / ("airplane", "automobile")[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{99 - index}.png")
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as tar:
        tar.add(batches, batches.name)
    checksums = {name: split.in_content_order().checksum() for name, split in SPLITS.items()}
    md5 = hashlib.md5((tmp_path / "cifar.tar.gz").read_bytes()).hexdigest()
    change_layout(monkeypatch, "cifar10", md5=md5, checksums=checksums)
    return tmp_path


@pytest.fixture
def served(forms, monkeypatch):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=forms)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/cifar.tar.gz"
        change_layout(monkeypatch, "cifar10", url=url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield forms / "cifar.tar.gz"
        server.shutdown()


def assert_installed(data):
    for name, split in SPLITS.items():
        loaded, expected = load_split("cifar10", name, data), split.in_content_order()
        assert np.array_equal(loaded.images, expected.images)
        assert np.array_equal(loaded.labels, expected.labels)


@pytest.mark.parametrize("form", ["cifar.tar.gz", "unpacked", "pngs"])
def test_every_form_gives_the_same_images_in_the_same_order(forms, form):
    install_clean("cifar10", forms / "data", forms / form)
    assert_installed(forms / "data")


def test_the_publishers_folder_in_the_data_folder_is_imported(forms):
    assert_installed(forms / "unpacked")


def test_a_download(served, forms):
    install_clean("cifar10", forms / "data")
    assert_installed(forms / "data")


@pytest.mark.parametrize("fault", ["half", "error page"])
@pytest.mark.parametrize("imported", [False, True])
def test_a_bad_archive_is_refused_and_loses_nothing(served, forms, fault, imported):
    install_clean("cifar10", forms / "data", forms / "pngs")
    served.write_bytes(served.read_bytes()[:20_000] if fault == "half" else b"<html>Busy</html>")
    cause = "not a whole zip or tar file" if imported else "MD5 checksum"
    with pytest.raises(ValueError, match=rf"cifar\.tar\.gz.*{cause}.*again"):
        install_clean("cifar10", forms / "data", served if imported else None)
    assert_installed(forms / "data")


def test_a_copy_that_lacks_an_image_is_refused(forms):
    next(forms.glob("pngs/test/*/*.png")).unlink()
    with pytest.raises(ValueError, match=r"The 3 test images.*incomplete"):
        install_clean("cifar10", forms / "data", forms / "pngs")
    assert not list((forms / "data").iterdir())


def test_png_files_without_a_test_set_are_refused(forms):
    (forms / "pngs" / "test").rename(forms / "elsewhere")
    with pytest.raises(ValueError, match=r"test holds no <class>/\*\.png"):
        install_clean("cifar10", forms / "data", forms / "pngs")


def test_a_pickle_that_would_run_code_is_refused(forms):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(forms / "made"),)

    next(forms.glob("unpacked/*/test_batch")).write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(ValueError, match=r"asks to run \w+\.mkdir"):
        install_clean("cifar10", forms / "data", forms / "unpacked")
    assert not (forms / "made").exists()


def test_missing_data_names_the_command(tmp_path):
    with pytest.raises(ValueError, match="Run `tta data cifar10 --data"):
        load_split("cifar10", "test", tmp_path)
    with pytest.raises(ValueError, match="Run `tta data cifar10_c --data"):
        Shift("cifar10", "fog", 5, "released").require(tmp_path)


def test_images_are_corrupted_once_and_a_torn_cache_is_rebuilt(tmp_path):
    shift = Shift("digits", "fog", 5, "regenerated")
    first = shift.load(tmp_path).images
    assert isinstance(shift.load(tmp_path).images, np.memmap)
    (cache,) = tmp_path.glob("digits/*/fog-5.npy")
    cache.write_bytes(cache.read_bytes()[:500])
    assert np.array_equal(shift.load(tmp_path).images, first)


def test_images_stored_as_jpeg_are_those_of_a_file_at_quality_85(tmp_path):
    plain, stored = (
        Shift("digits", "contrast", 5, "regenerated", as_jpeg=flag).load(tmp_path).images
        for flag in (None, True)
    )
    Image.fromarray(plain[7]).save(file := io.BytesIO(), "JPEG", quality=85)
    assert np.array_equal(stored[7], Image.open(file))
    assert not np.array_equal(stored[7], plain[7])


def test_another_draw_corrupts_anew(tmp_path):
    clean = load_split("digits", "test", tmp_path).images
    second = Shift("digits", "gaussian_noise", 5, "regenerated", draw=2)
    by_hand = corrupt(clean, "gaussian_noise", 5, seed=1)
    replace(second, draw=None).load(tmp_path)  # its cache must not be taken for the second's
    assert np.array_equal(second.load(tmp_path).images, by_hand)
