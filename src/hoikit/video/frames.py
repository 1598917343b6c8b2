"""What counts as a video, and one of its frames."""

import os
import re
from typing import NamedTuple

from hoikit.files import PathLike
from hoikit.media import Photo

SUFFIXES = ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .ts .mts .m2ts .3gp .flv .ogv .wmv"


class Frame(NamedTuple):
    number: int  # from 0, counting those that were skipped or dropped
    time: float  # seconds since the first
    photo: Photo


def is_camera(name: PathLike) -> bool:
    return bool(re.fullmatch(r"camera:\d+|/dev/video\d+|rtsps?://.+", os.fspath(name)))


def is_video(name: PathLike) -> bool:
    return is_camera(name) or os.fspath(name).lower().endswith(tuple(SUFFIXES.split()))
