import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tta.inputs.photos import list_folder, our_pixel_limit, read_photo

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
GREY = RGB[..., 0]


def saved(image, path, **options):
    image.save(path, **options)
    return np.asarray(read_photo(path))


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("RGB", "a.PNG", {}),
        ("RGB", "a.Bmp", {}),
        ("RGB", "a.webp", {"lossless": True}),
        ("RGB", "a.tif", {"compression": "tiff_lzw"}),
        ("RGB", "really a png.jpg", {"format": "PNG"}),
        ("RGBA", "a.png", {}),
        ("CMYK", "a.tiff", {}),
    ],
)
def test_lossless_forms_give_the_same_pixels(tmp_path, mode, name, options):
    assert (saved(Image.fromarray(RGB).convert(mode), tmp_path / name, **options) == RGB).all()


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(GREY), "a.png"),
        (Image.fromarray(GREY).convert("LA"), "a.png"),
        (Image.fromarray(GREY).convert("P"), "a.png"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.png"),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "a.tif"),
        (Image.fromarray(GREY / np.float32(255)), "a.tif"),
    ],
)
def test_grey_of_any_depth_is_scaled_and_not_clipped(tmp_path, image, name):
    assert (saved(image, tmp_path / name) == GREY[..., None]).all()


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    orange = Image.new("RGB", (16, 16), (250, 120, 10)).convert("CMYK")
    assert np.allclose(saved(orange, tmp_path / "a.jpg"), (250, 120, 10), atol=3)


def test_what_is_transparent_is_white_whatever_lies_under_it(tmp_path):
    assert (saved(Image.new("RGBA", (2, 2), (9, 9, 9, 0)), tmp_path / "a.png") == 255).all()
    assert (saved(Image.new("P", (2, 2)), tmp_path / "b.png", transparency=0) == 255).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone_once(tmp_path, name, orientation, turns):
    exif = Image.Exif()
    exif[274] = orientation
    sideways = Image.fromarray(np.rot90(RGB, turns))
    assert (saved(sideways, tmp_path / name, exif=exif, lossless=True) == RGB).all()


def png_header(width, height):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a JPEG"),
        (png_header(50, 50), "truncated"),
        (png_header(15_000, 15_000), "truncated"),  # over Pillow's own limit, and under ours
        (png_header(20_000, 20_000), "20000 × 20000 pixels, and the limit is 300,000,000"),
        (png_header(1, 60_000), "sides differ"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    limit = Image.MAX_IMAGE_PIXELS
    with our_pixel_limit(), pytest.raises(ValueError, match=f"bad.png.*{cause}"):
        read_photo(tmp_path / "bad.png")
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(ValueError, match="not a plain file"):
        read_photo(tmp_path / "pipe.jpg")


def test_listing_leaves_out_litter_and_keeps_everything_else(tmp_path):
    litter = [
        ".DS_Store",
        "a/._x.jpg",
        "a/Thumbs.db",
        "__MACOSX/a/x.jpg",
        ".ipynb_checkpoints/x.png",
    ]
    images = ["a/deep/er/猫 1.JPG", "a/phone.HEIC", "a/x.jpg"]
    for name in [*litter, *images, "a/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b").symlink_to(tmp_path / "a" / "deep")
    found = list_folder(tmp_path)
    assert [path.as_posix() for path in found.images] == [*images, "b/er/猫 1.JPG"]
    assert [path.name for path in found.others] == ["notes.txt"]
    assert found.subfolders == ["a", "b"]
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="loop' links to a folder that contains it"):
        list_folder(tmp_path)
