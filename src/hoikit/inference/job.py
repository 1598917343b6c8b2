"""A whole detection job: inputs to a scene file, a table and drawings."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from hoikit import launch
from hoikit.data import write_scenes
from hoikit.errors import HoikitError
from hoikit.files import atomic, refuse_overwrite
from hoikit.inference.detector import Detector
from hoikit.inference.sharing import share_out
from hoikit.inference.sources import expand
from hoikit.progress import track
from hoikit.scene import Scene

log = logging.getLogger(__name__)


class DetectionJob:
    """Checks its paths when made, before a model takes seconds to load."""

    def __init__(
        self,
        inputs: Sequence[Path],
        output: Path | None,
        drawings: Path | None,
        boxes: Path | None = None,
    ) -> None:
        files = [*inputs, boxes] if boxes else inputs
        for path in files:
            if not path.exists():
                raise HoikitError(f"{path}: no such file or folder")
        self.images = [Path(str(image)) for image in expand(inputs)]
        self.output, self.drawings, self.boxes, self.failures = output, drawings, boxes, 0
        if launch.processes() > 1 and output is None:
            raise HoikitError("under torchrun, pass --output: the processes cannot share a pipe")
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
        if self.output is not None and launch.processes() > 1:
            share_out(self.output, lambda part: self._scenes(detector, part), len(self.images))
        elif self.output is None and show is not None:
            show(self._scenes(detector, slice(None)))
        else:
            write_scenes(self._scenes(detector, slice(None)), self.output)

    def _scenes(self, detector: Detector, part: slice) -> Iterator[Scene]:
        drawn = [] if self.drawings is None else self.images
        names = dict(zip(drawn, _drawing_names(drawn), strict=True))
        images = filter(self._nameable, track(self.images[part], "Detecting"))
        for scene in detector.stream(images, boxes=self.boxes, on_error=self._failed):
            if self.drawings is not None:
                with atomic(self.drawings / names[Path(scene.image)]) as scratch:
                    scene.draw().save(scratch, quality=92)
            yield scene

    def _nameable(self, image: Path) -> bool:
        if not (fine := str(image) == str(image).encode(errors="replace").decode()):
            self._failed(HoikitError(f"{image}: a scene file can hold only UTF-8 names"))
        return fine

    def _failed(self, error: HoikitError) -> None:
        self.failures += 1
        log.error("%s", error)


def _drawing_names(images: Iterable[Path]) -> Iterator[str]:
    """Each photo's own name, numbered where names collide."""
    taken: set[str] = set()
    last: dict[str, int] = {}
    for image in images:
        name = stem = image.stem
        while name.casefold() in taken:
            last[stem] = last.get(stem, 1) + 1
            name = f"{stem}-{last[stem]}"
        taken.add(name.casefold())
        yield f"{name}.jpg"
