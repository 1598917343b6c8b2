"""Photos from files, PIL images and arrays, as upright 8-bit RGB."""

import io
import math
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, real

register_heif_opener()

ImageSource = PathLike | Image.Image | np.ndarray | io.BytesIO

MAX_PIXELS = 250_000_000  # the largest phone cameras make 200 megapixels
HUGE = 25_000_000  # pixels beyond which a model gains nothing, even from a crop

# Pillow reads many more formats, some by running another program. AVIF precedes HEIF because
# they share a signature and pi-heif cannot decode AVIF.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm"),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in _FORMATS.values() for suffix in suffixes)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_pillow_lock = threading.Lock()

# These HICO-DET photos carry an EXIF turn, but the dataset's boxes refer to the stored pixels.
_LABELLED_UNTURNED = {
    *(f"HICO_train2015_{number:08d}.jpg" for number in (18679, 19135, 27301, 28302, 32020)),
    *(f"HICO_test2015_{number:08d}.jpg" for number in (3183, 7684, 8435, 8817)),
}


class Photo(NamedTuple):
    """`width` and `height` are the upright original's; `pixels` may be a reduced copy of it."""

    pixels: Image.Image
    width: int
    height: int
    more_pages: bool = False  # its file has further pages or frames

    @property
    def scale(self) -> np.ndarray:
        """Takes a box from fractions of the image to its pixels."""
        return np.array([self.width, self.height] * 2, np.float32)


def read_photo(source: ImageSource, short_side: int | None = None) -> Photo:
    """Decode to new upright RGB pixels, with anything transparent laid over white.

    Given `short_side`, a JPEG file is decoded at 1/2, 1/4 or 1/8 size where that leaves at least
    so many pixels, which is several times faster. Any other huge file shrinks once it is decoded.
    """
    if isinstance(source, np.ndarray):
        with _blame("image array"):
            return _upright(_from_array(source), 1)
    if isinstance(source, Image.Image):
        with _blame(getattr(source, "filename", "") or "PIL image"):
            _check_size(*source.size)
            with _pillow_settings():
                source.load()
                orientation = _orientation(source)
            return _upright(source, orientation)
    if not isinstance(source, str | os.PathLike | io.BytesIO):
        raise HoikitError(f"an image is a path, PIL image or array, not {type(source).__name__}")
    with _open(source) as (image, orientation):
        size = _upright_size(image, orientation)
        if short_side:
            image.draft(None, (short_side, short_side))
        if image.format == "TIFF":  # its decoder applies Pillow's pixel limit a second time
            with _pillow_settings():
                image.load()
        factor = min(image.size) // short_side if short_side else 1
        factor = min(factor, math.ceil((image.width * image.height / HUGE) ** 0.5))
        pixels = _upright(_reduced(image, factor) if factor > 1 else image, orientation).pixels
        # A JPEG's further pictures are previews and depth maps.
        return Photo(pixels, *size, image.format != "MPO" and getattr(image, "is_animated", False))


def image_size(path: PathLike) -> tuple[int, int]:
    """The upright width and height, without decoding any pixels."""
    with _open(path) as (image, orientation):
        return _upright_size(image, orientation)


def find_images(folder: PathLike) -> Iterator[Path]:
    return find_files(folder, lambda path: path.suffix.lower() in IMAGE_SUFFIXES)


def find_files(folder: PathLike, wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """Every wanted file under a folder, in sorted order, leaving out hidden files and folders.

    Links are followed, and each folder is visited once. A sub-folder that cannot be listed is
    itself yielded: reading it then fails like any broken file, without hiding the images after it.
    """
    try:
        yield from _walk(Path(folder), wanted, set())
    except OSError as error:
        raise HoikitError(f"{folder}: {first_line(error)}") from error


def _walk(folder: Path, wanted: Callable[[Path], bool], visited: set[Path]) -> Iterator[Path]:
    if (place := real(folder)) in visited:
        return
    visited.add(place)
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = folder / entry.name
        try:
            if entry.is_dir():
                yield from _walk(path, wanted, visited)
            # Reading a pipe would wait for ever. A dangling link is reported when it is read.
            elif wanted(path) and (entry.is_file() or not path.exists()):
                yield path
        except OSError:
            yield path


@contextmanager
def _open(source: PathLike | io.BytesIO) -> Iterator[tuple[Image.Image, int]]:
    """An image that is not decoded yet, and its EXIF orientation."""
    name = getattr(source, "name", "image") if isinstance(source, io.BytesIO) else os.fspath(source)
    with (
        _blame(name),
        io.BufferedReader(io.BytesIO(source.getvalue()))
        if isinstance(source, io.BytesIO)
        else Path(name).open("rb") as file,
    ):
        if not file.peek(1):
            raise ValueError("the file is empty")
        with _pillow_settings():
            image = Image.open(file, formats=tuple(_FORMATS))
            orientation = 1 if Path(name).name in _LABELLED_UNTURNED else _orientation(image)
        yield image, orientation


@contextmanager
def _blame(name: str) -> Iterator[None]:
    """Turn a failure into one line that names the image."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise HoikitError(f"{name}: not an image in a supported format, or damaged") from error
    except Image.DecompressionBombError as error:
        raise HoikitError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except MemoryError as error:
        raise HoikitError(f"{name}: there is not enough memory to decode it") from error
    except Exception as error:  # on damaged data, decoders raise nearly every built-in type
        raise HoikitError(f"{name}: {first_line(error)}") from error


@contextmanager
def _pillow_settings() -> Iterator[None]:
    """Briefly make Pillow refuse at our limit, and keep quiet about size and odd metadata."""
    with _pillow_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        before = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this number
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise ValueError("has no pixels")
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _orientation(image: Image.Image) -> int:
    """The EXIF turn still to be made. pi-heif turns a HEIC itself and resets its tag."""
    if image.format == "TIFF":  # Pillow turns these as it decodes
        return 1
    try:
        # PNG's override of getexif would decode the whole image.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers show such a photo as it is stored
        return 1


def _upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.height, image.width) if orientation in (5, 6, 7, 8) else image.size


def _upright(image: Image.Image, orientation: int) -> Photo:
    pixels = _to_rgb(image)
    if orientation in _TURNS:
        pixels = pixels.transpose(_TURNS[orientation])
    pixels.info = {}  # a leftover orientation would turn these pixels again
    return Photo(pixels, *pixels.size)


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """As RGB, strip by strip, since each whole copy of it would take up to a gigabyte."""
    small, rows = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor))), 64
    for top in range(0, small.height, rows):
        box = 0, top * factor, image.width, min((top + rows) * factor, image.height)
        small.paste(_to_rgb(image.crop(box)).reduce(factor), (0, top))
    return small


def _to_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 0..255
        values = np.asarray(image)
        if image.mode == "I":  # how Pillow holds some 16-bit files
            values = values.clip(0, 65535).astype(np.uint16)
        image = Image.fromarray(_to_bytes(values))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(layer, mask=layer)
    return white


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and array.shape[2:] not in ((3,), (4,)):
        raise ValueError(
            f"shape {array.shape} is not (height, width) or (height, width, 3 or 4); "
            "channels come last"
        )
    _check_size(array.shape[1], array.shape[0])
    return Image.fromarray(_to_bytes(array))


def _to_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.type is np.uint16:  # in either byte order
        return (values >> 8).astype(np.uint8)
    if values.dtype.kind != "f":
        raise ValueError(f"{values.dtype} pixels are not uint8, uint16 or floats from 0 to 1")
    if not 0 <= values.min() <= values.max() <= 1:
        raise ValueError(
            f"float pixels must lie from 0 to 1, not from {values.min():g} to {values.max():g}"
        )
    return np.rint(values * 255).astype(np.uint8)
