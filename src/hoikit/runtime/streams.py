"""Work on several photos at once, and give their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from hoikit.runtime.graph import Backend

T = TypeVar("T")
R = TypeVar("R")

FEW = 4  # items are done one by one, which needs no second set of compiled networks


def in_streams(
    work: Callable[[T], R], items: Iterable[T], backend: Backend | None
) -> Iterator[Callable[[], R]]:
    """For each item, a function that returns its result or raises its error.

    Up to twice as many items as the back end has streams are taken before they are asked for,
    and at the start enough to tell whether they are `FEW`. Without a back end, none is.
    """
    running: deque[Future[R]] = deque()
    held: list[T] = []
    streams, failure = backend.max_streams if backend else 1, None
    pool = ThreadPoolExecutor(
        streams, initializer=partial(backend.use_streams, streams) if backend else None
    )
    try:
        try:
            for count, item in enumerate(items):
                if streams == 1:
                    yield partial(work, item)
                    continue
                held.append(item)
                if count >= FEW:
                    running.extend(pool.submit(work, each) for each in held)
                    held.clear()
                while len(running) >= 2 * streams:
                    yield running.popleft().result
        except Exception as error:  # the items that came before it still count
            failure = error
        yield from (partial(work, each) for each in held)
        while running:
            yield running.popleft().result
        if failure:
            raise failure
    finally:
        pool.shutdown(cancel_futures=True)
