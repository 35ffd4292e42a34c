"""A user's labelled images, numbered as the model's outputs and ready to stream."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from tta.adapter.normalisation import Channels, Normalisation, normalisation
from tta.data.streams import Stream
from tta.errors import InputError, note, some_of
from tta.inputs.class_names import number_folders
from tta.inputs.label_table import LabelTable
from tta.inputs.photos import by_name
from tta.inputs.preprocessing import Preprocessing, Size, corrupted, normalisation_in
from tta.inputs.sources import Folder, Samples, stacked

ORDERS = {
    "shuffled": "shuffled",
    "by_class": "class by class",
    "by_name": "in the order of their names",
}


@dataclass(frozen=True)
class Labelled:
    source: Folder | Samples
    labels: np.ndarray
    normalisation: Normalisation  # that the images come with
    order: str
    batch_size: int
    corruption: str | None
    severity: int
    in_class_folders: bool

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, indices: np.ndarray) -> Tensor:
        images, (mean, std, _) = self.source.images(indices), self.normalisation
        if self.corruption is not None:  # an image's own draw, the same in every order
            images = [
                corrupted(image, self.corruption, self.severity, index, mean, std)
                for image, index in zip(images, indices, strict=True)
            ]
        return stacked(images)

    def stream(self, part: np.ndarray, seed: int) -> list[np.ndarray]:
        """The images of a `part`, batch by batch."""
        if self.order == "by_name":
            in_order = np.array(sorted(part, key=self._name))
            return np.split(in_order, range(self.batch_size, len(part), self.batch_size))
        stream = Stream(len(part), self.batch_size, self.order)  # type: ignore[arg-type]
        return [part[batch] for batch in stream.indices(self.labels[part], seed)]

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Two parts that share each class or, for frames, the earlier and the later."""
        everything = np.arange(len(self))
        if self.order == "by_name":  # neighbouring frames are near copies
            earlier, later = np.array_split(np.concatenate(self.stream(everything, 0)), 2)
            return earlier, later
        shuffled = np.random.default_rng(0).permutation(everything)
        by_class = shuffled[self.labels[shuffled].argsort(stable=True)]
        return np.sort(by_class[::2]), np.sort(by_class[1::2])

    def describe(self, images: int) -> str:
        shift = f" under {self.corruption} at severity {self.severity}" if self.corruption else ""
        return f"{images:,} images{shift}, {ORDERS[self.order]}, in batches of {self.batch_size}."

    def _name(self, index: int) -> Any:
        assert isinstance(self.source, Folder)
        file = self.source.files[index]
        # Frames that were sorted into class folders are still one sequence.
        return by_name(Path(*file.parts[self.in_class_folders :])), file


def open_images(
    model: nn.Module,
    data: Any,
    transform: Any,
    size: Size,
    mean: Channels,
    std: Channels,
    crop: bool,
    white: float | None,
) -> tuple[Folder | Samples, Normalisation]:
    """The images, and the mean and std with which they come normalised."""
    preprocessing = Preprocessing.of(model, size, mean, std, crop)
    source: Folder | Samples
    if isinstance(data, str | os.PathLike):
        source, own = Folder(Path(data), transform or preprocessing, white), transform
    else:
        source = Samples(data, transform, preprocessing, white)
        own = transform or getattr(source.origin(0), "transform", None)
    if transform is None and (isinstance(source, Folder) or source.gives_pictures):
        note(f"Preprocessing: {preprocessing}.")
        return source, normalisation(model, preprocessing.mean, preprocessing.std)
    if size is not None:
        raise InputError(f"size is {size!r}, but these images are not resized here. Leave it out.")
    if not crop:
        raise InputError("crop is False, but these images are not resized here. Leave it out.")
    own_mean, own_std = normalisation_in(own)
    mean, std = own_mean if mean is None else mean, own_std if std is None else std
    return source, normalisation(model, mean, std)


def labels_of(
    source: Folder | Samples,
    count: int,
    names: list[str] | None,
    table: LabelTable | None,
    only_by_name: bool,
) -> np.ndarray:
    """Each image's index among the model's `count` outputs. A folder drops those that have none."""
    if isinstance(source, Samples):
        return source.labels(count, names)
    if table:
        words, columns = table.read(source.files)
        numbers = number_folders(columns or sorted(set(words.values())), count, names, "labels")
        if (
            not names
            and len(columns) == count
            and columns != sorted(columns, key=numbers.__getitem__)
        ):
            raise InputError(
                f"The table's columns, {some_of(columns)}, are not in sorted order, and the model "
                "may have either. Give its classes in order as --classes (in Python, classes=)."
            )
    else:
        words = {file: file.parts[0] for file in source.files}
        numbers = source.numbering(count, names)
    if only_by_name and (unnamed := [w for w in numbers if w.isdigit() and w not in (names or ())]):
        raise InputError(
            f"The classes {some_of(unnamed)} are numbers, and --among calls its own "
            f"{some_of(names or ())}. Use the same names in both."
        )
    source.files = list(words)
    source.check()
    return np.array([numbers[words[file]] for file in source.files])
