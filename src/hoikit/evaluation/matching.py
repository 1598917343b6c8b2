"""The matching core: flat arrays in, flat arrays out, with no loop over predictions.

Official evaluators give each prediction its best-overlapping label, claimed or not, and never
fall back to the second best. So that choice does not depend on rank, and matching splits into
two vectorised steps: `nearest`, then `claim`. A protocol decides the groups, the overlap, and
which predictions may claim.
"""

from collections.abc import Callable

import numpy as np

Overlap = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(prediction rows, label rows), equally long -> the overlap of each couple."""

_BLOCK = 1 << 15  # predictions at a time, so that temporary arrays stay in the cache


def nearest(
    groups: np.ndarray, label_groups: np.ndarray, overlap: Overlap
) -> tuple[np.ndarray, np.ndarray]:
    """For each prediction, the best-overlapping label of its group, and that overlap.

    A group is an integer, such as one for each (image, class). Ties go to the earlier label.
    Where the group has no label, both results are -1.
    """
    by_group = np.argsort(label_groups, kind="stable")
    ordered = label_groups[by_group]
    target, best = np.full(len(groups), -1), np.full(len(groups), -1.0)
    for start in range(0, len(groups), _BLOCK):
        block = groups[start : start + _BLOCK]
        rows = np.arange(start, start + len(block))
        cursor, end = np.searchsorted(ordered, block), np.searchsorted(ordered, block, "right")
        # Each turn tries every group's next label, so a crowd costs time but no memory.
        while (left := cursor < end).any():
            rows, cursor, end = rows[left], cursor[left], end[left]
            labels = by_group[cursor]
            values = overlap(rows, labels)
            better = values > best[rows]
            target[rows[better]], best[rows[better]] = labels[better], values[better]
            cursor += 1
    return target, best


def rank(classes: np.ndarray, scores: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Rows by class, then falling score. Ties keep image order, then row order."""
    # This is `np.lexsort((images, -scores, classes))`, from sorts that NumPy vectorises.
    rows = np.argsort(images, kind="stable")  # files usually come in this order already
    falling = -scores[rows]
    order = np.argsort(falling)
    ties = np.concatenate([[0], np.diff(falling[order]) != 0]).cumsum()[: len(rows)]
    order = rows[np.sort(ties * len(rows) + order) % max(len(rows), 1)]
    narrow = classes.astype(np.min_scalar_type(classes.max(initial=0)))
    return order[np.argsort(narrow[order], kind="stable")]


def claim(order: np.ndarray, target: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Which predictions are true positives: for each target, the first eligible one in `order`."""
    contenders = order[eligible[order]]
    _, first = np.unique(target[contenders], return_index=True)
    correct = np.zeros(len(target), bool)
    correct[contenders[first]] = True
    return correct
