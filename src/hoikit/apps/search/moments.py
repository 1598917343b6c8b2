"""Neighbouring moments of a video as one result."""

from collections.abc import Iterable, Iterator

import numpy as np

DIP = 0.5  # of a result's score, or of 0.5 if that is less: what parts it from the next
PAUSE = 2.0  # seconds for which a dip may last all the same


def distinct(candidates: Iterable[int], scores: np.ndarray, moments: np.ndarray) -> Iterator[int]:
    """The candidates, best first, without those that no dip parts from a better one.

    `scores` is indexed by entry. `moments` (M, 3) has entries, files and times, sorted by the last
    two. A candidate that is not among them is a photo.
    """
    entries, files, times = moments[:, 0].astype(int), moments[:, 1], moments[:, 2]
    places, claimed = np.full(len(scores), -1), np.zeros(len(entries), bool)
    places[entries] = np.arange(len(entries))
    for candidate in candidates:
        if (place := places[candidate]) < 0:
            yield candidate
            continue
        if claimed[place]:
            continue
        least, ends, joined = DIP * min(scores[candidate], 0.5), [], False
        for step in (-1, 1):
            end, other = place, place + step
            while 0 <= other < len(entries) and files[other] == files[place]:
                near = abs(times[other] - times[end]) <= PAUSE + 0.1
                if claimed[other] and (near or other - step == end):
                    joined = True
                    break
                if scores[entries[other]] >= least and not claimed[other]:
                    end = other
                elif not near:
                    break
                other += step
            ends.append(end)
        claimed[ends[0] : ends[1] + 1] = True
        if not joined:
            yield candidate
