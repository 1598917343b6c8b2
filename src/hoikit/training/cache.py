"""Frozen features on disk, keyed by the image's content and the extractor's settings."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from hoikit import launch
from hoikit.cache import cache_folder, stored_folder
from hoikit.files import digest, file_digest
from hoikit.media import Photo, read_photo
from hoikit.models.folder import write_arrays
from hoikit.overlap import overlap
from hoikit.progress import track

REVISION = 2  # raise this when an extractor computes something else from the same settings

Arrays = Mapping[str, np.ndarray | None]


class View(msgspec.Struct, frozen=True):
    """What an extractor is shown."""

    image: str
    given: object = None  # anything else that the features depend on, such as boxes to describe

    def read(self, short_side: int) -> Photo:
        return read_photo(self.image, short_side)


def cached(
    views: Sequence[View], identity: object, extract: Callable[[View], Arrays], width: int = 1
) -> list[Path]:
    """The file that holds each view's features, extracting those that are missing."""
    key, stored, folder = (
        digest(REVISION, identity),
        stored_folder("features"),
        cache_folder("features"),
    )
    names = [f"{key}/{digest(file_digest(view.image), view.given)}.safetensors" for view in views]
    paths = [(stored if stored == folder or _is_whole(stored / n) else folder) / n for n in names]
    missing = [(view, path) for view, path in zip(views, paths, strict=True) if not _is_whole(path)]

    def store(entry: tuple[View, Path]) -> None:
        if not _is_whole(entry[1]):
            write_arrays(entry[1], extract(entry[0]))

    # The processes of one run start at different places, and skip what the others have done.
    start = len(missing) * launch.rank() // launch.processes()
    results = overlap(store, missing[start:] + missing[:start], width)
    for result in track(results, "Extracting features", len(missing)):
        result()
    return paths


def _is_whole(path: Path) -> bool:
    """Opening reads only the header, and checks the file's length against it."""
    try:
        with safe_open(path, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False
