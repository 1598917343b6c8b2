"""A video's predictions, each looked at no more than it must be, as tracked scenes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import groupby

from hoikit.inference.tracking import Tracker
from hoikit.media import Photo
from hoikit.models.prediction import Prediction
from hoikit.runtime.graph import Backend
from hoikit.runtime.streams import in_streams
from hoikit.scene import Scene
from hoikit.video import Frame, Sampling, Video
from hoikit.video.sampling import REFRESH

Look = Callable[[Photo, int], Prediction]  # a frame's photo and its number


def predictions(
    video: Video, sampling: Sampling, short_side: int, look: Look, backend: Backend
) -> Iterator[tuple[Frame, Prediction | None]]:
    """At a rate, a look is repeated for an unchanged picture, and once after one of nobody."""

    def work(group: list[tuple[Frame, bool]]) -> list[tuple[Frame, Prediction | None]]:
        results, empty = [], False
        for frame, changed in group:
            found = (
                look(frame.photo, frame.number) if frame.photo and changed and not empty else None
            )
            empty = (
                found is not None and not (found.box_scores[found.labels == "person"] >= 0.3).any()
            )
            results.append((frame, found))
        return results

    def couple(marked: tuple[Frame, bool]) -> tuple[float, int]:
        return marked[0].time // REFRESH, sampling.tick(marked[0].time) // 2

    with closing(video.frames(short_side, sampling)) as frames:
        marked, latest = changes(frames), None
        if sampling.rate and video.is_file:
            groups = (list(group) for _, group in groupby(marked, couple))
        else:
            groups = ([each] for each in marked)
        for result in in_streams(work, groups, backend if video.is_file else None):
            for frame, found in result():
                latest = found or latest
                yield frame, latest if frame.photo else None


def changes(frames: Iterable[Frame]) -> Iterator[tuple[Frame, bool]]:
    """Each frame, and whether its picture differs from the one before."""
    before = None
    for frame in frames:
        yield frame, frame.photo is not before
        before = frame.photo


def tracked(
    video: Video, frame: Frame, found: Prediction | None, tracker: Tracker, least: float
) -> Scene:
    if (photo := frame.photo) is None or found is None:
        scene = Scene(video.name, 0, 0, [], [], offline=True)
    else:
        found, tracks = tracker(photo.pixels, frame.time, found)
        scene = found.scene(video.name, photo.width, photo.height, least, tracks)
        scene = scene if video.is_file else scene.attach(photo.pixels)
    scene.frame, scene.time = frame.number, round(frame.time, 4)
    if frame.clock is not None:
        scene.clock = (
            datetime.fromtimestamp(frame.clock).astimezone().isoformat("T", "milliseconds")
        )
    return scene
