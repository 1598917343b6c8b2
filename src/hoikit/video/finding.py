"""Which files are videos."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from hoikit.files import PathLike
from hoikit.media import IMAGE_SUFFIXES, find_files
from hoikit.outputs import is_our_picture
from hoikit.video.frames import is_camera

SUFFIXES = ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .ts .mts .m2ts .3gp .flv .ogv .wmv .asf"
_TEXT = ".json", ".jsonl", ".gz", ".csv", ".txt"


def has_video_suffix(name: PathLike) -> bool:
    return Path(name).suffix.lower() in SUFFIXES.split()


def is_video(name: PathLike) -> bool:
    """By its suffix where that is a usual one, and else by whether FFmpeg finds a video in it."""
    suffix = Path(name).suffix.lower()
    if is_camera(name) or has_video_suffix(name):
        return True
    if suffix in (*IMAGE_SUFFIXES, *_TEXT) or not Path(name).is_file() or not find_spec("av"):
        return False
    from hoikit.video.containers import holds_video

    return holds_video(os.fspath(name))


def find_videos(folder: PathLike) -> Iterator[Path]:
    return (path for path in find_files(folder, is_video) if not is_our_picture(path))
