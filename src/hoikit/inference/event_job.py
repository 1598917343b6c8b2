"""A whole events job: videos or their scenes to a table and a timeline."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, tee
from pathlib import Path
from typing import Any

from hoikit.data import files_read, is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.inference.event_files import EVENTS, draw_timeline, is_json, write_events
from hoikit.inference.events import Event, find_events
from hoikit.inference.job import DetectionJob
from hoikit.inference.opening import configure, model_files
from hoikit.outputs import Outputs
from hoikit.plots import check_plot
from hoikit.scene import Scene
from hoikit.video import is_camera, is_video


class EventJob:
    """Checks its paths when made, before a video takes minutes to watch.

    `choices` are the arguments of `load`.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        output: Path | None,
        timeline: Path | None,
        drawings: Path | None,
        stride: int,
        overwrite: bool,
        **choices: Any,
    ) -> None:
        self.inputs, self.output, self.timeline, self.detection = inputs, output, timeline, None
        self.choices = choices
        self.watching = drawings is not None or stride > 1
        if not all(map(is_label_file, inputs)):
            if other := next((name for name in inputs if not is_video(name)), None):
                raise HoikitError(f"{other}: is not a video; give either videos or scene files")
            self.detection = DetectionJob(
                inputs, None, drawings, stride=stride, overwrite=overwrite, **choices
            )
        reads = chain(*map(files_read, inputs), model_files(**choices))
        outputs = self.detection.outputs if self.detection else Outputs(reads, overwrite)
        if output is not None:
            is_json(output)
        outputs.check(output, EVENTS)
        check_plot(timeline, outputs)

    @property
    def failures(self) -> int:
        return self.detection.failures if self.detection else 0

    def run(self, gap: float, shortest: float, as_json: bool) -> None:
        scenes = self.detection.scenes() if self.detection else self._read(**self.choices)
        if (first := next(scenes, None)) is None and self.failures:
            return  # nothing could be read, so any earlier output stands
        scenes = chain([first] if first else [], scenes)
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
