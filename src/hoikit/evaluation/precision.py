"""Average precision, from one class's verdicts in rank order."""

import numpy as np


def best_precisions(correct: np.ndarray) -> np.ndarray:
    """For each true positive, the highest precision at its recall or beyond."""
    ranks = np.flatnonzero(correct) + 1
    precisions = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precisions[::-1])[::-1]


def all_point_ap(correct: np.ndarray, positives: int) -> float:
    """The area under the interpolated precision-recall curve, in percent."""
    # Python's sum, since NumPy's adds in another order and differs from plain scorers in the
    # last digit.
    return 100 * sum(best_precisions(correct).tolist()) / positives
