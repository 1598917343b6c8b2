"""Frozen features on disk, keyed by the image's content and the extractor's settings."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from hoikit import launch
from hoikit.files import cache_folder, digest, file_digest
from hoikit.media import Photo, read_photo
from hoikit.models.folder import write_arrays
from hoikit.progress import track

REVISION = 1  # raise this when an extractor computes something else from the same settings

Arrays = Mapping[str, np.ndarray | None]


class View(msgspec.Struct, frozen=True):
    """What an extractor is shown."""

    image: str
    given: object = None  # anything else that the features depend on, such as boxes to describe

    def read(self, short_side: int) -> Photo:
        return read_photo(self.image, short_side)


def cached(
    views: Sequence[View], identity: object, extract: Callable[[View], Arrays]
) -> list[Path]:
    """The file that holds each view's features, extracting those that are missing."""
    folder = cache_folder("features") / digest(REVISION, identity)
    paths = [
        folder / f"{digest(file_digest(view.image), view.given)}.safetensors" for view in views
    ]
    missing = [(view, path) for view, path in zip(views, paths, strict=True) if not path.exists()]
    # The processes of one run start at different places, and skip what the others have done.
    start = len(missing) * launch.rank() // launch.processes()
    for view, path in track(missing[start:] + missing[:start], "Extracting features"):
        if not path.exists():
            write_arrays(path, extract(view))
    return paths
