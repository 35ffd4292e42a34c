"""CIFAR-10 and CIFAR-100, read from the official archive, its unpacked folder, or PNG files."""

import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tta.data.dataset import Dataset, Layout, Release, Splits
from tta.data.folders import decode
from tta.data.images import LabelledImages, Pixels
from tta.errors import InputError

_AS_RELEASED = "test_as_released"  # the test set in the order of the released corruptions


@dataclass(frozen=True)
class Pickles:
    """What the official files are called."""

    batches: dict[str, tuple[str, ...]]  # by split
    label_key: str


def read_cifar(cifar: Pickles, dataset: Dataset, root: Path) -> Splits:
    """Both splits in content order and verified; from the official files, also `_AS_RELEASED`."""
    layout = dataset.layout
    assert layout
    if (root / "train").is_dir():
        read = {split: _read_pngs(root / split) for split in cifar.batches}
    else:
        read = _read_pickles(cifar, root)
    splits = {name: read[name].in_content_order() for name in cifar.batches}
    for name, split in splits.items():
        if split.checksum() != layout.checksums[name]:
            raise InputError(
                f"The {len(split):,} {name} images in {root} have checksum {split.checksum()}, "
                f"not {layout.checksums[name]}: the copy is incomplete, altered or another "
                f"dataset. Use a whole, lossless copy, such as {layout.url}."
            )
    return read | splits


def _read_batch(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            batch = _ArrayUnpickler(file, encoding="latin1").load()
    except (FileNotFoundError, pickle.UnpicklingError, EOFError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Get the archive again."
        ) from error
    return {key.decode() if isinstance(key, bytes) else key: batch[key] for key in batch}


def _read_pickles(cifar: Pickles, root: Path) -> Splits:
    splits = {}
    for split, names in cifar.batches.items():
        batches = [_read_batch(root / name) for name in names]
        rows = np.concatenate([batch["data"] for batch in batches])
        labels = np.concatenate([batch[cifar.label_key] for batch in batches])
        images = rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        splits[split] = LabelledImages(images, labels.astype(np.int64))
    return splits | {_AS_RELEASED: splits["test"]}


def _read_pngs(folder: Path) -> LabelledImages:
    # The official class numbers are the ranks of the class names.
    classes = sorted(path for path in folder.glob("[!._]*") if path.is_dir())
    files = [(file, k) for k, path in enumerate(classes) for file in path.glob("[!.]*.png")]
    if not files:
        raise InputError(f"{folder} holds no <class>/*.png. Copy the whole dataset.")
    images = np.stack([_read_png(file) for file, _ in files])
    return LabelledImages(images, np.array([k for _, k in files], dtype=np.int64))


def _read_png(path: Path) -> Pixels:
    if (image := decode(path)).size != (32, 32):
        raise InputError(f"{path} is not a 32 × 32 image. Copy the dataset again.")
    return np.asarray(image)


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


_CIFAR10 = Pickles(
    {"train": tuple(f"data_batch_{i}" for i in range(1, 6)), "test": ("test_batch",)}, "labels"
)
_CIFAR100 = Pickles({"train": ("train",), "test": ("test",)}, "fine_labels")

# The means and deviations are TTAB's, which AEA uses.
DATASETS = {
    "cifar10": Dataset(
        "CIFAR-10",
        classes=10,
        test_images=10_000,
        side=32,
        mean=(0.4914, 0.4822, 0.4465),
        std=(0.2023, 0.1994, 0.2010),
        layout=Layout(
            ("cifar-10-batches-py",),
            "data_batch_1",
            partial(read_cifar, _CIFAR10),
            other_marker="train/*/*.png",
            url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
            md5="c58f30108f718f92721af3b95e74349a",
            checksums={"train": "33587152deae5e71", "test": "4b83af5e1fb71068"},
        ),
        release=Release(
            2535967,
            {"CIFAR-10-C.tar": "56bf5dcef84df0e2308c6dcbcbbd8499"},
            as_arrays=True,
            clean_split=_AS_RELEASED,
        ),
    ),
    "cifar100": Dataset(
        "CIFAR-100",
        classes=100,
        test_images=10_000,
        side=32,
        mean=(0.507075, 0.486549, 0.440918),
        std=(0.267334, 0.256438, 0.276150),
        layout=Layout(
            ("cifar-100-python",),
            "meta",
            partial(read_cifar, _CIFAR100),
            other_marker="train/*/*.png",
            url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
            md5="eb9058c3a382ffc7106e4002c42a8d85",
            checksums={"train": "b9906f32b138662c", "test": "ed4e1ec5482b969b"},
        ),
        release=Release(
            3555552,
            {"CIFAR-100-C.tar": "11f0ed0f1191edbf9fa23466ae6021d3"},
            as_arrays=True,
            clean_split=_AS_RELEASED,
        ),
    ),
}
