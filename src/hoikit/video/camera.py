"""A camera's frames, across dropped connections."""

import logging
import time
from collections.abc import Generator

from hoikit.errors import HoikitError
from hoikit.video.decoding import decode
from hoikit.video.frames import Frame
from hoikit.video.sampling import Sampling

log = logging.getLogger(__name__)

PULSE, LONGEST_WAIT = 0.5, 8.0  # seconds between frames without a photo, and between attempts


def watch_camera(address: str, name: str, sampling: Sampling) -> Generator[Frame, None, None]:
    """It never ends. Only the first connection must succeed, so that a mistake shows at once."""
    start, number, wait = None, -1, None
    while True:
        reason, offsets = f"{name}: the stream ended", None
        try:
            for frame in decode(address, name, None, sampling):
                start = start or time.monotonic()
                offsets = offsets or (number + 1, time.monotonic() - start)
                if wait:
                    log.warning("%s: is back", name)
                number, wait = offsets[0] + frame.number, None
                seconds = offsets[1] + frame.time
                start = min(start, time.monotonic() - seconds)  # so that time never runs back
                yield Frame(number, seconds, frame.photo, time.time())
        except HoikitError as error:
            reason = str(error)
        if start is None:
            raise HoikitError(reason)
        if wait is None:
            log.warning("%s: is offline, and will be tried again until it answers", name)
        wait = min(2 * wait, LONGEST_WAIT) if wait else PULSE
        for _ in range(round(wait / PULSE)):
            yield Frame(number := number + 1, time.monotonic() - start, None, time.time())
            time.sleep(PULSE)
