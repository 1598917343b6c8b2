"""Which label file may take another's place."""

import logging
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from hoikit.data.origin import Origin
from hoikit.data.reading import recognise
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.outputs import Kind, Outputs
from hoikit.scene import Scene


def _is_labelled(scene: Scene, format: str = "scenes") -> bool:
    """Whether it has anything without a score, which no model wrote."""
    if format.endswith("-detections"):
        return False
    by_links = scene.interactions and format != "label-studio"  # which scores only boxes
    return any(part.score is None for part in (scene.interactions if by_links else scene.instances))


@contextmanager
def silent() -> Iterator[None]:
    """A reader's remarks on a file that is only being looked into would only puzzle."""
    logger = logging.getLogger("hoikit.data.formats")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class LabelFile:
    """An output in one of the label formats, checked against what is there now."""

    def __init__(self, path: PathLike | None, format: str, outputs: Outputs) -> None:
        self.path, self.format, self._overwrite = path, format, outputs.overwrite
        self._occupied = path is not None and Path(path).is_file() and Path(path).stat().st_size > 0
        self._holds_labels, found = False, None
        if path is not None and self._occupied:
            found = self._survey(path)
        name = "scene file" if format == "scenes" else f"{format} file"
        outputs.check(path, Kind(name, lambda _: found in (format, "empty")))

    def _survey(self, path: PathLike) -> str | None:
        if self.format == "label-studio-interface":
            with Path(path).open("rb") as file:
                if file.read(6) == b"<View>":
                    return self.format
        try:
            with silent():
                found, scenes = recognise(Origin(path, on_fault=lambda _: None))
                self._holds_labels = any(_is_labelled(scene, found) for scene in scenes)
        except HoikitError:
            return None
        return found

    def refuse_predictions(self) -> None:
        if self._holds_labels:
            raise HoikitError(
                f"{self.path}: has no scores, so it holds somebody's labels, which predictions "
                "never replace; choose another name, or move it away"
            )

    def admit(self, scenes: Iterable[Scene]) -> Iterable[Scene]:
        """The same scenes, once enough of them are seen to know that they may be written."""
        if not self._occupied:
            return scenes
        stream, first = iter(scenes), []
        for scene in stream:
            first.append(scene)
            if not self._holds_labels or (scene.instances and not isinstance(scenes, Sized)):
                break
        if not first and not isinstance(scenes, Sized) and not self._overwrite:
            raise HoikitError(f"{self.path}: is kept as it was, since there is no scene to write")
        scored = any(scene.instances for scene in first) or not self._overwrite
        if scored and not any(map(_is_labelled, first)):
            self.refuse_predictions()
        return chain(first, stream)
