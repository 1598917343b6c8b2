"""A video's frame, and a camera's name."""

import os
import re
from typing import NamedTuple

from hoikit.files import PathLike
from hoikit.media import Photo


class Frame(NamedTuple):
    number: int  # from 0, counting those that were skipped or dropped
    time: float  # seconds since the first
    photo: Photo | None  # None while a camera is offline
    clock: float | None = None  # a camera's, in seconds since the epoch


def is_camera(name: PathLike) -> bool:
    return bool(re.fullmatch(r"camera:\d+|/dev/video\d+|rtsps?://.+", os.fspath(name)))
