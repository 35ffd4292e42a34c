"""Readers of clean datasets, each from the folder that its publishers give. CIFAR has its own."""

import re
from pathlib import Path

import numpy as np
from PIL.Image import Resampling

from tta.data.datasets import DATASETS, VOID
from tta.data.folders import ImageFolder, decode, require_count, stacked
from tta.data.images import LabelledImages
from tta.data.locate import holding
from tta.errors import InputError

Splits = dict[str, LabelledImages]

TINYIMAGENET_PER_CLASS = 500
CAMVID_DAYLIGHT_TRAINING = 305
_DUSK = "0001TP"
_CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)  # the 19 that are scored


def read_imagenet_sample(root: Path) -> Splits:
    """The files named `<wnid>_….JPEG`, at 224 px, in the order of their classes."""
    files = sorted(path for path in root.iterdir() if re.fullmatch(r"n\d{8}_.*\.JPEG", path.name))
    classes = DATASETS["imagenet_sample"].classes
    require_count(root, len({file.name[:9] for file in files}), classes, "ImageNet classes")
    require_count(root, len(files), classes, "images")
    return {"test": _in_memory(ImageFolder([*map(str, files)], np.arange(classes), crop=True))}


def read_tinyimagenet(root: Path) -> Splits:
    """Classes are numbered by sorted wnid, as in the corrupted set. `val` is the test set."""
    dataset = DATASETS["tinyimagenet"]
    count = TINYIMAGENET_PER_CLASS * dataset.classes
    train = ImageFolder.scan(root / "train", dataset.classes, count)
    number = {Path(f).name[:9]: label for f, label in zip(train.files, train.labels, strict=True)}
    listing = root / "val" / "val_annotations.txt"
    rows = [row for line in listing.read_text().splitlines() if len(row := line.split()) > 1]
    rows = sorted(row for row in rows if row[1] in number)
    require_count(listing, len(rows), dataset.test_images, "labelled images")
    files = [str(root / "val" / "images" / row[0]) for row in rows]
    test = ImageFolder(files, np.array([number[row[1]] for row in rows]))
    return {"train": _in_memory(train.mixed()), "test": _in_memory(test)}


def read_pacs(root: Path) -> Splits:
    """Each style at 224 × 224 px, in content order."""
    dataset, splits = DATASETS["pacs"], {}
    for style, count in dataset.domains.items():
        folder = root / style
        if style == "art_painting" and not folder.exists() and (root / "art").exists():  # in TTAB
            folder = root / "art"
        found = ImageFolder.scan(folder, dataset.classes, count)
        size = dataset.side, dataset.side
        images = stacked(decode(file).resize(size, Resampling.BILINEAR) for file in found.files)
        splits[style] = LabelledImages(images, found.labels).in_content_order()
    return splits


def read_camvid(root: Path) -> Splits:
    """Daylight frames to train and to test on, and the dusk sequence, each in time order."""
    dataset = DATASETS["camvid"]
    train, test = (sorted((root / split).glob("[!.]*.png")) for split in ("train", "test"))
    parts = {
        "train": [frame for frame in train if not frame.name.startswith(_DUSK)],
        "test": [frame for frame in test if not frame.name.startswith(_DUSK)],
        "dusk": [frame for frame in train + test if frame.name.startswith(_DUSK)],
    }
    counts = {"train": CAMVID_DAYLIGHT_TRAINING, "test": dataset.test_images, **dataset.domains}
    splits = {}
    for split, frames in parts.items():
        require_count(root, len(frames), counts[split], f"{split} frames")
        labels = stacked(decode(root / f"{f.parent.name}annot" / f.name, "L") for f in frames)
        labels[labels >= dataset.classes] = VOID
        splits[split] = LabelledImages(stacked(map(decode, frames)), labels)
    return splits


def read_cityscapes(root: Path) -> Splits:
    """Five cities of the training split, by file name, at half their size."""
    dataset, splits = DATASETS["cityscapes"], {}
    if not (fine := holding(root, "gtFine/train") or holding(root.parent, "gtFine/train")):
        raise InputError(f"{root} has no gtFine/train. Unpack gtFine_trainvaltest.zip there.")
    number = np.full(256, VOID, np.uint8)
    number[list(_CITYSCAPES_IDS)] = range(len(_CITYSCAPES_IDS))
    size = 2 * dataset.side, dataset.side
    for city, count in dataset.domains.items():
        folder = root / "leftImg8bit" / "train" / city
        frames = sorted(folder.glob("[!.]*_leftImg8bit.png"))
        require_count(folder, len(frames), count, "frames")
        names = (frame.name.replace("leftImg8bit", "gtFine_labelIds") for frame in frames)
        masks = (decode(fine / "gtFine" / "train" / city / name, "L") for name in names)
        splits[city] = LabelledImages(
            stacked(decode(frame).resize(size, Resampling.BICUBIC) for frame in frames),
            number[stacked(mask.resize(size, Resampling.NEAREST) for mask in masks)],
        )
    return splits


def _in_memory(folder: ImageFolder) -> LabelledImages:
    return LabelledImages(folder.read(np.arange(len(folder))), folder.labels)
