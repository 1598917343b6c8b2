"""From a file or a camera to upright frames."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import chain
from time import sleep
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.video.containers import opened
from hoikit.video.frames import Frame
from hoikit.video.sampling import Sampling

BT709, HDR = 1, (16, 18)  # transfer functions in ITU-T H.273: the usual one, PQ and HLG
ROUNDING = 0.0002  # of a scene's time
SLACK = 0.25  # seconds by which a whole file may fall short of its stated length


def _packets(container: Any) -> Iterator[Any]:
    while True:
        try:
            yield from container.demux()
            return
        except BlockingIOError:  # how a Mac's camera says that no frame is waiting
            sleep(0.005)


def timed_frames(container: Any, stream: Any, name: str) -> Iterator[tuple[Fraction, Any]]:
    """Each frame with its seconds since the first. A cut-off file fails after its last frame."""
    step = 1 / (stream.guessed_rate or Fraction(30))
    first, seconds, reached, damaged = None, -step, 0.0, False
    longest = step  # a container need not say how long its last frame lasts
    for packet in _packets(container):
        if packet.pts is not None:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        damaged |= packet.is_corrupt
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # the frames after it, and those in the decoder, still count
            frames, damaged = [], True
        for frame in frames:
            before, seconds = seconds, seconds + step
            if frame.pts is not None:  # time never runs back, whatever a joined file's stamps do
                first = frame.pts if first is None else first
                stated = (frame.pts - first) * stream.time_base
                seconds = stated if stated > before else seconds
            longest = max(longest, seconds - before)
            yield seconds, frame
    length = (container.duration or 0) / av.time_base
    if damaged or seconds < 0 or 0 < reached < length - SLACK - longest:
        raise HoikitError(
            f"{name}: is cut off or damaged; its frames end at {max(float(seconds), 0):.2f} s"
        )


class Display:
    """Frames as a player shows them: turned, with square pixels, and HDR in ordinary colours."""

    def __init__(self, stream: Any, short_side: int | None = None) -> None:
        self.aspect, self.short_side = stream.sample_aspect_ratio or 1, short_side
        self.converter = av.video.reformatter.VideoReformatter()  # its colour tables take seconds

    def __call__(self, frame: Any) -> Photo:
        width, height = round(frame.width * self.aspect), frame.height
        scale = min(self.short_side / min(width, height), 1) if self.short_side else 1
        options: dict[str, Any] = {
            "width": max(round(width * scale), 1),
            "height": max(round(height * scale), 1),
        }
        if frame.color_trc in HDR:
            options |= {"dst_color_trc": BT709, "dst_color_primaries": BT709}
        converted = self.converter.reformat(frame, format="rgb24", interpolation="AREA", **options)
        pixels = Image.fromarray(converted.to_ndarray())
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d, *_ = np.frombuffer(matrix, np.int32).tolist()
            pixels = ImageOps.flip(pixels) if a * d < b * c else pixels
        if turns := round(frame.rotation / 90) % 4:  # anticlockwise, as Pillow turns
            pixels = pixels.rotate(90 * turns, expand=True)
        return Photo(pixels, *((height, width) if turns % 2 else (width, height)))


def decode(
    address: str, name: str, short_side: int | None, sampling: Sampling
) -> Generator[Frame, None, None]:
    with opened(address, name) as (container, stream):
        show, frames = Display(stream, short_side), timed_frames(container, stream, name)
        yield from sampling.apply((float(s), partial(show, frame)) for s, frame in frames)


def frames_from(path: str, start: float) -> Iterator[tuple[float, Callable[[], Photo]]]:
    """The file's frames from this time since its first, each with its time."""
    with opened(path, path) as (container, stream):
        first, show = next(container.decode(stream), None), Display(stream)
        origin = float(((first and first.pts) or 0) * stream.time_base)
        first = None
        with suppress(av.FFmpegError):
            container.seek(round((origin + start) / stream.time_base), stream=stream)
            first = next(frames := container.decode(stream), None)
        if first and first.time is not None and 0 < first.time - origin <= start + ROUNDING:
            for frame in chain([first], frames):
                if frame.time - origin > start - ROUNDING:
                    yield frame.time - origin, partial(show, frame)
            return
    with opened(path, path) as (container, stream):  # some containers cannot seek to a frame
        show = Display(stream)
        for time, frame in timed_frames(container, stream, path):
            if time > start - ROUNDING:
                yield float(time), partial(show, frame)


def frame_at(path: str, seconds: float) -> Image.Image:
    for _, show in frames_from(path, seconds):
        return show().pixels
    raise HoikitError(f"{path}: has no frame at {seconds:.2f} s")
