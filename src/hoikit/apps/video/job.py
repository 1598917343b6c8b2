"""A whole events job: videos, cameras or scene files, to a table, a timeline and clips."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, tee
from pathlib import Path
from typing import Any, NamedTuple

from hoikit.apps import Failures, Show
from hoikit.apps.batch.job import DetectionJob
from hoikit.apps.video.events import SHARE_KEPT, Event, check_durations, find_events
from hoikit.apps.video.files import EVENTS, draw_timeline, is_json, write_events
from hoikit.data import files_read, is_label_file, read_scenes
from hoikit.errors import HoikitError, first_line
from hoikit.inference.opening import Choices, configure
from hoikit.outputs import DRAWING, Outputs
from hoikit.plots import check_plot
from hoikit.scene import Box, Scene
from hoikit.video import Sampling, Video, find_videos, is_camera, is_video

RATE = 2.0  # looks a second


class Report(NamedTuple):
    """What to make of the scenes."""

    gap: float
    shortest: float
    output: Path | None = None
    as_json: bool = False
    timeline: Path | None = None
    clips: Path | None = None

    def writer(self, choices: Choices, outputs: Outputs, failures: Failures) -> Show:
        """Checks the paths now."""
        check_durations(self.gap, self.shortest)
        if self.output is not None:
            is_json(self.output)
        outputs.check(self.output, EVENTS)
        check_plot(self.timeline, outputs)

        def write(scenes: Iterable[Scene]) -> None:
            scenes = iter(scenes)
            if (first := next(scenes, None)) is None and failures:
                return  # nothing could be read, so any earlier output stands
            least = (
                configure(choices)[1].threshold if choices.threshold is None else choices.threshold
            )
            scenes, places = chain([first] if first else [], scenes), Places()
            events: Iterable[Event] = find_events(
                map(places.note, scenes) if self.clips else scenes,
                gap=self.gap, shortest=self.shortest, threshold=least,
            )  # fmt: skip
            if self.clips:
                events = _with_clips(events, places, self.clips, outputs, failures)
            if self.output:
                videos = (group for _, group in groupby(events, lambda event: event.video))
                events = chain.from_iterable(
                    sorted(v, key=lambda e: (e.start, e.person_track or 0)) for v in videos
                )
            written, drawn = tee(events) if self.timeline else (events, ())
            write_events(written, self.output, self.as_json)
            if self.timeline:
                draw_timeline(list(drawn), self.timeline)

        return write


class Places(deque[tuple[str, dict[int, list[tuple[float, Box]]]]]):
    """Where each person was, in the latest two videos."""

    def __init__(self) -> None:
        super().__init__(maxlen=2)

    def note(self, scene: Scene) -> Scene:
        if not self or self[-1][0] != scene.image:
            self.append((scene.image, {}))
        for each in scene.instances:
            if each.label == "person" and each.track:
                self[-1][1].setdefault(each.track, []).append((scene.time or 0, each.box))
        return scene


def _with_clips(
    events: Iterable[Event], places: Places, folder: Path, outputs: Outputs, failures: Failures
) -> Iterator[Event]:
    from hoikit.apps.video.clips import clip_name, save_clip

    taken: set[Path] = set()
    for event in events:
        yield event
        path, copies = folder / clip_name(stem := Path(event.video).stem, event), 1
        while path in taken:
            path = folder / clip_name(f"{stem[:35]}-{(copies := copies + 1)}", event)
        taken.add(path)
        try:
            outputs.check(path, DRAWING)
            save_clip(event, dict(places)[event.video][event.person_track or 0], path)
        except (HoikitError, OSError) as error:  # the events are worth more than their clips
            failures(HoikitError(f"{path}: could not be saved: {first_line(error)}"))


class EventJob(DetectionJob):
    """Its journal holds scenes, so it resumes and shares its work as detection does."""

    share_kept = SHARE_KEPT

    def __init__(
        self,
        inputs: Sequence[str],
        choices: Choices,
        report: Report,
        drawings: Path | None,
        sampling: Sampling,
        resume: bool,
        overwrite: bool,
    ) -> None:
        self.report = report
        if report.clips and any(map(is_camera, inputs)):
            raise HoikitError("--clips needs video files, since a camera keeps no frames")
        if any(map(is_camera, inputs[:-1])):
            raise HoikitError("a camera never ends, so give each its own command")
        options: dict[str, Any] = {"sampling": sampling, "resume": resume, "overwrite": overwrite}
        super().__init__(inputs, choices, report.output, drawings, **options)

    def _writer(self) -> Show:
        return self.report.writer(self.choices, self.outputs, self.failures)

    def _expand(self, on_error: Callable[[HoikitError], object]) -> Iterator[Video]:
        for name in self.inputs:
            if Path(name).is_dir():
                if not (paths := list(find_videos(name))):
                    on_error(HoikitError(f"{name}: holds no videos"))
                yield from map(Video, paths)
            elif is_video(name):
                yield Video(name)
            else:
                on_error(HoikitError(f"{name}: is not a video; give either videos or scene files"))


def run_events(
    inputs: Sequence[str],
    choices: Choices,
    report: Report,
    drawings: Path | None,
    sampling: Sampling | None,
    resume: bool,
    overwrite: bool,
) -> Failures:
    if not all(is_label_file(name) and not Path(name).is_dir() for name in inputs):
        job = EventJob(
            inputs, choices, report, drawings, sampling or Sampling(rate=RATE), resume, overwrite
        )
        job.run()
        return job.failures
    if (
        drawings
        or (sampling or Sampling()) != Sampling()
        or resume
        or choices.texts()
        or choices.vocabulary
        or choices.detector
    ):
        raise HoikitError("a scene file is detected already, so only --threshold applies to it")
    outputs, failures = (
        Outputs(chain(*map(files_read, inputs), choices.files()), overwrite),
        Failures(),
    )
    report.writer(choices, outputs, failures)(s for path in inputs for s in read_scenes(path))
    return failures
