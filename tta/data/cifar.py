"""Read CIFAR-10 or CIFAR-100 from the official archive, its unpacked folder, or PNG files."""

import pickle
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pooch

from tta.data.folders import decode
from tta.data.images import LabelledImages, Pixels
from tta.data.locate import holding
from tta.errors import InputError

AS_RELEASED = "test_as_released"  # the test set in the order of the released corruptions


@dataclass(frozen=True)
class Cifar:
    url: str
    md5: str
    batches: dict[str, tuple[str, ...]]  # the pickles of each split
    label_key: str
    checksums: dict[str, str]  # of each split in content order, whatever form it came in


CIFAR = {
    "cifar10": Cifar(
        url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        md5="c58f30108f718f92721af3b95e74349a",
        batches={"train": tuple(f"data_batch_{i}" for i in range(1, 6)), "test": ("test_batch",)},
        label_key="labels",
        checksums={"train": "33587152deae5e71", "test": "4b83af5e1fb71068"},
    ),
    "cifar100": Cifar(
        url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        md5="eb9058c3a382ffc7106e4002c42a8d85",
        batches={"train": ("train",), "test": ("test",)},
        label_key="fine_labels",
        checksums={"train": "b9906f32b138662c", "test": "ed4e1ec5482b969b"},
    ),
}


def read_cifar(cifar: Cifar, source: Path) -> dict[str, LabelledImages]:
    """Both splits in content order and verified; from the official files, also `AS_RELEASED`."""
    read = _read_archive(cifar, source) if source.is_file() else _read_folder(cifar, source)
    splits = {name: read[name].in_content_order() for name in cifar.batches}
    for name, split in splits.items():
        if split.checksum() != cifar.checksums[name]:
            raise InputError(
                f"The {len(split):,} {name} images in {source} have checksum {split.checksum()}, "
                f"not {cifar.checksums[name]}: the copy is incomplete, altered or another dataset. "
                f"Use a whole, lossless copy, such as {cifar.url}."
            )
    return read | splits


def _read_archive(cifar: Cifar, archive: Path) -> dict[str, LabelledImages]:
    try:
        with tarfile.open(archive) as tar:
            return _join(cifar, dict(_batches_in(tar, cifar)))
    except (tarfile.TarError, zlib.error, OSError, *_BAD_PICKLE) as error:
        raise InputError(
            f"{archive} is not the whole archive: its MD5 checksum is "
            f"{pooch.file_hash(str(archive), 'md5')}, not {cifar.md5}. "
            f"Download it again from {cifar.url}."
        ) from error


def _batches_in(tar: tarfile.TarFile, cifar: Cifar) -> Iterator[tuple[str, dict[str, Any]]]:
    for member in tar:
        name = Path(member.name).name
        wanted = any(name in names for names in cifar.batches.values())
        if wanted and (file := tar.extractfile(member)):
            yield name, _unpickle(file)


def _read_folder(cifar: Cifar, folder: Path) -> dict[str, LabelledImages]:
    wanted = [name for names in cifar.batches.values() for name in names]
    root = holding(folder, wanted[0])
    if root and all((root / name).is_file() for name in wanted):
        return _join(cifar, {name: _read_batch(root / name) for name in wanted})
    root = holding(folder, "test/*/*.png")
    if root and any(root.glob("train/*/*.png")):
        return {split: _read_pngs(root / split) for split in cifar.batches}
    raise InputError(
        f"{folder} holds neither the files {', '.join(wanted)} nor train/<class>/*.png and "
        f"test/<class>/*.png. Give such a folder, or the archive {cifar.url}."
    )


def _read_batch(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return _unpickle(file)
    except _BAD_PICKLE as error:
        raise InputError(f"{path} is damaged ({error}). Unpack the archive again.") from error


def _join(cifar: Cifar, batches: dict[str, dict[str, Any]]) -> dict[str, LabelledImages]:
    splits = {}
    for split, names in cifar.batches.items():
        rows = np.concatenate([batches[name]["data"] for name in names])
        labels = np.concatenate([batches[name][cifar.label_key] for name in names])
        images = rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        splits[split] = LabelledImages(images, labels.astype(np.int64))
    return splits | {AS_RELEASED: splits["test"]}


def _read_pngs(folder: Path) -> LabelledImages:
    # The official class numbers are the ranks of the class names.
    classes = sorted(path for path in folder.glob("[!._]*") if path.is_dir())
    files = [(file, k) for k, path in enumerate(classes) for file in path.glob("[!.]*.png")]
    images = np.stack([_read_png(file) for file, _ in files])
    return LabelledImages(images, np.array([k for _, k in files], dtype=np.int64))


def _read_png(path: Path) -> Pixels:
    if (image := decode(path)).size != (32, 32):
        raise InputError(f"{path} is not a 32 × 32 image. Copy the dataset again.")
    return np.asarray(image)


_BAD_PICKLE = (pickle.UnpicklingError, EOFError, KeyError, ValueError)


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR's files are pickles. This one builds arrays and refuses to run anything else."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return str.encode
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(file: IO[bytes]) -> dict[str, Any]:
    batch = _ArrayUnpickler(file, encoding="latin1").load()
    return {key.decode() if isinstance(key, bytes) else key: batch[key] for key in batch}
