"""Work on several photos at once, and give their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_NAME = "hoikit-overlap"
ALONE = 4  # so that a few photos need no second set of compiled networks, and the first come soon


def overlapping() -> bool:
    """Whether this thread is one of several, each with a photo of its own."""
    return threading.current_thread().name.startswith(_NAME)


def overlap(work: Callable[[T], R], items: Iterable[T], width: int) -> Iterator[Callable[[], R]]:
    """For each item, a function that returns its result or raises its error.

    With a `width` above 1, up to twice as many items are taken before they are asked for.
    """
    running: deque[Future[R]] = deque()
    pool, failure = ThreadPoolExecutor(width, _NAME), None
    try:
        try:
            for count, item in enumerate(items):
                if width == 1 or count < ALONE:
                    yield partial(work, item)
                    continue
                running.append(pool.submit(work, item))
                if len(running) == 2 * width:
                    yield running.popleft().result
        except Exception as error:  # the items that came before it still count
            failure = error
        while running:
            yield running.popleft().result
        if failure:
            raise failure
    finally:
        pool.shutdown(cancel_futures=True)
