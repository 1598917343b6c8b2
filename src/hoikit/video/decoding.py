"""From a file or a camera to upright frames."""

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from time import sleep
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.video.frames import Frame, is_camera

MAX_PIXELS = 8192 * 8192
BT709, HDR = 1, (16, 18)  # transfer functions in ITU-T H.273: the usual one, PQ and HLG
ROUNDING = 0.0002  # of a scene's time
SLACK = 0.25  # seconds by which a whole file may fall short of its stated length
# FFmpeg also reads playlists, whatever the file is called, and would fetch what they name.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,flv,ogg,asf"


@contextmanager
def opened(address: str, name: str) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. FFmpeg's errors inside the block name the video."""
    try:
        with _open(address) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams or streams[0].cctx is None:
                raise HoikitError(f"{name}: has no video that can be decoded")
            if streams[0].cctx.width * streams[0].cctx.height > MAX_PIXELS:
                raise HoikitError(
                    f"{name}: is over the limit of {MAX_PIXELS // 10**6} megapixels a frame"
                )
            streams[0].cctx.options = {"max_pixels": str(MAX_PIXELS)}
            yield container, streams[0]
    except av.FFmpegError as error:
        reason = (
            error.strerror if isinstance(error, OSError) else "is cut off, damaged, or not a video"
        )
        raise HoikitError(f"{name}: {reason}") from None


def _open(address: str) -> Any:
    if not is_camera(address):
        options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
        return av.open(f"file:{Path(address).absolute()}", container_options=options)
    if address.startswith("rtsp"):
        return av.open(address, container_options={"rtsp_transport": "tcp"}, timeout=15)
    number = address.removeprefix("camera:").removeprefix("/dev/video")
    if sys.platform == "darwin":
        return av.open(number, format="avfoundation", container_options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(number, format="vfwcap")
    return av.open(f"/dev/video{number}", format="v4l2")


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
            yield seconds, frame
    length = (container.duration or 0) / av.time_base
    if damaged or seconds < 0 or 0 < reached < length - SLACK - step:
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
    address: str, name: str, short_side: int | None, stride: int, first: int
) -> Generator[Frame, None, None]:
    with opened(address, name) as (container, stream):
        show = Display(stream, short_side)
        for number, (seconds, frame) in enumerate(timed_frames(container, stream, name)):
            if number % stride == 0 and number >= first:
                yield Frame(number, float(seconds), show(frame))


def frame_at(path: str, seconds: float) -> Image.Image:
    """The file's frame at this time since its first."""
    with opened(path, path) as (container, stream):
        first = next(container.decode(stream), None)
        wanted = ((first and first.pts) or 0) * stream.time_base + Fraction(seconds)
        container.seek(round(wanted / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if frame.time is None or frame.time > wanted + ROUNDING:
                break
            if frame.time > wanted - ROUNDING:
                return Display(stream)(frame).pixels
    with opened(path, path) as (container, stream):  # some containers cannot seek to a frame
        for time, frame in timed_frames(container, stream, path):
            if time > seconds - ROUNDING:
                return Display(stream)(frame).pixels
    raise HoikitError(f"{path}: has no frame at {seconds:.2f} s")
