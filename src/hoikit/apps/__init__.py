"""Whole jobs: files in, files out. They know a model only as a `Detector`."""

import logging
from collections.abc import Callable, Iterable

from hoikit.scene import Scene

Show = Callable[[Iterable[Scene]], None]


class Failures(list[str]):
    """Called with each file's error, which it logs. The job goes on, and fails at its end."""

    def __call__(self, error: Exception) -> None:
        self.append(str(error))
        logging.getLogger(__name__).error("%s", error)
