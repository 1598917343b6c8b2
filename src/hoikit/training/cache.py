"""Frozen features on disk, keyed by the image's content and the extractor's fingerprint."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from hoikit import launch
from hoikit.cache import cache_folder, cache_path
from hoikit.files import digest, file_digest
from hoikit.models.folder import write_arrays
from hoikit.models.prediction import Arrays
from hoikit.progress import track
from hoikit.runtime.graph import Backend
from hoikit.runtime.streams import in_streams


class View(msgspec.Struct, frozen=True):
    """What an extractor is shown."""

    image: str
    given: object = None  # anything else that the features depend on, such as boxes to describe


def cached(
    views: Sequence[View],
    fingerprint: object,
    extract: Callable[[View], Arrays],
    backend: Backend | None = None,
) -> list[Path]:
    """The file that holds each view's features, extracting those that are missing."""
    stored = cache_path("features", key := digest(fingerprint))
    folder = cache_folder("features") / key
    names = [f"{digest(file_digest(view.image), view.given)}.safetensors" for view in views]
    paths = [(stored if _is_whole(stored / name) else folder) / name for name in names]
    missing = [(view, path) for view, path in zip(views, paths, strict=True) if not _is_whole(path)]

    def store(entry: tuple[View, Path]) -> None:
        if not _is_whole(entry[1]):
            write_arrays(entry[1], extract(entry[0]))

    # The processes of one run start at different places, and skip what the others have done.
    start = len(missing) * launch.rank() // launch.processes()
    results = in_streams(store, missing[start:] + missing[:start], backend)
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
