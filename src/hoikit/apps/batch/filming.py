"""A video with its scenes drawn on it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, tee
from pathlib import Path

from hoikit.errors import HoikitError, first_line
from hoikit.scene import Scene
from hoikit.video import Video
from hoikit.video.decoding import Display, opened, timed_frames
from hoikit.video.encoding import recording

CAMERA_RATE = Fraction(30)


def filmed(
    scenes: Iterator[Scene], video: Video, path: Path, on_error: Callable[[HoikitError], object]
) -> Iterator[Scene]:
    """Pass the scenes through, and write each frame with the latest scene on it."""
    passed, drawn = tee(scenes)
    try:
        for _ in _film(drawn, video, path):
            yield next(passed)
    except (HoikitError, OSError) as error:  # the scenes are worth more than their drawing
        on_error(HoikitError(f"{path}: could not be drawn: {first_line(error)}"))
    del drawn  # or it would keep every scene that passes
    yield from passed


def _film(scenes: Iterator[Scene], video: Video, path: Path) -> Iterator[None]:
    """Yields once each scene is drawn."""
    if (scene := next(scenes, None)) is None:
        return
    if not video.is_file:
        with recording(path, CAMERA_RATE) as add:
            for each in chain([scene], scenes):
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
                add(scene.draw(show(frame).pixels), seconds)
                if following is not None and number + 1 == following.frame:
                    break
            scene = following
            yield


def _as_far_as_they_go(
    frames: Iterator[tuple[Fraction, object]],
) -> Iterator[tuple[Fraction, object]]:
    with suppress(HoikitError):  # detection has reported it
        yield from frames
