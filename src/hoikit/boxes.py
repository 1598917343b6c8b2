"""Box maths on arrays of continuous (x1, y1, x2, y2).

Functions of two boxes broadcast: pass `a[:, None]` and `b[None]` for every combination.
"""

import numpy as np


def size(boxes: np.ndarray) -> np.ndarray:
    """(..., 4) -> (..., 2) width and height, never negative."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: np.ndarray) -> np.ndarray:
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return np.maximum(width, 0) * np.maximum(height, 0)


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that two boxes share."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance between the nearest points of two boxes."""
    sides = np.maximum(a[..., :2], b[..., :2]) - np.minimum(a[..., 2:], b[..., 2:])
    return np.linalg.norm(np.maximum(sides, 0), axis=-1)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union; 0 for two empty boxes."""
    shared = intersection(a, b)
    covered = area(a) + area(b) - shared
    return shared / np.where(covered > 0, covered, 1)


def pair_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The lesser of the person and the object IoU, for pairs of shape (..., 2, 4)."""
    return np.minimum(iou(a[..., 0, :], b[..., 0, :]), iou(a[..., 1, :], b[..., 1, :]))


def union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The smallest box around both."""
    xyxy = np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])
    return np.concatenate(xyxy, axis=-1)


def from_centre(boxes: np.ndarray) -> np.ndarray:
    """(centre x, centre y, width, height) -> (x1, y1, x2, y2)."""
    middle, half = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([middle - half, middle + half], axis=-1)


def mirror(boxes: np.ndarray, width: float) -> np.ndarray:
    """The same boxes in the image flipped left to right."""
    x1, y1, x2, y2 = np.moveaxis(boxes, -1, 0)
    return np.stack([width - x2, y1, width - x1, y2], axis=-1)


def nms(boxes: np.ndarray, scores: np.ndarray, groups: np.ndarray, threshold: float) -> np.ndarray:
    """The indices that survive, best first. Only boxes of one group suppress each other."""
    return suppress((iou(boxes[:, None], boxes) > threshold) & (groups[:, None] == groups), scores)


def suppress(duplicates: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Greedy non-maximum suppression: the indices kept, best first.

    `duplicates` is (N, N) and says which items may not both stay.
    """
    dropped = np.zeros(len(scores), bool)
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not dropped[index]:
            kept.append(index)
            dropped |= duplicates[index]
    return np.array(kept, np.int64)
