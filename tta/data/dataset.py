"""What can be known of a dataset without its files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tta.data.folders import ImageFolder
from tta.data.images import LabelledImages

VOID = 255  # the label of a pixel that is not scored

Splits = dict[str, LabelledImages]


@dataclass(frozen=True)
class Layout:
    """The clean images as their publishers give them, and how to import them."""

    folders: tuple[str, ...]  # its usual names, besides the dataset's own
    marker: str  # a pattern that matches in the folder that `read` takes
    read: Callable[["Dataset", Path], Splits]
    other_marker: str = ""  # of another form that `read` takes too
    url: str = ""  # of an open archive
    md5: str = ""
    by_hand: str = ""  # how to get it, where there is no such archive
    # Of each split in content order. JPEG decoders differ in the last bit, so JPEGs have none.
    checksums: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Release:
    """The corrupted set that Hendrycks and Dietterich released."""

    record: int  # on Zenodo
    archives: dict[str, str]  # with their MD5
    as_arrays: bool = False  # one .npy file for each corruption, and not folders of images
    clean_split: str = "test"  # the same images in the same order, uncorrupted
    host: str = "https://zenodo.org"

    def url(self, archive: str) -> str:
        return f"{self.host}/record/{self.record}/files/{archive}"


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

    layout: Layout | None = None
    release: Release | None = None
    toy: Callable[[str], LabelledImages] | None = None  # makes a split with no files, for tests
    has_training_split: bool = True
    find_clean_images: Callable[["Dataset", Path], ImageFolder] | None = None  # in its place
    find_test_images: Callable[["Dataset", Path], ImageFolder] | None = None  # with no `layout`
    # If it has only some of ImageNet's classes: their numbers. A model chooses among those alone.
    find_imagenet_classes: Callable[["Dataset", Path], list[int]] | None = None

    cropped_by_ttab: bool = False  # under that protocol, after it is enlarged to 256 px
    released_as_jpeg: bool = False
    caution: str = ""  # for the captions of a model that has learnt from ImageNet

    @property
    def outputs(self) -> int:
        """Of a model that fits it."""
        return 1000 if self.find_imagenet_classes else self.classes
