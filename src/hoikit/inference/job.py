"""A whole detection job: inputs to a scene file, a table and drawings."""

import logging
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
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
from hoikit.video import Video, is_camera

log = logging.getLogger(__name__)


class DetectionJob:
    """Checks its paths when made, before a model takes seconds to load."""

    def __init__(
        self,
        inputs: Sequence[str],
        output: Path | None,
        drawings: Path | None,
        boxes: Path | None = None,
        stride: int = 1,
    ) -> None:
        files = [
            Path(name) for name in [*inputs, boxes] if name is not None and not is_camera(name)
        ]
        for path in files:
            if not path.exists():
                raise HoikitError(f"{path}: no such file or folder")
        self.sources = [s if isinstance(s, Video) else Path(str(s)) for s in expand(inputs)]
        self.output, self.drawings, self.boxes, self.stride = output, drawings, boxes, stride
        self.failures = 0
        paths = [Path(str(source)) for source in self.sources if not is_camera(str(source))]
        if launch.processes() > 1 and output is None:
            raise HoikitError("under torchrun, pass --output: the processes cannot share a pipe")
        if output is not None:
            if output.is_dir():
                raise HoikitError(f"{output}: is a folder; name a file, such as scenes.jsonl")
            refuse_overwrite(output, [*files, *paths])
        if drawings is not None:
            # Drawings among the photos could replace one, and would be read as photos next time.
            target = drawings.resolve()
            homes = {path.parent for path in paths}
            homes |= {path.resolve().parent for path in paths if path.is_symlink()}
            if any(home.resolve() == target for home in homes):
                raise HoikitError(f"{drawings}: holds input photos; draw into another folder")
            drawings.mkdir(parents=True, exist_ok=True)

    def run(self, detector: Detector, show: Callable[[Iterable[Scene]], None] | None) -> None:
        """Write to the output file; or else pass to `show`; or else write to standard output."""
        if self.output is not None and launch.processes() > 1:
            share_out(self.output, lambda part: self.scenes(detector, part), len(self.sources))
        elif self.output is None and show is not None:
            show(self.scenes(detector))
        else:
            write_scenes(self.scenes(detector), self.output)

    def scenes(self, detector: Detector, part: slice = slice(None)) -> Iterator[Scene]:
        drawn = [] if self.drawings is None else self.sources
        names = dict(zip(drawn, _drawing_names(drawn), strict=True))
        for are_videos, group in groupby(self.sources[part], lambda s: isinstance(s, Video)):
            sources = list(filter(self._nameable, group))
            if are_videos:
                for video in sources:
                    yield from self._video(detector, video, names.get(video, ""))  # type: ignore[arg-type]
                continue
            found = detector.stream(sources, boxes=self.boxes, on_error=self._failed)
            for scene in track(found, "Detecting", len(sources)):
                if self.drawings is not None:
                    with atomic(self.drawings / names[Path(scene.image)]) as scratch:
                        scene.draw().save(scratch, quality=92)
                yield scene

    def _video(self, detector: Detector, video: Video, name: str) -> Iterator[Scene]:
        from hoikit.inference.filming import filmed

        found = detector.stream(video, boxes=self.boxes, stride=self.stride, on_error=self._failed)
        scenes = track(found, Path(video.name).name, video.expected_frames(self.stride))
        if video.live:
            scenes = _until_interrupted(scenes)
        return scenes if self.drawings is None else filmed(scenes, video, self.drawings / name)

    def _nameable(self, source: object) -> bool:
        if not (fine := str(source) == str(source).encode(errors="replace").decode()):
            self._failed(HoikitError(f"{source}: a scene file can hold only UTF-8 names"))
        return fine

    def _failed(self, error: HoikitError) -> None:
        self.failures += 1
        log.error("%s", error)


def _until_interrupted(scenes: Iterator[Scene]) -> Iterator[Scene]:
    """A signal is how a camera ends, so it must complete the files. A second one stops at once."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        for kind, handler in before.items():
            signal.signal(kind, handler)

    before = {kind: signal.signal(kind, stop) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        for scene in scenes:
            yield scene
            if stopped.is_set():
                return
    finally:
        stop()


def _drawing_names(sources: Iterable[Path | Video]) -> Iterator[str]:
    """Each source's own name, numbered where names collide."""
    taken: set[str] = set()
    last: dict[str, int] = {}
    for source in sources:
        name = stem = (
            "camera" if isinstance(source, Video) and source.live else Path(str(source)).stem
        )
        while name.casefold() in taken:
            last[stem] = last.get(stem, 1) + 1
            name = f"{stem}-{last[stem]}"
        taken.add(name.casefold())
        yield name + (".mp4" if isinstance(source, Video) else ".jpg")
