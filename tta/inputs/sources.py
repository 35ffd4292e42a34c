"""A folder, a Dataset or a pair of tensors, read one batch at a time so that memory stays flat."""

import bisect
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset
from tqdm import tqdm

from tta.errors import InputError, note, some_of
from tta.inputs.class_names import number_folders
from tta.inputs.photos import as_rgb, list_folder, read_photo, require_full_range

Transform = Callable[[Any], Tensor]

_SPLIT = re.compile(r"(train|val|valid|validation|dev|test)(ing)?", re.IGNORECASE)
_DECODERS = min(4, os.cpu_count() or 1)


class Folder:
    """Every image under a folder, in an order that depends on the pictures and not their names."""

    def __init__(self, root: Path, transform: Transform, white: float | None = None) -> None:
        self.root, self.transform, self.white = root.expanduser(), transform, _white(white)
        self.listing = list_folder(self.root)
        self.files = self.listing.images
        if others := [path.as_posix() for path in self.listing.others]:
            note(f"Not read, as their names are not those of images: {some_of(others)}.")

    def __len__(self) -> int:
        return len(self.files)

    @property
    def example(self) -> Tensor:
        try:
            return self._image(0)
        except InputError:
            self.check()  # names the other broken files too
            raise

    def check(self) -> list[bytes]:
        """Decode every file once, so that all broken ones are named before the work starts.

        That sorts the files by a digest of their pixels. The digests are returned in that order.
        """
        brightest: list[float] = []

        def digest(file: Path) -> bytes | str:
            try:
                picture = read_photo(self.root / file, self.white)
                brightest.extend(_brightest(picture))
                return hashlib.sha1(picture.tobytes()).digest()
            except InputError as error:
                return str(error)

        with ThreadPoolExecutor(_DECODERS) as pool:
            chunks = (self.files[k : k + 64] for k in range(0, len(self), 64))
            each = (result for chunk in chunks for result in pool.map(digest, chunk))
            results = list(
                tqdm(each, "checking", len(self), leave=False, unit="file", disable=None)
            )
        if broken := [f"\n  {result}" for result in results if isinstance(result, str)]:
            raise InputError(
                f"{len(broken)} of {len(self)} images cannot be read. Repair, convert or remove "
                f"them:{''.join(broken)}"
            )
        if self.white is None:
            require_full_range(brightest)
        self.files = [file for _, file in sorted(zip(results, self.files, strict=True))]
        return sorted(result for result in results if isinstance(result, bytes))

    def images(self, indices: Iterable[int]) -> list[Tensor]:
        with ThreadPoolExecutor(_DECODERS) as pool:
            return list(pool.map(self._image, indices))

    def _image(self, index: int) -> Tensor:
        return _ready(self.transform(read_photo(self.root / self.files[index], self.white)))

    def numbering(self, count: int, names: list[str] | None) -> dict[str, int]:
        """Each top-level folder's index among the model's `count` outputs."""
        if loose := [file.name for file in self.files if len(file.parts) == 1]:
            raise InputError(
                f"The images {some_of(loose)} are in no class folder. Put each in a folder named "
                "for its class, or give a CSV as --labels. With no labels, use `tta predict`."
            )
        used = sorted({file.parts[0] for file in self.files})
        if names is None and len(used) > 1 and all(map(_SPLIT.fullmatch, used)):
            raise InputError(
                f"The folders {some_of(used)} look like splits, not classes. Point at one of them."
            )
        other_files = {file.parts[0] for file in self.listing.others}
        unused = [name for name in self.listing.subfolders if name not in used]
        empty = [name for name in unused if name not in other_files]
        if not names and empty and len(used) + len(empty) == count:
            # Only a name like the others', as "class 0" among "class 1" and "class 2", shows that
            # an empty folder is a class and no stray.
            if len({re.sub(r"\d+", "0", name) for name in used + empty}) == 1:
                return number_folders(sorted(used + empty), count, names)
            if not all(name.isdecimal() for name in used) and count != 1000:
                raise InputError(
                    f"The folders {some_of(empty)} are empty. As classes they would shift the "
                    f"others' indices, and without them there are {len(used)} for {count} outputs. "
                    "Give --classes (in Python, classes=) all of the model's classes in order."
                )
        numbers = number_folders(used, count, names)
        if unused and not names and len(used) == count:
            note(
                f"Warning: {some_of(unused)} hold no images, and get no index here. A training "
                "tool may have given them one: if so, give the model's classes as --classes."
            )
        return numbers


class Samples:
    """Pairs of an image and a label: a Dataset's, or those of two tensors."""

    def __init__(
        self, data: Any, transform: Transform | None, fallback: Transform, white: float | None
    ) -> None:
        self.white = _white(white)
        self.data, self.transform, self.fallback = data, transform, fallback
        self.pair = isinstance(data, tuple | list) and len(data) == 2 and hasattr(data[0], "shape")
        streamed = isinstance(data, DataLoader | IterableDataset | Tensor | np.ndarray)
        if streamed or not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
            raise InputError(
                f"The data is a {type(data).__name__}. Give an image folder, a Dataset with a "
                "length (of a loader, its `.dataset`), or a pair of tensors: images and labels."
            )
        if self.pair:  # by position: a pandas Series would be indexed by its own labels
            self.data = data[0], data[1] if isinstance(data[1], Tensor) else np.asarray(data[1])
        if self.pair and len(data[0]) != len(data[1]):
            raise InputError(
                f"There are {len(data[0])} images and {len(data[1])} labels. Pair them."
            )
        if not len(self):
            raise InputError("The data is empty. Give at least one image.")

    def __len__(self) -> int:
        return len(self.data[0] if self.pair else self.data)

    def origin(self, index: int) -> Any:
        """The dataset that a sample comes from, through any `Subset` and `ConcatDataset`."""
        data: Any = self.data
        while isinstance(data, Subset | ConcatDataset):
            if isinstance(data, Subset):
                index, data = int(data.indices[index]), data.dataset
            else:
                part = bisect.bisect_right(data.cumulative_sizes, index)
                index, data = index - [0, *data.cumulative_sizes][part], data.datasets[part]
        return data

    @property
    def example(self) -> Tensor:
        return self.images([0])[0]

    @property
    def gives_pictures(self) -> bool:
        return isinstance(self._sample(0)[0], Image.Image)

    def images(self, indices: Iterable[int]) -> list[Tensor]:
        return [self._image(self._sample(index)[0]) for index in indices]

    def labels(self, count: int, names: list[str] | None) -> np.ndarray:
        """Each sample's index among the model's `count` outputs."""
        origins = {id(data): data for data in map(self.origin, range(len(self)))}
        numbers = {key: _renumbering(data, count, names) for key, data in origins.items()}
        given, brightest = [], []
        for image, label in map(self._sample, range(len(self))):
            given.append(_label(label))
            if isinstance(image, Image.Image) and not (self.transform or self.white):
                brightest += _brightest(as_rgb(image))
        require_full_range(brightest)
        labels = np.array(given)
        for k, label in enumerate(labels):
            labels[k] = numbers[id(self.origin(k))].get(label, label)
        if names and not any(numbers.values()):
            note("The data names no classes, so its labels are taken as the model's indices.")
        if labels.min() < 0 or labels.max() >= count:
            raise InputError(
                f"The labels run from {labels.min()} to {labels.max()}, and the model's outputs "
                f"from 0 to {count - 1}. Number the classes as the model does."
            )
        return labels

    def _sample(self, index: int) -> tuple[Any, Any]:
        if self.pair:
            return self.data[0][index], self.data[1][index]
        sample = self.data[int(index)]
        if not isinstance(sample, tuple | list) or len(sample) < 2:
            raise InputError(f"A sample is a {type(sample).__name__}. Return (image, label).")
        return sample[0], sample[1]

    def _image(self, image: Any) -> Tensor:
        if isinstance(image, Image.Image) and not self.transform:
            return _ready(self.fallback(as_rgb(image, self.white)))
        return _ready(self.transform(image) if self.transform else image)


def _white(white: Any) -> float | None:
    if white is not None and not (isinstance(white, Real) and 0 < float(white) < math.inf):
        raise InputError(f"white is {white!r}. Give a number above 0, such as 4095 for 12 bits.")
    return None if white is None else float(white)


def _brightest(picture: Image.Image) -> list[float]:
    """Nothing for one that came in 8 bits."""
    return [picture.info["brightest"]] if "brightest" in picture.info else []


def _renumbering(data: Any, count: int, names: list[str] | None) -> dict[int, int]:
    """An `ImageFolder` numbers the folders that it finds, which is wrong if any is absent."""
    own = getattr(data, "class_to_idx", None)
    if not own or getattr(data, "target_transform", None):
        return {}
    by_place = sorted(own.values()) == list(range(len(own)))
    if not names and (len(own) == count or not by_place):
        return {}
    numbers = number_folders([*map(str, own)], count, names)
    return {label: numbers[str(name)] for name, label in own.items()}


def _label(label: Any) -> int:
    value = np.asarray(label.cpu() if isinstance(label, Tensor) else label)
    if value.size != 1 or value.dtype.kind not in "iubf" or value.item() % 1:
        raise InputError(f"A label is {label!r}. Give each image the index of its class.")
    return int(value.item())


def _ready(image: Any) -> Tensor:
    image = torch.tensor(image) if isinstance(image, np.ndarray) else image
    if not (isinstance(image, Tensor) and image.is_floating_point()):
        raise InputError(
            f"An image comes out as {getattr(image, 'dtype', type(image).__name__)}. Give float "
            "tensors that are ready for the model, or a transform= that makes them."
        )
    return image


def stacked(images: list[Tensor]) -> Tensor:
    if len(shapes := {tuple(image.shape) for image in images}) > 1:
        raise InputError(f"The images have shapes {some_of(shapes)}. Resize them in the transform.")
    return torch.stack(images)
