"""A video's frames, read ahead on a thread of their own."""

import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial

from PIL.Image import Image

from hoikit.errors import HoikitError, require
from hoikit.files import PathLike
from hoikit.media import ImageSource, Photo, read_photo
from hoikit.video.frames import Frame, is_camera
from hoikit.video.sampling import Sampling

AHEAD = 4  # frames that wait for the model


class Video:
    """A file, a camera (`camera:0` or `rtsp://...`), or an iterable of images.

    `rate` is the frames a second of an iterable; without it, a live one is timed by the clock. A
    `live` source, which a camera is, drops frames so that the newest is always the next.
    """

    def __init__(
        self,
        source: PathLike | Iterable[ImageSource],
        *,
        rate: float | None = None,
        live: bool = False,
    ) -> None:
        require("video", "av")
        if rate is not None and not 0 < rate < math.inf:
            raise HoikitError(f"a video's rate must be above 0, not {rate}")
        self._address = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
        self._images = None if isinstance(source, str | os.PathLike) else source
        self.name = self._address
        if is_camera(self.name):  # scenes and messages must not hold its password
            self.name = re.sub(r"(?<=://).*@|\?.*", "", self.name)
        self.is_file = self._images is None and not is_camera(self._address)
        self.live, self.rate = live or is_camera(self._address), rate

    def __str__(self) -> str:
        return self.name

    def frames(
        self, short_side: int | None = None, sampling: Sampling | None = None
    ) -> Generator[Frame, None, None]:
        """Upright. A file's shrink to `short_side`."""
        from hoikit.video.camera import watch_camera
        from hoikit.video.decoding import decode

        sampling = sampling or Sampling()
        if self._images is not None:
            frames = (frame for frame in sampling.apply(self._timed(self._images)))
        elif self.is_file:
            frames = decode(self._address, self.name, short_side, sampling)
        else:
            frames = watch_camera(self._address, self.name, sampling)
        return _read_ahead(frames, self.live)

    def expected_frames(self, sampling: Sampling) -> int | None:
        """About how many `frames` will give, where a file says."""
        from hoikit.video.containers import opened

        if self.is_file:
            with suppress(HoikitError), opened(self._address, self.name) as (container, stream):
                seconds = (container.duration or 0) / 1e6
                count = (
                    seconds * sampling.rate if sampling.rate else stream.frames / sampling.stride
                )
                return math.ceil(count) or None
        return None

    def frame_at(self, seconds: float) -> Image:
        from hoikit.video.decoding import frame_at

        if not self.is_file:
            raise HoikitError(f"{self.name}: a camera keeps no frames; pass the image to draw on")
        return frame_at(self._address, seconds)

    def _timed(self, images: Iterable[ImageSource]) -> Iterator[tuple[float, Callable[[], Photo]]]:
        start = None
        for number, image in enumerate(images):
            start = start or time.monotonic()
            clock = self.live and self.rate is None
            seconds = time.monotonic() - start if clock else number / (self.rate or 30)
            yield seconds, partial(read_photo, image)


def _read_ahead(frames: Generator[Frame, None, None], live: bool) -> Generator[Frame]:
    waiting: deque[Frame] = deque(maxlen=1 if live else None)
    ended: list[BaseException | None] = []  # by either side
    changed = threading.Condition()

    def read() -> None:
        failure = None
        try:
            with closing(frames):
                for frame in frames:
                    with changed:
                        changed.wait_for(lambda: len(waiting) < AHEAD or ended)
                        if ended:
                            return
                        waiting.append(frame)
                        changed.notify_all()
        except BaseException as error:
            failure = error
        with changed:
            ended.append(failure)
            changed.notify_all()

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or ended)
                if not waiting:
                    break
                frame = waiting.popleft()
                changed.notify_all()
            yield frame
        if ended[0]:
            raise ended[0]
    finally:
        with changed:
            ended.append(None)
            changed.notify_all()
        reader.join(1)  # a camera may be silent for longer
