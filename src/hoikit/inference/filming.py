"""A video with its scenes drawn on it."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice, tee, zip_longest
from pathlib import Path

from hoikit.errors import HoikitError
from hoikit.scene import Scene
from hoikit.video import Video
from hoikit.video.decoding import Display, opened, timed_frames
from hoikit.video.encoding import recording

CAMERA_RATE = Fraction(30)


def filmed(scenes: Iterator[Scene], video: Video, path: Path) -> Iterator[Scene]:
    """Pass the scenes through, and write each frame with the latest scene on it."""
    if (first := next(scenes, None)) is None:
        return
    scenes = chain([first], scenes)
    if not video.is_file:
        with recording(path, CAMERA_RATE) as add:
            for scene in scenes:
                add(scene.draw(), scene.time or 0)
                yield scene
        return
    # The file is decoded again, at full size and with the frames that a stride skipped.
    with (
        opened(video.name, video.name) as (container, stream),
        recording(path, stream.guessed_rate or CAMERA_RATE) as add,
    ):
        frames = enumerate(_as_far_as_they_go(timed_frames(container, stream, video.name)))
        show, (now, ahead) = Display(stream), tee(scenes)
        for scene, following in zip_longest(now, islice(ahead, 1, None)):
            for number, (seconds, frame) in frames:
                add(scene.draw(show(frame).pixels), seconds)
                if following is not None and number + 1 == following.frame:
                    break
            yield scene


def _as_far_as_they_go(
    frames: Iterator[tuple[Fraction, object]],
) -> Iterator[tuple[Fraction, object]]:
    with suppress(HoikitError):  # detection has reported it
        yield from frames
