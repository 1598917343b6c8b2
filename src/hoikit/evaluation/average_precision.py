"""Average precision, from one class's hits.

`hits` counts the true positives so far at each of them, and `ranks` all predictions so far. They
are 1, 2, 3... and the hits' positions, unless a bootstrap has repeated or left out images.
"""

import numpy as np

# k x 0.1 in float64, as the official routine has them: three lie just above 0.3, 0.6 and 0.7.
RECALL_LEVELS = np.arange(11) * 0.1


def best_precisions(hits: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each true positive, the highest precision at its recall or beyond."""
    return np.maximum.accumulate((hits / np.maximum(ranks, 1))[::-1])[::-1]


def all_point_ap(hits: np.ndarray, ranks: np.ndarray, positives: float) -> float:
    """The area under the interpolated precision-recall curve, in percent."""
    # Python's sum, since NumPy's adds in another order and differs from plain scorers in the
    # last digit.
    steps = np.diff(hits, prepend=0)
    return 100 * sum((steps * best_precisions(hits, ranks)).tolist()) / positives


def plain_ap(hits: np.ndarray, ranks: np.ndarray, positives: float) -> float:
    """The mean precision at each positive, in percent, without interpolation."""
    return 100 * sum((np.diff(hits, prepend=0) * hits / np.maximum(ranks, 1)).tolist()) / positives


def eleven_point_ap(hits: np.ndarray, ranks: np.ndarray, positives: float) -> float:
    """The mean interpolated precision at recall 0, 0.1 ... 1, in percent."""
    reached = np.searchsorted(hits / positives, RECALL_LEVELS)
    return 100 * float(np.append(best_precisions(hits, ranks), 0)[reached].mean())


def final_recall(hits: np.ndarray, ranks: np.ndarray, positives: float) -> float:
    return 100 * float(hits[-1]) / positives if len(hits) else 0.0
