"""What is known of each dataset without its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field

VOID = 255  # the label of a pixel that is not scored


@dataclass(frozen=True)
class Dataset:
    title: str
    classes: int
    test_images: int  # with domains and no test set, those of the largest
    side: int  # the shorter one, in pixels
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    domains: Mapping[str, int] = field(default_factory=dict)  # natural shifts, and their images
    dense: bool = False  # a label for each pixel


_GREY = (0.3, 0.3, 0.3)
_STYLES = {"photo": 1670, "art_painting": 2048, "cartoon": 2344, "sketch": 3929}
_CITIES = {"aachen": 174, "dusseldorf": 221, "erfurt": 109, "monchengladbach": 94, "ulm": 95}

# CIFAR's means and deviations are TTAB's, which AEA uses.
DATASETS = {
    "digits": Dataset("scikit-learn's digits", 10, 512, 16, _GREY, _GREY),
    "digit_scenes": Dataset(
        "scenes of four digits", 11, 16, 32, _GREY, _GREY, {"dusk": 12}, dense=True
    ),
    "cifar10": Dataset(
        "CIFAR-10", 10, 10_000, 32, (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
    ),
    "cifar100": Dataset(
        "CIFAR-100", 100, 10_000, 32, (0.507075, 0.486549, 0.440918), (0.267334, 0.256438, 0.276150)
    ),
    "tinyimagenet": Dataset("TinyImageNet", 200, 10_000, 64),
    "imagenet": Dataset("ImageNet", 1000, 50_000, 224),
    "imagenet_sample": Dataset("one ImageNet image per class", 1000, 1000, 224),
    "pacs": Dataset("PACS", 7, 3929, 224, domains=_STYLES),
    "camvid": Dataset("CamVid", 11, 171, 360, domains={"dusk": 124}, dense=True),
    "cityscapes": Dataset("Cityscapes", 19, 221, 512, domains=_CITIES, dense=True),
}
