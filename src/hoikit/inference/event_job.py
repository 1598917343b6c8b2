"""A whole events job: videos or their scenes to a table and a timeline."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

from hoikit.data import is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.files import refuse_overwrite
from hoikit.inference.detector import Detector
from hoikit.inference.event_files import draw_timeline, is_json, write_events
from hoikit.inference.events import Event, find_events
from hoikit.inference.job import DetectionJob
from hoikit.plots import plot_kind
from hoikit.scene import Scene
from hoikit.video import is_camera, is_video


class EventJob:
    """Checks its paths when made, before a video takes minutes to watch."""

    def __init__(
        self,
        inputs: Sequence[str],
        output: Path | None,
        timeline: Path | None,
        drawings: Path | None,
        stride: int,
    ) -> None:
        self.inputs, self.output, self.timeline, self.detection = inputs, output, timeline, None
        if not all(map(is_label_file, inputs)):
            if other := next((name for name in inputs if not is_video(name)), None):
                raise HoikitError(f"{other}: is not a video; give either videos or scene files")
            self.detection = DetectionJob(inputs, output, drawings, stride=stride)
        for path, check in ((output, is_json), (timeline, plot_kind)):
            if path is not None:
                check(path)
                refuse_overwrite(path, inputs)

    def watch(self, detector: Detector) -> Iterator[Scene]:
        assert self.detection
        return self.detection.scenes(detector)

    def read(self, threshold: float) -> Iterator[Scene]:
        for scene in (scene for path in self.inputs for scene in read_scenes(path)):
            links = scene.interactions
            scene.interactions = [x for x in links if x.score is None or x.score >= threshold]
            yield scene

    def run(self, scenes: Iterable[Scene], gap: float, shortest: float, as_json: bool) -> None:
        events: Iterable[Event] = find_events(scenes, gap=gap, shortest=shortest)
        if (
            not any(map(is_camera, self.inputs)) or self.output
        ):  # a camera's are printed as they end
            events = sorted(
                events, key=lambda event: (event.video, event.start, event.person_track)
            )
        written, drawn = tee(events) if self.timeline else (events, ())
        write_events(written, self.output, as_json)
        if self.timeline:
            draw_timeline(list(drawn), self.timeline)
