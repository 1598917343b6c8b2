"""Image paths: relative to its own folder in a file, and to the working folder in memory."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from hoikit.files import PathLike
from hoikit.video import is_camera


def base_folder(path: PathLike | None) -> Path:
    """The folder that a file's images are relative to. Streams have only the working folder."""
    if path is None or Path(path).parent in (Path("/dev"), Path("/dev/fd")):
        return Path()
    return Path(path).parent


def opened_from(folder: Path, image: str) -> str:
    """A stored path as it opens from here. `..` stays, since `folder` may be a symbolic link."""
    return str(folder / image) if image and not is_camera(image) else image


def stored_in(folder: Path) -> Callable[[str], str]:
    """The inverse of `opened_from`, which looks each image folder up on disk only once."""

    @lru_cache(maxsize=1024)
    def route(target: Path) -> Path:
        real = os.path.realpath(target)
        try:
            # The route as spelled survives moving a dataset, but `..` out of a link goes astray.
            spelled = os.path.relpath(target, folder)
            if os.path.realpath(folder / spelled) == real:
                return Path(spelled)
            return Path(os.path.relpath(real, os.path.realpath(folder)))
        except ValueError:  # Windows has no relative path between drives
            return Path(real)

    def store(image: str) -> str:
        path = Path(image)
        return (
            (route(path.parent) / path.name).as_posix() if image and not is_camera(image) else image
        )

    return store
