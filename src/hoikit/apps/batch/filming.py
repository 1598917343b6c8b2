"""A video with its scenes drawn on it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, tee
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from hoikit.errors import HoikitError, first_line
from hoikit.scene import Instance, Scene
from hoikit.video import Video
from hoikit.video.containers import opened
from hoikit.video.decoding import Display, timed_frames
from hoikit.video.encoding import recording

CAMERA_RATE = Fraction(30)


def filmed(
    scenes: Iterator[Scene],
    video: Video,
    path: Path,
    threshold: float,
    on_error: Callable[[HoikitError], object],
) -> Iterator[Scene]:
    """Pass the scenes through, and write each frame with the scenes drawn on it."""
    passed, drawn = tee(scenes)
    try:
        for _ in _film((above(scene, threshold) for scene in drawn), video, path):
            yield next(passed)
    except (HoikitError, OSError) as error:  # the scenes are worth more than their drawing
        on_error(HoikitError(f"{path}: could not be drawn: {first_line(error)}"))
    del drawn  # or it would keep every scene that passes
    yield from passed


def above(scene: Scene, threshold: float) -> Scene:
    links = [link for link in scene.interactions if link.score is None or link.score >= threshold]
    kept = replace(scene, interactions=links)
    kept.__dict__.update(scene.__dict__)  # its attached pixels
    return kept


def between(scene: Scene, following: Scene | None, seconds: float) -> Scene:
    """With each tracked box on its way to where the following scene has it."""
    if following is None or (span := (following.time or 0) - (scene.time or 0)) <= 0:
        return scene
    share = (seconds - (scene.time or 0)) / span
    ends = {each.track: each.box for each in following.instances if each.track is not None}

    def moved(each: Instance) -> Instance:
        box, end = np.array(each.box), ends.get(each.track or 0, each.box)
        return replace(each, box=tuple((box + share * (end - box)).tolist()))

    return replace(scene, instances=list(map(moved, scene.instances)))


def _film(scenes: Iterator[Scene], video: Video, path: Path) -> Iterator[None]:
    """Yields once each scene is drawn."""
    if (scene := next(scenes, None)) is None:
        return
    if not video.is_file:
        with recording(path, CAMERA_RATE) as add:
            for each in chain([scene], scenes):
                if not each.offline:
                    add(each.draw(), each.time or 0)
                yield
        return
    # The file is decoded again, at full size and with the frames that a stride skipped.
    with (
        opened(video.name, video.name) as (container, stream),
        recording(path, stream.guessed_rate or CAMERA_RATE) as add,
    ):
        frames = enumerate(_as_far_as_they_go(timed_frames(container, stream, video.name)))
        show = Display(stream)
        while scene is not None:
            following = next(scenes, None)
            for number, (seconds, frame) in frames:
                add(between(scene, following, float(seconds)).draw(show(frame).pixels), seconds)
                if following is not None and number + 1 == following.frame:
                    break
            scene = following
            yield


def _as_far_as_they_go(
    frames: Iterator[tuple[Fraction, object]],
) -> Iterator[tuple[Fraction, object]]:
    with suppress(HoikitError):  # detection has reported it
        yield from frames
