"""ImageNet, a sample of it, and TinyImageNet."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tta.data.dataset import Dataset, Layout, Release, Splits
from tta.data.folders import ImageFolder, decode, require_count, resized_and_cropped, stacked
from tta.data.images import LabelledImages
from tta.data.locate import find
from tta.errors import InputError

TINYIMAGENET_PER_CLASS = 500

# Public repositories that hold some validation images, each named by its number in ImageNet. The
# first has numbers 1 to 2,500 as released, and the labels of all. The others chose easy images.
_VALIDATION_FOLDERS = {
    "Joe627487136/AI_HW3": "imagespart",
    "VeriSilicon/acuity-dataset": "ILSVRC2012_VAL_SET/data",
    "jpzhang1810/TGR": "clean_resized_images",
    "ylhz/tf_to_pytorch_model": "data/val_rs",
}


def read_validation_images(dataset: Dataset, root: Path) -> Splits:
    """Each image from the first clone that has it, so the 2,500 ordinary ones come first."""
    files: dict[str, Path] = {}
    for repository, folder in _VALIDATION_FOLDERS.items():
        for file in sorted((root / Path(repository).name / folder).glob("ILSVRC2012_val_*")):
            files.setdefault(file.stem, file)
    require_count(root, len(files), dataset.test_images, "different validation images")
    labelled = root / "AI_HW3"
    wnids = [line[:9] for line in (labelled / "synset_words.txt").read_text("utf-8").splitlines()]
    annotations = (ElementTree.parse(labelled / "val" / f"{name}.xml") for name in files)
    labels = [wnids.index(annotation.findtext("object/name", "")) for annotation in annotations]
    images = stacked(_at_224(decode(file)) for file in files.values())
    return {"test": LabelledImages(images, np.array(labels))}


def _at_224(image: Image.Image) -> Image.Image:
    """Two of the samples come cropped already, to 224 and 227 px."""
    from torchvision.transforms.functional import center_crop

    is_cropped = image.size in ((224, 224), (227, 227))
    return center_crop(image, 224) if is_cropped else resized_and_cropped(image)


def read_tinyimagenet(dataset: Dataset, root: Path) -> Splits:
    """Classes are numbered by sorted wnid, as in the corrupted set. `val` is the test set."""
    count = TINYIMAGENET_PER_CLASS * dataset.classes
    train = ImageFolder.scan(root / "train", dataset.classes, count)
    number = {Path(f).name[:9]: label for f, label in zip(train.files, train.labels, strict=True)}
    listing = root / "val" / "val_annotations.txt"
    lines = listing.read_text("utf-8-sig", errors="replace").splitlines()
    rows = [row for line in lines if len(row := line.split()) > 1]
    rows = sorted(row for row in rows if row[1] in number)
    require_count(listing, len(rows), dataset.test_images, "labelled images")
    files = [str(root / "val" / "images" / row[0]) for row in rows]
    test = ImageFolder(files, np.array([number[row[1]] for row in rows]))
    return {"train": _in_memory(train.mixed()), "test": _in_memory(test)}


def _in_memory(folder: ImageFolder) -> LabelledImages:
    return LabelledImages(folder.read(np.arange(len(folder))), folder.labels)


def find_validation_set(dataset: Dataset, data: Path) -> ImageFolder:
    if not (root := find(data, ("imagenet", "ILSVRC2012"), "val/n0*")):
        raise InputError(
            f"ImageNet's validation set is not in {data / 'imagenet' / 'val'}. Get "
            "ILSVRC2012_img_val.tar from https://www.image-net.org, which asks for an account, "
            "and sort it there into a folder for each wnid."
        )
    return ImageFolder.scan(root / "val", dataset.classes, dataset.test_images, crop=True).mixed()


DATASETS = {
    "tinyimagenet": Dataset(
        "TinyImageNet",
        classes=200,
        test_images=10_000,
        side=64,
        layout=Layout(
            ("tiny-imagenet-200",),
            "val/val_annotations.txt",
            read_tinyimagenet,
            url="http://cs231n.stanford.edu/tiny-imagenet-200.zip",
            md5="90528d7ca1a48142e341f4ef8d21d0de",
        ),
        # TorchUncertainty's copy of record 2536630, since its checksum is known.
        release=Release(8206060, {"Tiny-ImageNet-C.tar": "f9c9a9dbdc11469f0b850190f7ad8be1"}),
        released_as_jpeg=True,
        caution="The backbone was trained on ImageNet, and so perhaps on the originals of these "
        "images.",
    ),
    "imagenet": Dataset(
        "ImageNet",
        classes=1000,
        test_images=50_000,
        side=224,
        release=Release(
            2235448,
            {
                "noise.tar": "e80562d7f6c3f8834afb1ecf27252745",
                "blur.tar": "2d8e81fdd8e07fef67b9334fa635e45c",
                "weather.tar": "33ffea4db4d93fe4a428c40a6ce0c25d",
                "digital.tar": "89157860d7b10d5797849337ca2e5c03",
                "extra.tar": "d492dfba5fc162d8ec2c3cd8ee672984",  # the held-out corruptions
            },
        ),
        find_clean_images=find_validation_set,
        cropped_by_ttab=True,
        released_as_jpeg=True,
    ),
    "imagenet_5579": Dataset(
        "5,579 of ImageNet's validation images",
        classes=1000,
        test_images=5579,
        side=224,
        layout=Layout(
            (),
            "AI_HW3/synset_words.txt",
            read_validation_images,
            by_hand=f"Clone {', '.join(_VALIDATION_FOLDERS)} (this one at commit e056cfc1) from "
            "GitHub into one folder",
        ),
        has_training_split=False,
        cropped_by_ttab=True,
        released_as_jpeg=True,
    ),
    # Stored records name these. Nothing reads their images.
    **{
        name: Dataset(title, 1000, images, 224, has_training_split=False, released_as_jpeg=True)
        for name, title, images in [
            ("imagenet_sample", "one ImageNet image per class", 1000),
            ("imagenet_validation_sample", "a sample of ImageNet's validation set", 1300),
            ("imagenet_both_samples", "a sample of ImageNet", 2300),
        ]
    },
}
