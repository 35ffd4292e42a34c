"""The released CIFAR-10-C and CIFAR-100-C files, which the `paper` scale reads."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tta.data.corruptions import CORRUPTIONS, HELD_OUT
from tta.data.datasets import DATASETS, how_to_install
from tta.data.downloads import download
from tta.data.images import LabelledImages
from tta.errors import InputError
from tta.files import atomic_write, exclusive

RELEASED = {
    "cifar10_c": (
        "https://zenodo.org/record/2535967/files/CIFAR-10-C.tar",
        "56bf5dcef84df0e2308c6dcbcbbd8499",
    ),
    "cifar100_c": (
        "https://zenodo.org/record/3555552/files/CIFAR-100-C.tar",
        "11f0ed0f1191edbf9fa23466ae6021d3",
    ),
}


def install_released(name: str, data: Path, source: Path | None = None) -> None:
    """Import the tar file or folder `source`, or else download it, into the folder `data`."""
    url, md5 = RELEASED[name]
    source = source or download(url, md5, data / "downloads")
    count = 5 * DATASETS[name.removesuffix("_c")].test_images
    missing = {"labels", *CORRUPTIONS}
    try:
        for stem, content in _arrays_in(source):
            array = np.load(io.BytesIO(content))
            if array.shape != ((count,) if stem == "labels" else (count, 32, 32, 3)):
                raise ValueError(f"{stem}.npy has shape {array.shape}")
            with exclusive(path := data / name / f"{stem}.npy"), atomic_write(path) as file:
                file.write(content)
            missing.discard(stem)
    except (tarfile.TarError, EOFError, ValueError) as error:
        raise InputError(f"{source} is damaged ({error}). Download it again from {url}.") from error
    if missing:
        raise InputError(f"{source} lacks {', '.join(sorted(missing))}. The whole set is at {url}.")


def _arrays_in(source: Path) -> Iterator[tuple[str, bytes]]:
    names = {f"{stem}.npy" for stem in ("labels", *CORRUPTIONS, *HELD_OUT)}
    if source.is_dir():
        yield from ((f.stem, f.read_bytes()) for f in source.rglob("*.npy") if f.name in names)
        return
    with tarfile.open(source) as tar:
        for member in tar:
            if Path(member.name).name in names and (file := tar.extractfile(member)):
                yield Path(member.name).stem, file.read()


def load_released(dataset: str, corruption: str, severity: int, data: Path) -> LabelledImages:
    name, count = f"{dataset}_c", DATASETS[dataset].test_images
    block = slice((severity - 1) * count, severity * count)
    try:
        images, labels = (np.load(data / name / f"{n}.npy", "r") for n in (corruption, "labels"))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"The released {DATASETS[dataset].title}-C is not whole in {data}. "
            f"{how_to_install(name, data)}"
        ) from error
    return LabelledImages(images[block], labels[block].astype(np.int64))
