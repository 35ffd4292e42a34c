"""The clean datasets: installing them into the data folder, and reading them from it."""

import functools
import shlex
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from tta.data.dataset import Dataset, Layout, Splits
from tta.data.datasets import DATASETS
from tta.data.downloads import download, require_room, unpack
from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.data.locate import find, folder_with
from tta.errors import InputError, note, require_known
from tta.files import atomic_write, cache_dir, exclusive

INSTALLABLE = tuple(name for name, dataset in DATASETS.items() if dataset.layout)


def install_clean(name: str, data: Path, source: Path | None = None) -> None:
    """Import `source`, or else download the official archive, into the folder `data`."""
    layout = _layout(name)
    if not (source or layout.url):
        raise InputError(f"{name} has no archive to download. {how_to_install(name, data)}")
    if not source:
        require_room([layout.url], data / "downloads")
        source = download(layout.url, layout.md5, data / "downloads")
    for split, content in _read(name, source, data).items():
        path = imported(name, data) / f"{split}.npz"
        with exclusive(path), atomic_write(path) as file:
            np.savez(file, images=content.images, labels=content.labels)


def _layout(name: str) -> Layout:
    require_known("clean dataset", name, INSTALLABLE)
    layout = DATASETS[name].layout
    assert layout
    return layout


def imported(name: str, data: Path) -> Path:
    """Apart from the user's own copy, which may have the dataset's name and be read-only."""
    return data / "imported" / name


def _read(name: str, source: Path, data: Path) -> Splits:
    dataset, layout = DATASETS[name], _layout(name)
    data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unpacked", dir=data) as unpacked:
        if source.is_file():
            unpack(source, Path(unpacked))
        folder = Path(unpacked) if source.is_file() else source
        markers = [marker for marker in (layout.marker, layout.other_marker) if marker]
        roots = [root for marker in markers if (root := folder_with(folder, marker))]
        if not roots:
            lacking, remedy = " or ".join(markers), how_to_install(name, data)
            raise InputError(f"{source} is not {name}: it has no {lacking}. {remedy}")
        return layout.read(dataset, roots[0])


def how_to_install(name: str, data: Path) -> str:
    where = [] if data == cache_dir() else ["--data", str(data)]
    command = shlex.join(["tta", "data", name, *where])
    if name in INSTALLABLE and (by_hand := _layout(name).by_hand):
        return f"{by_hand}, and run `{command} --from PATH`."
    return f"Run `{command}`, with `--from PATH` if you have a copy."


@functools.lru_cache(maxsize=2)
def load_split(name: str, split: str, data: Path) -> LabelledImages:
    """A split or a domain. The publishers' folder, if it lies in `data`, is imported first."""
    require_known("dataset", name, DATASETS)
    dataset = DATASETS[name]
    if dataset.toy:
        return dataset.toy(split)
    path, layout = imported(name, data) / f"{split}.npz", _layout(name)
    remedy = how_to_install(name, data)
    if not path.exists() and (found := find(data, (name, *layout.folders), layout.marker)):
        note(f"Importing {name} from {found}")
        install_clean(name, data, found)
    in_released_order = dataset.release and split == dataset.release.clean_split != "test"
    if not path.exists() and in_released_order and path.parent.exists():
        raise InputError(
            f"Pairing {name} with its released corruptions needs the official archive, since PNG "
            f"files have lost its order. {remedy}"
        )
    if not path.exists():
        raise InputError(f"The dataset {name} is not in {data}. {remedy}")
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            content = LabelledImages(arrays["images"], arrays["labels"])
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged. {remedy}") from error
    if split in layout.checksums and content.checksum() != layout.checksums[split]:
        raise InputError(f"{path} does not match its checksum. {remedy}")
    return content


def training_splits(name: str, domain: str | None, data: Path) -> tuple[LabelledImages, ...]:
    """What a source model learns from, and what gives its clean error: of a domain, a tenth."""
    if not domain:
        return load_split(name, "train", data), load_split(name, "test", data)
    whole = load_split(name, domain, data)  # in content order, which is as good as random
    return whole[len(whole) // 10 :], whole[: len(whole) // 10]


def clean_set(
    name: str, data: Path, dataset: Dataset | None = None
) -> LabelledImages | ImageFolder:
    """Uncorrupted images, in an order unrelated to their classes, for the methods that ask."""
    dataset = dataset or DATASETS[name]
    if dataset.find_clean_images:
        return dataset.find_clean_images(dataset, data)
    if not dataset.has_training_split:
        raise InputError(
            f"{name} has no clean images but those under test. For EATA, set fisher_weight=0."
        )
    return load_split(name, "train", data)
