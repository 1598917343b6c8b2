"""Opening a file or a camera with FFmpeg."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import av

from hoikit.errors import HoikitError
from hoikit.video.frames import is_camera

MAX_PIXELS = 8192 * 8192
TIMEOUTS = 5, 3  # seconds in which a camera must answer, and then send something
# Playlists, whatever the file is called, would fetch what they name. The rest are stills and text.
_NO_VIDEOS = (
    "concat|hls|dash|imf|sdp|sap|rtp|rtsp|lavfi|vobsub|avisynth|vapoursynth|webm_dash_manifest|"
    "image2.*|.*_pipe|jpeg_mpf|ico|tty|bin|xbin|adf|idf"
)


@cache
def _containers() -> str:
    return ",".join(name for name in av.formats_available if not re.fullmatch(_NO_VIDEOS, name))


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
        plain = isinstance(error, OSError) or is_camera(address)
        reason = error.strerror if plain else "is cut off, damaged, or not a video"
        reason = "did not answer" if isinstance(error, av.ExitError) else reason
        raise HoikitError(f"{name}: {reason}") from None


def _open(address: str) -> Any:
    if not is_camera(address):
        options = {"protocol_whitelist": "file", "format_whitelist": _containers()}
        return av.open(f"file:{Path(address).absolute()}", container_options=options)
    if address.startswith("rtsp"):
        return av.open(address, container_options={"rtsp_transport": "tcp"}, timeout=TIMEOUTS)
    number = address.removeprefix("camera:").removeprefix("/dev/video")
    if sys.platform == "darwin":
        return av.open(number, format="avfoundation", container_options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(number, format="vfwcap")
    return av.open(f"/dev/video{number}", format="v4l2")


def holds_video(path: str) -> bool:
    """A photo is a video to FFmpeg too, of one frame."""
    with suppress(HoikitError), opened(path, path) as (container, stream):
        packets = (packet for packet in container.demux(stream) if packet.size)
        return all(next(packets, None) for _ in range(2))
    return False
