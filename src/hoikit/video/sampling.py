"""Which of a video's frames are looked at."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.video.frames import Frame

REFRESH = 10  # seconds after which even an unchanged picture is looked at again
GRID, LEVELS, CELLS = 48, 8, 3  # a change is more than CELLS cells, each by more than LEVELS


class Sampling(NamedTuple):
    stride: int = 1
    rate: float | None = None  # looks a second, in place of the stride
    first: int = 0  # the frames before this one are not needed

    def checked(self) -> "Sampling":
        if self.stride < 1:
            raise HoikitError(f"the stride must be at least 1, not {self.stride}")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise HoikitError(f"the rate must be above 0, not {self.rate}")
        if self.rate is not None and self.stride > 1:
            raise HoikitError("give either a rate or a stride, not both")
        return self

    def tick(self, seconds: float) -> int:
        return math.floor(seconds * (self.rate or 0) + 1e-3)

    def apply(self, frames: Iterable[tuple[float, Callable[[], Photo]]]) -> Iterator[Frame]:
        """From each frame's time, and a function that converts it.

        At a rate, an unchanged picture is the very `Photo` of the look before, and so is the last
        frame's, which marks the end.
        """
        looked: Frame | None = None
        latest, reference = None, np.zeros(0)
        for number, (seconds, convert) in enumerate(frames):
            if number < self.first or number % self.stride:
                continue
            if self.rate is None:
                yield Frame(number, seconds, convert())
                continue
            latest = number, seconds
            if looked is None or self.tick(seconds) > self.tick(looked.time):
                photo: Photo | None = (new := convert())
                grey = np.asarray(
                    new.pixels.resize((GRID, GRID), Image.Resampling.BOX).convert("L"), int
                )
                recent = looked and looked.time // REFRESH == seconds // REFRESH
                if looked and recent and (np.abs(grey - reference) > LEVELS).sum() <= CELLS:
                    photo = looked.photo
                else:
                    reference = grey
                yield (looked := Frame(number, seconds, photo))
        if looked and latest and latest[0] > looked.number:
            yield Frame(*latest, looked.photo)
