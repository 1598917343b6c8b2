"""An entry in forms that every browser shows."""

import io
from fractions import Fraction
from itertools import takewhile
from pathlib import Path

from hoikit.media import ImageSource, read_photo

CLIP_SECONDS, CLIP_SIDE = 8.0, 1280


def as_jpeg(source: ImageSource, side: int) -> bytes:
    """As the model saw it: browsers lack some formats, and turn others wrongly."""
    pixels, file = read_photo(source, side // 2).pixels, io.BytesIO()
    pixels.thumbnail((side, side))
    pixels.save(file, "JPEG", quality=88)
    return file.getvalue()


def write_clip(video: Path, start: float, path: Path) -> None:
    from hoikit.video.decoding import frames_from
    from hoikit.video.encoding import recording

    frames = takewhile(lambda each: each[0] < start + CLIP_SECONDS, frames_from(str(video), start))
    with recording(path, Fraction(30)) as add:
        shown = -1.0
        for seconds, show in frames:
            if seconds - shown > 1 / 31:
                picture, shown = show().pixels, seconds
                picture.thumbnail((CLIP_SIDE, CLIP_SIDE))
                add(picture, max(seconds - start, 0))
