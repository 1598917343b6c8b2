"""What Ctrl-C and SIGTERM do to a job."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


@contextmanager
def interruptible(advice: str) -> Iterator[None]:
    """Either signal unwinds the block, and then gives this advice."""

    def terminate(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        log.warning("%s", advice)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def until_interrupted(items: Iterator[T]) -> Iterator[T]:
    """A signal is how a camera ends, so it must complete the files. A second one stops at once."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        for number, handler in before.items():
            signal.signal(number, handler)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for item in items:
            yield item
            if stopped.is_set():
                return
    finally:
        stop()
