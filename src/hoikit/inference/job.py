"""A whole detection job: inputs to a scene file, a table and drawings."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from hoikit.data import write_scenes
from hoikit.errors import HoikitError
from hoikit.files import atomic, refuse_overwrite
from hoikit.inference.detector import Detector
from hoikit.inference.sources import expand
from hoikit.progress import track
from hoikit.scene import Scene

log = logging.getLogger(__name__)


class DetectionJob:
    """Checks its paths when made, before a model takes seconds to load."""

    def __init__(self, inputs: Sequence[Path], output: Path | None, drawings: Path | None, boxes: Path | None = None) -> None:
        files = [*inputs, boxes] if boxes else inputs
        for path in files:
            if not path.exists():
                raise HoikitError(f"{path}: no such file or folder")
        self.images = [Path(str(image)) for image in expand(inputs)]
        self.output, self.drawings, self.boxes, self.failures = output, drawings, boxes, 0
        if output is not None:
            if output.is_dir():
                raise HoikitError(f"{output}: is a folder; name a file, such as scenes.jsonl")
            refuse_overwrite(output, [*files, *self.images])
        if drawings is not None:
            # Drawings among the photos could replace one, and would be read as photos next time.
            target = drawings.resolve()
            homes = {image.parent for image in self.images}
            homes |= {image.resolve().parent for image in self.images if image.is_symlink()}
            if any(home.resolve() == target for home in homes):
                raise HoikitError(f"{drawings}: holds input photos; draw into another folder")
            drawings.mkdir(parents=True, exist_ok=True)

    def run(self, detector: Detector, show: Callable[[Iterable[Scene]], None] | None) -> None:
        """Write to the output file; or else pass to `show`; or else write to standard output."""
        scenes = detector.stream(self._nameable(), boxes=self.boxes, on_error=self._failed)
        if self.drawings is not None:
            scenes = _drawn(scenes, self.drawings)
        if self.output is None and show is not None:
            show(scenes)
        else:
            write_scenes(scenes, self.output)

    def _nameable(self) -> Iterator[Path]:
        for image in track(self.images, "Detecting"):
            if str(image) == str(image).encode(errors="replace").decode():
                yield image
            else:
                self._failed(HoikitError(f"{image}: a scene file can hold only UTF-8 names"))

    def _failed(self, error: HoikitError) -> None:
        self.failures += 1
        log.error("%s", error)


def _drawn(scenes: Iterable[Scene], folder: Path) -> Iterator[Scene]:
    """Save each scene's drawing under its photo's name, numbered where names collide."""
    taken: set[str] = set()
    last: dict[str, int] = {}
    for scene in scenes:
        name = stem = Path(scene.image).stem
        while name.casefold() in taken:
            last[stem] = last.get(stem, 1) + 1
            name = f"{stem}-{last[stem]}"
        taken.add(name.casefold())
        with atomic(folder / f"{name}.jpg") as scratch:
            scene.draw().save(scratch, quality=92)
        yield scene
