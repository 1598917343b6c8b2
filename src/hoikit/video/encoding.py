"""Writing an MP4 that plays anywhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageOps

from hoikit.errors import HoikitError
from hoikit.files import atomic
from hoikit.outputs import DRAWING

TICK = Fraction(1, 360_000)  # a whole number of these makes a frame at every usual rate


@contextmanager
def recording(
    path: Path, rate: Fraction
) -> Iterator[Callable[[Image.Image, Fraction | float], None]]:
    """A function that adds a picture at a time in seconds. The file appears once it is complete."""
    try:
        with (
            atomic(path) as scratch,
            av.open(
                f"file:{scratch}", "w", "mp4", container_options={"movflags": "+faststart"}
            ) as file,
        ):
            file.metadata["comment"] = DRAWING.mark
            stream = file.add_stream(
                "libx264", rate, {"preset": "veryfast", "crf": "21", "bf": "0"}
            )
            stream.cctx.pix_fmt, stream.cctx.time_base, stream.time_base = "yuv420p", TICK, TICK
            # The colours are BT.601's, in limited range; untagged HD would be played as BT.709.
            stream.cctx.colorspace, stream.cctx.color_range = 6, 1
            last = -1

            def store(frame: av.VideoFrame | None) -> None:
                for packet in stream.encode(frame):
                    packet.duration = round(1 / rate / packet.time_base)
                    file.mux(packet)

            def add(picture: Image.Image, seconds: Fraction | float) -> None:
                nonlocal last
                # Players need even sides, so an odd one gains a line.
                picture = ImageOps.expand(picture, (0, 0, picture.width % 2, picture.height % 2))
                if last < 0:
                    stream.cctx.width, stream.cctx.height = picture.size
                frame = av.VideoFrame.from_image(picture)
                frame.pts = last = max(round(seconds / TICK), last + 1)
                frame.time_base = TICK
                store(frame)

            yield add
            store(None)
    except av.FFmpegError as error:
        raise HoikitError(f"FFmpeg cannot write it: {error.strerror}") from None
