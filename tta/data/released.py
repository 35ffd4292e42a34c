"""The released corrupted sets, which the `paper` scale reads where they were unpacked."""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tta.data.clean import how_to_install
from tta.data.corruptions import CORRUPTIONS
from tta.data.datasets import DATASETS
from tta.data.downloads import download, unpack
from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.data.locate import find, named
from tta.errors import InputError
from tta.files import exclusive


@dataclass(frozen=True)
class Release:
    record: int  # on Zenodo
    archives: dict[str, str]  # with their MD5
    host: str = "https://zenodo.org"

    def url(self, archive: str) -> str:
        return f"{self.host}/record/{self.record}/files/{archive}"


RELEASED = {
    "cifar10_c": Release(2535967, {"CIFAR-10-C.tar": "56bf5dcef84df0e2308c6dcbcbbd8499"}),
    "cifar100_c": Release(3555552, {"CIFAR-100-C.tar": "11f0ed0f1191edbf9fa23466ae6021d3"}),
    # TorchUncertainty's copy of record 2536630, since its checksum is known.
    "tinyimagenet_c": Release(8206060, {"Tiny-ImageNet-C.tar": "f9c9a9dbdc11469f0b850190f7ad8be1"}),
    "imagenet_c": Release(
        2235448,
        {
            "noise.tar": "e80562d7f6c3f8834afb1ecf27252745",
            "blur.tar": "2d8e81fdd8e07fef67b9334fa635e45c",
            "weather.tar": "33ffea4db4d93fe4a428c40a6ce0c25d",
            "digital.tar": "89157860d7b10d5797849337ca2e5c03",
        },
    ),
}


def install_released(name: str, data: Path, source: Path | None = None) -> None:
    """Unpack the archives in `source`, or else download them. An unpacked folder is linked."""
    release, folder = RELEASED[name], data / name
    if source is None:
        downloads = release.archives.items()
        archives = [download(release.url(n), md5, data / "downloads") for n, md5 in downloads]
    else:
        archives = [source] if source.is_file() else sorted(source.glob("[!.]*.tar"))
    for archive in archives:
        with exclusive(target := folder / archive.stem):
            # Under a name that `find` passes over, so that half a set is never read.
            shutil.rmtree(partial := data / f".{name}.{archive.stem}", ignore_errors=True)
            unpack(archive, partial)
            shutil.rmtree(target, ignore_errors=True)
            partial.replace(target)
    link = folder / "linked"
    if source and not archives and not source.resolve().is_relative_to(folder.resolve()):
        folder.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(source.resolve())
    load_released.cache_clear()
    for corruption in CORRUPTIONS:
        load_released(name.removesuffix("_c"), corruption, 5, data)


@functools.lru_cache(maxsize=2)
def load_released(
    dataset: str, corruption: str, severity: int, data: Path
) -> LabelledImages | ImageFolder:
    name, facts = f"{dataset}_c", DATASETS[dataset]
    remedy = how_to_install(name, data)
    if not (folder := next(named(data, [name]), None)):
        raise InputError(f"The released {facts.title}-C is not in {data}. {remedy}")
    in_arrays = dataset.startswith("cifar")
    marker = f"{corruption}.npy" if in_arrays else f"{corruption}/{severity}"
    if not (root := find(data, [name], marker)):
        raise InputError(f"{folder} lacks {marker}. {remedy}")
    if not in_arrays:
        return ImageFolder.scan(root / marker, facts.classes, facts.test_images)
    count = facts.test_images
    images = _array(root / marker, (5 * count, 32, 32, 3), remedy)
    labels = _array(root / "labels.npy", (5 * count,), remedy).astype(np.int64)
    return LabelledImages(images, labels)[(severity - 1) * count : severity * count]


def _array(path: Path, shape: tuple[int, ...], remedy: str) -> np.ndarray:
    try:
        array = np.load(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is missing or damaged. {remedy}") from error
    if array.shape != shape:
        raise InputError(f"{path} has shape {array.shape}, not {shape}. {remedy}")
    return array
