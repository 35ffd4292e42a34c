"""Image files as people have them: finding those in a folder, and reading one as 8-bit RGB."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from tta.errors import InputError

MAX_PIXELS = 300_000_000  # the largest phone and studio sensors have 200 million
MAX_ASPECT = 200  # resizing a thinner strip by its short side would take gigabytes
_WHITE = 65535

# Only these decoders run, whatever a file is called. Others, such as EPS, start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_READ = {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "ppm", "pgm"}
# These are images too, so leaving them out would change the result. Reading them gives the error.
_UNREAD = {"heic", "heif", "avif", "jxl", "jp2", "psd", "dng", "cr2", "cr3", "nef", "arw", "dcm"}
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


class Listing(NamedTuple):
    """Paths relative to the folder, sorted."""

    images: list[Path]
    others: list[Path]
    subfolders: list[str]


def list_folder(root: Path) -> Listing:
    """Everything under `root`, through links, but for hidden files and what systems leave there."""
    if not root.is_dir():
        raise InputError(f"{str(root)!r} is not a folder. Give the folder that holds the images.")
    images: list[Path] = []
    others: list[Path] = []
    for path in _files(root, ()):
        (images if has_image_suffix(path) else others).append(path.relative_to(root))
    if not images:
        raise InputError(
            f"There are no images in {str(root)!r}. Give a folder with JPEG, PNG, WebP, BMP or "
            "TIFF files, whose names end accordingly."
        )
    return Listing(images, others, [path.name for path in _entries(root) if path.is_dir()])


def has_image_suffix(path: Path) -> bool:
    return path.suffix[1:].strip().lower() in _READ | _UNREAD


def by_name(path: Path) -> list[list[int | str]]:
    """A key that sorts as a file manager does: frame 2 before frame 10, in any letter case."""
    pieces = (re.split(r"([0-9]+)", part.lower()) for part in path.parts)
    return [[int(text) if k % 2 else text for k, text in enumerate(part)] for part in pieces]


def _entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in _LITTER)


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (here := folder.resolve()) in above:
        raise InputError(f"{str(folder)!r} links to a folder that contains it. Remove the link.")
    for path in _entries(folder):
        yield from _files(path, (*above, here)) if path.is_dir() else [path]


@contextmanager
def our_pixel_limit() -> Iterator[None]:
    """Lift Pillow's process-wide limit, which refuses some cameras' pictures, for `MAX_PIXELS`."""
    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = before


def read_photo(path: Path, white: float | None = None) -> Image.Image:
    """The file's first frame, as `as_rgb` gives it, and upright."""
    try:
        if not path.is_file():  # a pipe would never end
            raise ValueError("it is a broken link, or not a plain file")
        with Image.open(path, formats=_FORMATS) as image:
            _require_reasonable(*image.size)
            deep_colour = image.mode[0] != "I" and any(";16" in str(t[3]) for t in image.tile)
            if deep_colour and white not in (None, _WHITE):
                raise ValueError("only the top 8 of its 16 bits can be read, since it has colour")
            image.load()
            picture = as_rgb(ImageOps.exif_transpose(image), white)
            if deep_colour:
                picture.info["brightest"] = np.asarray(picture).max() / 255
            return picture
    except Image.UnidentifiedImageError:
        cause = "it is not a JPEG, PNG, WebP, BMP or TIFF image"
    except Exception as error:  # decoders raise many kinds
        cause = str(error) or type(error).__name__
    raise InputError(f"{str(path)!r}: {cause}.")


def _require_reasonable(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width} × {height} pixels, and the limit is {MAX_PIXELS:,}")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"at {width} × {height} pixels, its sides differ over {MAX_ASPECT}-fold")


def require_full_range(brightest: Iterable[float]) -> None:
    """Cameras store 10, 12 or 14 bits in 16, and the file does not say which."""
    if (share := max(brightest, default=1)) <= 0.25:
        raise InputError(
            f"No pixel of the 16-bit or floating-point images is over {share:.1%} of white, so "
            "they would be almost black. Give the value of white as --white (in Python, white=): "
            f"4095 for 12 bits, or {_WHITE} if they really are so dark."
        )


def as_rgb(image: Image.Image, white: float | None = None) -> Image.Image:
    """8 bits on a white ground. One of more bits has its peak, of 1, in `info["brightest"]`."""
    if image.mode[0] in "IF":  # Pillow would clip these at 255, not scale them
        values, white = np.asarray(image), white or (1 if image.mode == "F" else _WHITE)
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(
                f"its values run from {values.min()} to {values.max()}, not 0 to {white:g}. "
                "--white (in Python, white=) sets that"
            )
        image = Image.fromarray((values * np.float32(255 / white)).round().astype(np.uint8))
        image.info["brightest"] = values.max() / white
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
