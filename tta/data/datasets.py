"""The clean datasets: installing them into the data folder, and reading them from it."""

import functools
import shlex
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from tta.data import imagenet
from tta.data.cifar import CIFAR, read_cifar
from tta.data.downloads import download
from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages
from tta.errors import InputError, require_known
from tta.files import atomic_write, cache_dir, exclusive


@dataclass(frozen=True)
class Dataset:
    title: str
    classes: int
    test_images: int
    side: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


_IMAGENET = Dataset("ImageNet", 1000, 50_000, 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

# CIFAR's means and deviations are TTAB's, which AEA uses.
DATASETS = {
    "digits": Dataset("scikit-learn's digits", 10, 512, 16, (0.3, 0.3, 0.3), (0.3, 0.3, 0.3)),
    "cifar10": Dataset(
        "CIFAR-10", 10, 10_000, 32, (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
    ),
    "cifar100": Dataset(
        "CIFAR-100", 100, 10_000, 32, (0.507075, 0.486549, 0.440918), (0.267334, 0.256438, 0.276150)
    ),
    "imagenet": _IMAGENET,
    "imagenet_sample": replace(_IMAGENET, title="one ImageNet image per class", test_images=1000),
}
INSTALLABLE = (*CIFAR, "imagenet_sample")


def install_clean(name: str, data: Path, source: Path | None = None) -> None:
    """Import `source`, or else download the official archive, into the folder `data`."""
    if cifar := CIFAR.get(name):
        splits = read_cifar(cifar, source or download(cifar.url, cifar.md5, data / "downloads"))
    elif source:
        splits = {"test": imagenet.read_sample(source)}
    else:
        raise InputError(f"{name} has no archive to download. {how_to_install(name, data)}")
    for split, content in splits.items():
        path = data / name / f"{split}.npz"
        with exclusive(path), atomic_write(path) as file:
            np.savez(file, images=content.images, labels=content.labels)


def how_to_install(name: str, data: Path) -> str:
    where = [] if data == cache_dir() else ["--data", str(data)]
    command = shlex.join(["tta", "data", name, *where])
    if name == "imagenet_sample":
        return f"Clone {imagenet.SAMPLE_URL}, and run `{command} --from PATH`."
    return f"Run `{command}`, with `--from PATH` if you have a copy."


@functools.lru_cache(maxsize=2)
def load_split(name: str, split: str, data: Path) -> LabelledImages:
    require_known("clean dataset", name, ["digits", *INSTALLABLE])
    if name == "digits":
        return _digits(split)
    path = data / name / f"{split}.npz"
    remedy = how_to_install(name, data)
    if not path.exists():
        raise InputError(f"The dataset {name} is not in {data}. {remedy}")
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            content = LabelledImages(arrays["images"], arrays["labels"])
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged. {remedy}") from error
    # JPEG decoders differ in the last bit, so only lossless sets have a checksum.
    if name in CIFAR and content.checksum() != CIFAR[name].checksums[split]:
        raise InputError(f"{path} does not match its checksum. {remedy}")
    return content


def clean_set(name: str, data: Path) -> LabelledImages | ImageFolder:
    """Uncorrupted images, in an order unrelated to their classes, for the methods that ask."""
    if name == "imagenet_sample":
        raise InputError(
            "imagenet_sample has no clean images but those under test. For EATA, set "
            "fisher_weight=0."
        )
    if name != "imagenet":
        return load_split(name, "train", data)
    folder = imagenet.validation_set(data)
    order = np.random.default_rng(0).permutation(len(folder))
    return replace(folder, files=[folder.files[k] for k in order], labels=folder.labels[order])


def _digits(split: str) -> LabelledImages:
    """The 8 × 8 digits as 16 × 16 colour images, large enough to survive a blur."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    grey = (digits.images * 255 / 16).astype(np.uint8)
    enlarged = [Image.fromarray(g).resize((16, 16), Image.Resampling.BILINEAR) for g in grey]
    images = np.stack([np.asarray(image.convert("RGB")) for image in enlarged])
    everything = LabelledImages(images, digits.target.astype(np.int64)).in_content_order()
    cut = DATASETS["digits"].test_images
    part = slice(cut) if split == "test" else slice(cut, None)
    return LabelledImages(everything.images[part], everything.labels[part])
