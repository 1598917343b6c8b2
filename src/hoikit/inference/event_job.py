"""A whole events job: videos or their scenes to a table and a timeline."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

from hoikit.data import is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.files import refuse_overwrite
from hoikit.inference.detector import load
from hoikit.inference.event_files import draw_timeline, is_json, write_events
from hoikit.inference.events import Event, find_events
from hoikit.inference.job import DetectionJob
from hoikit.inference.opening import configure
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
        self.watching = drawings is not None or stride > 1
        if not all(map(is_label_file, inputs)):
            if other := next((name for name in inputs if not is_video(name)), None):
                raise HoikitError(f"{other}: is not a video; give either videos or scene files")
            self.detection = DetectionJob(inputs, output, drawings, stride=stride)
        for path, check in ((output, is_json), (timeline, plot_kind)):
            if path is not None:
                check(path)
                refuse_overwrite(path, inputs)

    @property
    def failures(self) -> int:
        return self.detection.failures if self.detection else 0

    def run(self, gap: float, shortest: float, as_json: bool, **choices: Any) -> None:
        """`choices` are the arguments of `load`."""
        scenes = self.detection.scenes(load(**choices)) if self.detection else self._read(**choices)
        events: Iterable[Event] = find_events(scenes, gap=gap, shortest=shortest)
        printed_live = self.output is None and any(map(is_camera, self.inputs))
        if not printed_live:
            events = sorted(
                events, key=lambda event: (event.video, event.start, event.person_track)
            )
        written, drawn = tee(events) if self.timeline else (events, ())
        write_events(written, self.output, as_json)
        if self.timeline:
            draw_timeline(list(drawn), self.timeline)

    def _read(self, model: str, threshold: float | None, **others: Any) -> Iterator[Scene]:
        if self.watching or any(others[name] for name in ("phrases", "vocabulary", "detector")):
            raise HoikitError("a scene file is detected already, so only --threshold applies to it")
        least = configure(model)[1].threshold if threshold is None else threshold
        for scene in (scene for path in self.inputs for scene in read_scenes(path)):
            links = scene.interactions
            scene.interactions = [x for x in links if x.score is None or x.score >= least]
            yield scene
