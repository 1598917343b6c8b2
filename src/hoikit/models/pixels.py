"""From a photo to the arrays that the networks take."""

from pathlib import Path

import numpy as np
from PIL import Image

from hoikit.media import Photo, read_photo

STRIDE = 32


def portrait() -> Photo:
    """Grace Hopper's, by James S. Davis of the US Navy, in the public domain."""
    return read_photo(Path(__file__).with_name("portrait.jpg"))


def fit(width: int, height: int, short_side: int, long_side: int) -> tuple[int, int]:
    """The size to scale a photo to, in whole cells of the backbone's last feature map.

    Stretching by up to half a cell avoids padding, and keeps the number of shapes small.
    """
    scale = min(short_side / min(width, height), long_side / max(width, height)) / STRIDE
    return max(round(width * scale), 1) * STRIDE, max(round(height * scale), 1) * STRIDE


def crop(image: Image.Image, box: np.ndarray, margin: float) -> Image.Image:
    """A box in 0..1, with this share of its size around it."""
    around = margin * np.tile(box[2:] - box[:2], 2) * [-1, -1, 1, 1]
    x1, y1, x2, y2 = ((box + around).clip(0, 1) * (image.size * 2)).tolist()
    return image.crop((int(x1), int(y1), max(round(x2), int(x1) + 1), max(round(y2), int(y1) + 1)))


def resize(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """(1, H, W, 3) bytes. The networks normalise them themselves."""
    return np.array(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3))[None]
