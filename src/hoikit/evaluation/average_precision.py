"""Average precision in percent, for every class at once. A class without positives gets NaN."""

from typing import NamedTuple

import numpy as np

# k x 0.1 in float64, as the official routine has them: three lie just above 0.3, 0.6 and 0.7.
RECALL_LEVELS = np.arange(11) * 0.1


class Curves(NamedTuple):
    """A row for each true positive, by class and then by rank.

    `hits` and `ranks` are 1, 2, 3... and the row's position among its class's predictions, unless
    a resample has left images out.
    """

    classes: np.ndarray  # (K,)
    hits: np.ndarray  # (K,) the class's true positives so far
    ranks: np.ndarray  # (K,) all its predictions so far
    positives: np.ndarray  # (C,)

    @classmethod
    def of(cls, classes: np.ndarray, correct: np.ndarray, positives: np.ndarray) -> "Curves":
        """From every prediction's class and verdict (N,), by class and then by rank."""
        rows = np.flatnonzero(correct)
        starts = np.searchsorted(classes, classes[rows])
        hits = np.arange(len(rows)) - np.searchsorted(rows, starts) + 1
        return cls(classes[rows], hits, rows - starts + 1, positives)

    @property
    def precisions(self) -> np.ndarray:
        return self.hits / np.maximum(self.ranks, 1)

    @property
    def recalls(self) -> np.ndarray:
        return self.hits / np.maximum(self.positives, 1)[self.classes]

    def best_precisions(self) -> np.ndarray:
        """For each row, the highest precision at its recall or beyond."""
        # Lowering each class below the one before lets one running maximum serve them all.
        precisions, rows = self.precisions, np.arange(len(self.hits))
        lowered = precisions - 2.0 * self.classes
        peaks = lowered == np.maximum.accumulate(lowered[::-1])[::-1]
        return precisions[np.minimum.accumulate(np.where(peaks, rows, len(rows))[::-1])[::-1]]

    def area(self, steps: np.ndarray, heights: np.ndarray | float, whole: np.ndarray) -> np.ndarray:
        """(C,) under a staircase whose `steps` (K,) start from 0 in each class."""
        first = np.diff(self.classes, prepend=-1) != 0
        widths = np.where(first, steps, np.diff(steps, prepend=0))
        sums = np.bincount(self.classes, widths * heights, len(self.positives))
        return np.where(self.positives > 0, 100 * sums / np.maximum(whole, 1), np.nan)


def all_point_ap(curves: Curves) -> np.ndarray:
    """The area under the interpolated precision-recall curve."""
    return curves.area(curves.hits, curves.best_precisions(), curves.positives)


def plain_ap(curves: Curves) -> np.ndarray:
    """The mean precision at each positive, without interpolation."""
    return curves.area(curves.hits, curves.precisions, curves.positives)


def eleven_point_ap(curves: Curves) -> np.ndarray:
    """The mean interpolated precision at recall 0, 0.1 ... 1."""
    reached = np.searchsorted(RECALL_LEVELS, curves.recalls, "right")
    return curves.area(reached, curves.best_precisions(), np.array(len(RECALL_LEVELS)))


def final_recall(curves: Curves) -> np.ndarray:
    return curves.area(curves.hits, 1.0, curves.positives)
