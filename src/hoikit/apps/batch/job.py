"""A whole detection job: inputs to a scene file, a table and drawings."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from hoikit import cache, launch, pretrained
from hoikit.apps import Failures, Show
from hoikit.apps.batch.journal import JOURNAL, Journal, discard, journal_path, open_journal
from hoikit.apps.batch.sharing import share, share_out
from hoikit.apps.batch.signals import interruptible, until_interrupted
from hoikit.data import files_read, is_label_file, predictions_file
from hoikit.data.validity import is_utf8
from hoikit.errors import HoikitError, first_line
from hoikit.files import digest, file_digest, is_stream, real
from hoikit.inference.detector import Detector
from hoikit.inference.opening import Choices
from hoikit.inference.sources import expand
from hoikit.inference.tracking import Tracker
from hoikit.outputs import DRAWING, Outputs, save_picture
from hoikit.progress import track
from hoikit.scene import Scene
from hoikit.video import Sampling, Video, is_camera
from hoikit.video.sampling import REFRESH


class DetectionJob:
    """Checks its paths when made, before a model takes seconds to load."""

    share_kept = 1.0  # of the threshold, in a video's scenes

    def __init__(
        self,
        inputs: Sequence[str],
        choices: Choices,
        output: Path | None = None,
        drawings: Path | None = None,
        *,
        boxes: Path | None = None,
        class_ids: str | None = None,
        sampling: Sampling | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.inputs, self.output, self.drawings, self.choices = inputs, output, drawings, choices
        self.boxes, self.class_ids, self.resume = boxes, class_ids, resume
        self.sampling = (sampling or Sampling()).checked()
        self.failures = Failures()
        self._journalled = output is not None and not is_stream(output)
        if not self._journalled and (resume or launch.processes() > 1):
            raise HoikitError(f"{'--resume' if resume else 'torchrun'} needs an --output file")
        if class_ids is not None and boxes is None:
            raise HoikitError("--class-ids applies only to a file of --boxes")
        self.sources = self._list_sources()
        paths = [Path(str(source)) for source in self.sources if not is_camera(str(source))]
        labels = (files_read(name) for name in [*filter(is_label_file, inputs), boxes])
        reads = chain(
            inputs, paths, [choices.vocabulary, choices.phrase_file], *labels, choices.files()
        )
        self.outputs = Outputs(reads, overwrite)
        self._write = self._writer()
        if output is not None and self._journalled:
            self.outputs.check(journal_path(output, launch.rank()), JOURNAL)
        self._drawn = {} if drawings is None else self._plan_drawings(drawings, paths)

    def _writer(self) -> Show:
        return predictions_file(self.output, self.outputs)

    def _list_sources(self) -> list[Path | Video]:
        for name in [*self.inputs, self.boxes]:
            if name is not None and not is_camera(name) and not os.path.lexists(name):
                raise HoikitError(f"{name}: no such file or folder")
        errors: list[HoikitError] = []
        sources = []
        for source in self._expand(errors.append):
            if is_utf8(str(source)):
                sources.append(source if isinstance(source, Video) else Path(str(source)))
            else:
                errors.append(HoikitError(f"{source}: a scene file can hold only UTF-8 names"))
        for error in errors if sources else errors[:-1]:
            self.failures(error)
        if errors and not sources:
            raise errors[-1]
        return sources

    def _expand(self, on_error: Callable[[HoikitError], object]) -> Iterable[object]:
        return expand(self.inputs, on_error)

    def _plan_drawings(self, folder: Path, paths: Sequence[Path]) -> dict[object, Path]:
        homes = {path.parent for path in paths} | {real(p).parent for p in paths if p.is_symlink()}
        if real(folder) in map(real, homes):
            raise HoikitError(f"{folder}: holds input photos; draw into another folder")
        distinct = list(dict.fromkeys(self.sources))
        planned = [folder / name for name in _drawing_names(distinct)]
        for path in planned:
            self.outputs.check(path, DRAWING)
        return dict(zip(distinct, planned, strict=True))

    def run(self, show: Show | None = None) -> None:
        """Write to the output file; or else pass to `show`; or else write to standard output."""
        if self.output is None or not self._journalled:
            (show if show and self.output is None else self._write)(self.scenes())
            return
        with interruptible("stopped; repeat the command with --resume to go on from here"):
            share_out(self._work, self._join)

    def scenes(self) -> Iterator[Scene]:
        return self._detect(self._load(), self.sources, None)

    def _load(self) -> Detector:
        detector = Detector(self.choices).compiled()
        self._boxes = (
            detector.open_boxes(self.boxes, self.class_ids, self.sources) if self.boxes else None
        )
        return detector

    def _work(self) -> None:
        assert self.output
        detector, mine = self._load(), self.sources[share(len(self.sources), launch.rank())]
        with open_journal(journal_path(self.output, launch.rank())) as journal:
            journal.begin(self._options(detector), self.resume)
            distinct = {str(source): source for source in mine}.values()
            waiting = [source for source in distinct if not journal.is_done(source)]
            deque(self._detect(detector, waiting, journal), maxlen=0)

    def _join(self) -> None:
        assert self.output
        paths = [journal_path(self.output, rank) for rank in range(launch.processes())]

        def recorded() -> Iterator[Scene]:
            for rank, path in enumerate(paths):
                with open_journal(path) as journal:
                    for source in self.sources[share(len(self.sources), rank)]:
                        yield from journal.scenes(source)

        scenes = recorded()
        if (first := next(scenes, None)) is not None:
            self._write(chain([first], scenes))
        elif not self.failures and not self.output.exists():
            self._write([])
        for path in paths:
            discard(path)

    def _options(self, detector: Detector) -> dict[str, object]:
        """All that the scenes depend on, under the names that a refusal gives."""
        other, model = self.choices.detector, detector.model
        return {
            "release of hoikit or its libraries": cache.release(),
            "working folder": digest(os.fsencode(Path.cwd())),
            "list of inputs": digest([os.fsencode(name) for name in self.inputs]),
            "number of processes": launch.processes(),
            "--preset": self.choices.preset,
            "--branch": self.choices.branch,
            "--model": digest(list(map(file_digest, self.choices.files()))),
            "--device": model.backend.fingerprint,
            "--threshold": detector.threshold,
            "--vocabulary or --phrase": digest(detector.query),
            "--detector": other and pretrained.identity(os.fspath(other)),
            "--boxes": self.boxes and self.boxes.is_file() and file_digest(self.boxes),
            "--class-ids": self.class_ids,
            "--stride or --rate": self.sampling,
            "command": self.share_kept,
            "--draw": self.drawings and digest(os.fsencode(real(self.drawings))),
        }

    def _detect(
        self, detector: Detector, sources: Sequence[Path | Video], journal: Journal | None
    ) -> Iterator[Scene]:
        for are_videos, group in groupby(sources, lambda source: isinstance(source, Video)):
            alike: list[Any] = list(group)
            if are_videos:
                for video in alike:
                    yield from self._video(detector, video, journal)
                continue
            found = detector.stream(alike, boxes=self._boxes, on_error=self.failures)
            for scene in track(found, "Detecting", len(alike)):
                if self.drawings is not None:
                    self._draw(scene, self._drawn[Path(scene.image)])
                if journal:
                    journal.add(scene.image, scene)
                yield scene

    def _draw(self, scene: Scene, path: Path) -> None:
        try:
            save_picture(scene.draw(), path, DRAWING)
        except (HoikitError, OSError, ValueError, MemoryError) as error:
            self.failures(HoikitError(f"{path}: could not be drawn: {first_line(error)}"))

    def _video(self, detector: Detector, video: Video, journal: Journal | None) -> Iterator[Scene]:
        from hoikit.apps.batch.filming import filmed

        failures = len(self.failures)
        # Looks depend on one another within a period, so a job goes on from the start of its last.
        sampling, seen, done, period = self.sampling, 0, 0, None
        for scene in journal.scenes(video) if journal and video.is_file else ():
            seen, done, now = seen + 1, (scene.frame or 0) + 1, (scene.time or 0) // REFRESH
            if now != period or not sampling.rate:
                sampling, period = sampling._replace(first=scene.frame or 0), now

        def watched() -> Iterator[Scene]:
            try:
                tracker = journal.tracker(video) if journal else Tracker()
                least = detector.threshold * self.share_kept
                for scene in detector.watch(video, sampling, least, self._boxes, tracker, done):
                    if journal:
                        journal.add(video, scene, tracker)
                    yield scene
            except HoikitError as error:
                self.failures(error)

        total = video.expected_frames(sampling)
        scenes = track(watched(), Path(video.name).name, total and total - seen)
        if video.live:
            scenes = until_interrupted(scenes)
        if self.drawings is not None:
            scenes = chain(journal.scenes(video), scenes) if journal and seen else scenes
            scenes = filmed(scenes, video, self._drawn[video], detector.threshold, self.failures)
        yield from scenes
        if journal and video.is_file and len(self.failures) == failures:
            journal.finish(video)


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
