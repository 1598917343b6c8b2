"""A whole events job: videos or their scenes to a table and a timeline."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, tee
from pathlib import Path

from hoikit.apps.batch.job import DetectionJob
from hoikit.apps.video.events import Event, find_events
from hoikit.apps.video.files import EVENTS, draw_timeline, is_json, write_events
from hoikit.data import files_read, is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.inference.opening import Choices, configure
from hoikit.outputs import Outputs
from hoikit.plots import check_plot
from hoikit.scene import Scene
from hoikit.video import is_camera, is_video

Files = tuple[Path | None, Path | None, Path | None]  # the table, the timeline and the drawings


class EventJob:
    """Checks its paths when made, before a video takes minutes to watch."""

    def __init__(
        self, inputs: Sequence[str], choices: Choices, files: Files, stride: int, overwrite: bool
    ) -> None:
        output, timeline, drawings = files
        self.inputs, self.output, self.timeline, self.detection = inputs, output, timeline, None
        self.choices, self.watching = choices, drawings is not None or stride > 1
        if not all(map(is_label_file, inputs)):
            if other := next((name for name in inputs if not is_video(name)), None):
                raise HoikitError(f"{other}: is not a video; give either videos or scene files")
            self.detection = DetectionJob(
                inputs, choices, None, drawings, stride=stride, overwrite=overwrite
            )
        reads = chain(*map(files_read, inputs), choices.files())
        outputs = self.detection.outputs if self.detection else Outputs(reads, overwrite)
        if output is not None:
            is_json(output)
        outputs.check(output, EVENTS)
        check_plot(timeline, outputs)
        self.failures = self.detection.failures if self.detection else []

    def run(self, gap: float, shortest: float, as_json: bool) -> None:
        scenes = self.detection.scenes() if self.detection else self._read(self.choices)
        if (first := next(scenes, None)) is None and self.failures:
            return  # nothing could be read, so any earlier output stands
        scenes = chain([first] if first else [], scenes)
        events: Iterable[Event] = find_events(scenes, gap=gap, shortest=shortest)
        printed_live = self.output is None and any(map(is_camera, self.inputs))
        if not printed_live:
            events = sorted(events, key=lambda e: (e.video, e.start, e.person_track))
        written, drawn = tee(events) if self.timeline else (events, ())
        write_events(written, self.output, as_json)
        if self.timeline:
            draw_timeline(list(drawn), self.timeline)

    def _read(self, choices: Choices) -> Iterator[Scene]:
        if self.watching or choices.texts() or choices.vocabulary or choices.detector:
            raise HoikitError("a scene file is detected already, so only --threshold applies to it")
        least = configure(choices)[1].threshold if choices.threshold is None else choices.threshold
        for scene in (scene for path in self.inputs for scene in read_scenes(path)):
            links = scene.interactions
            scene.interactions = [x for x in links if x.score is None or x.score >= least]
            yield scene
