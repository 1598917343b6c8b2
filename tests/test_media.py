import io
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from hoikit.errors import HoikitError
from hoikit.media import MAX_PIXELS, find_images, image_size, read_photo

pytestmark = pytest.mark.filterwarnings("error")

# Four flat quadrants, so that every turn and flip looks different.
QUADRANTS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
UPRIGHT = QUADRANTS.repeat(32, axis=0).repeat(48, axis=1)
# UPRIGHT as a phone stores it: on its side, with both a container turn and an EXIF tag.
HEIC = Path(__file__).parent / "files" / "rotated.heic"


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def stored(orientation):
    """The pixels that a camera writes for UPRIGHT under this EXIF orientation."""
    image = Image.fromarray(UPRIGHT)
    image.info["exif"] = exif({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    return Image.fromarray(np.asarray(ImageOps.exif_transpose(image)))


def assert_upright(photo):
    assert (photo.pixels.mode, photo.width, photo.height) == ("RGB", 96, 64)
    centres = np.asarray(photo.pixels)[16::32, 24::48]
    np.testing.assert_allclose(centres.astype(int), QUADRANTS, atol=12)


def refusal(source):
    with pytest.raises(HoikitError) as caught:
        read_photo(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def png_header(path, width, height):
    """A PNG that claims a size and holds no pixels."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(body))
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    path = tmp_path / f"a.{suffix}"
    stored(orientation).save(path, exif=exif(orientation))
    assert image_size(path) == (96, 64)
    assert_upright(read_photo(path))
    assert_upright(read_photo(read_photo(path).pixels))
    with path.open("rb") as file:
        image = Image.open(file)
        size = image.size
        assert_upright(read_photo(image))
        assert_upright(read_photo(image))
        assert image.size == size


def test_heic_is_turned_once():
    assert image_size(HEIC) == (96, 64)
    assert_upright(read_photo(HEIC))
    with Image.open(HEIC) as image:
        assert image.info["original_orientation"] == 6
        assert_upright(read_photo(image))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_exif_does_not_lose_the_photo(tmp_path, suffix):
    Image.fromarray(UPRIGHT).save(tmp_path / f"a.{suffix}", exif=b"Exif\0\0not a directory")
    assert_upright(read_photo(tmp_path / f"a.{suffix}"))


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("P", "a.png"),
        ("P", "a.gif"),
        ("RGBA", "a.png"),
        ("CMYK", "a.jpg"),
        ("CMYK", "a.tif"),
        ("RGB", "a.bmp"),
        ("RGB", "фото 写真.JPG"),
    ],
)
def test_colour_modes_and_names(tmp_path, mode, name):
    Image.fromarray(UPRIGHT).convert(mode).save(tmp_path / name)
    assert list(find_images(tmp_path)) == [tmp_path / name]
    assert_upright(read_photo(str(tmp_path / name)))


@pytest.mark.parametrize(
    ("value", "dtype", "suffix"),
    [
        (100, "u1", "jpg"),
        (25700, "<u2", "png"),
        (25700, "<u2", "pgm"),
        (25700, ">u2", "tif"),
        (100 / 255, "f4", "tif"),
    ],
)
def test_grey_of_any_depth_is_scaled(tmp_path, value, dtype, suffix):
    array = np.full((1, 1), value, dtype)
    Image.fromarray(array).save(tmp_path / f"a.{suffix}")
    assert read_photo(tmp_path / f"a.{suffix}", 512).pixels.getpixel((0, 0)) == (100, 100, 100)
    assert read_photo(array).pixels.getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize(
    ("mode", "colour", "options", "grey"),
    [
        ("RGBA", (0, 0, 0, 0), {}, 255),
        ("LA", (0, 128), {}, 127),
        ("P", 0, {"transparency": 0}, 255),
    ],
)
def test_transparency_lies_over_white(tmp_path, mode, colour, options, grey):
    Image.new(mode, (2, 2), colour).save(tmp_path / "a.png", **options)
    assert read_photo(tmp_path / "a.png").pixels.getpixel((0, 0)) == (grey,) * 3


def test_a_large_jpeg_is_reduced_but_reports_its_full_size(tmp_path):
    stored(6).resize((3000, 4000), Image.Resampling.NEAREST).save(tmp_path / "a.jpg", exif=exif(6))
    for short_side, size in [(375, (500, 375)), (376, (1000, 750)), (None, (4000, 3000))]:
        photo = read_photo(tmp_path / "a.jpg", short_side)
        assert (photo.pixels.size, photo.width, photo.height) == (size, 4000, 3000)


def test_arrays():
    assert_upright(read_photo(UPRIGHT))
    assert_upright(read_photo(UPRIGHT / 255))
    assert_upright(read_photo(UPRIGHT.astype(np.uint16) * 257))
    assert_upright(read_photo(np.asfortranarray(UPRIGHT)))
    assert_upright(read_photo(np.dstack([UPRIGHT, np.full((64, 96), 255, np.uint8)])))
    assert read_photo(UPRIGHT[..., :1]).pixels.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (UPRIGHT.transpose(2, 0, 1), "channels come last"),
        (UPRIGHT[None], "channels come last"),
        (UPRIGHT.astype(float), "from 0 to 255"),
        (np.full((2, 2), np.nan), "from 0 to 1"),
        (UPRIGHT.astype(np.int64), "int64"),
        (UPRIGHT[:0], "no pixels"),
        (Image.new("RGB", (0, 0)), "no pixels"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "250 megapixels"),
        (None, "NoneType"),
    ],
)
def test_bad_pixels_are_refused(source, cause):
    assert cause in refusal(source)


def test_bad_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("hello")
    Image.fromarray(UPRIGHT).save(tmp_path / "postscript.jpg", "EPS")
    causes = {
        "missing.jpg": "No such file",
        "empty.jpg": "is empty",
        "text.jpg": "not an image",
        "postscript.jpg": "not an image",
    }
    for name, cause in causes.items():
        message = refusal(tmp_path / name)
        assert message.startswith(f"{tmp_path / name}: ")
        assert cause in message


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF", "HEIC"])
def test_truncated_files_are_refused(tmp_path, kind):
    whole = io.BytesIO()
    if kind == "HEIC":
        whole.write(HEIC.read_bytes())
    else:
        Image.fromarray(UPRIGHT).save(whole, kind)
    for share in (0.05, 0.5, 0.9):
        (tmp_path / "cut").write_bytes(whole.getvalue()[: int(whole.tell() * share)])
        assert refusal(tmp_path / "cut").startswith(f"{tmp_path / 'cut'}: ")


def test_the_pixel_limit_is_read_from_the_header(tmp_path):
    height = MAX_PIXELS // 20000
    assert image_size(png_header(tmp_path / "a.png", 20000, height)) == (20000, height)
    assert "250 megapixels" in refusal(png_header(tmp_path / "b.png", 20000, height + 1))


def test_pillows_own_limit_is_neither_applied_nor_changed_by_threads(tmp_path, monkeypatch):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "tif", "webp", "gif")]
    for path in paths:
        Image.fromarray(UPRIGHT).save(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with ThreadPoolExecutor(4) as pool:
        for photo in pool.map(read_photo, [*paths, HEIC] * 10):
            assert_upright(photo)
    assert Image.MAX_IMAGE_PIXELS == 10


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_find_images_sorts_and_skips_hidden_files_and_loops(tmp_path):
    root = tmp_path / ".photos"
    expected = touch(root, "a.PNG", "b.jpg/c.heic", "d.jpeg")
    touch(root, "._a.jpg", ".cache/e.jpg", "notes.txt")
    touch(tmp_path, "elsewhere/f.jpg")
    (root / "b.jpg" / "loop").symlink_to(root)
    (root / "link").symlink_to(tmp_path / "elsewhere")
    assert list(find_images(root)) == [*expected, root / "link" / "f.jpg"]


def test_an_unreadable_folder_is_reported_and_the_rest_are_found(tmp_path, monkeypatch):
    first, _, last = touch(tmp_path, "a.jpg", "locked/b.jpg", "z.jpg")
    locked, scandir = tmp_path / "locked", os.scandir

    def guarded(folder):  # chmod would not stop root
        if folder == locked:
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    assert list(find_images(tmp_path)) == [first, locked, last]
    assert refusal(locked).startswith(f"{locked}: ")
    with pytest.raises(HoikitError, match="locked: Permission denied"):
        list(find_images(locked))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_a_huge_photo_shrinks_as_it_is_read(tmp_path, monkeypatch, mode):
    noise = np.random.default_rng(0).integers(0, 256, (301, 403, 4), np.uint8)
    image = Image.fromarray(noise)
    (image.convert("L") if mode == "I;16" else image).convert(mode).save(tmp_path / "a.png")
    expected = read_photo(tmp_path / "a.png").pixels.reduce(2)
    monkeypatch.setattr("hoikit.media.HUGE", 40_000)
    assert read_photo(tmp_path / "a.png", 50)[:3] == (expected, 403, 301)
