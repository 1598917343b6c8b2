"""Two kinds of soft-NMS over pairs. A pair's IoU is the lesser of its two boxes'."""

import numpy as np

from hoikit import boxes

NEGLIGIBLE = 1e-6


def linear_soft_nms(scores: np.ndarray, ious: np.ndarray) -> np.ndarray:
    """Bodla et al. (2017), for every class at once: scores (P, C) and IoUs (P, P) -> (P, C)."""
    waiting, final, classes = scores.T.copy(), np.zeros_like(scores.T), np.arange(scores.shape[1])
    while len(classes) and len(ious):
        best = waiting.argmax(axis=1)
        top = waiting[np.arange(len(classes)), best]
        going = top >= NEGLIGIBLE
        waiting, classes, best = waiting[going], classes[going], best[going]
        final[classes, best] = top[going]
        waiting *= 1 - ious[best]
        waiting[np.arange(len(classes)), best] = 0
    return final.T


def parallel_soft_nms(scores: np.ndarray, xyxy: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each score (P, C) decays once, by its greatest IoU with a higher-scoring pair of its class.

    That is Matrix NMS (Wang et al., 2020) with a linear kernel, and without its compensation term.
    """
    decayed, (people, objects) = scores.copy(), pairs.T
    for person in np.unique(people):  # only the pairs of people who overlap can overlap
        by_person = boxes.iou(xyxy[person], xyxy)[people]
        mine, near = np.flatnonzero(people == person), np.flatnonzero(by_person)
        ious = np.minimum(
            by_person[near], boxes.iou(xyxy[objects[mine], None], xyxy[objects[near]])
        )
        rows, classes = np.nonzero(scores[mine])
        higher = scores[mine[rows], classes, None] < scores[np.ix_(near, classes)].T
        decayed[mine[rows], classes] *= 1 - (ious[rows] * higher).max(1, initial=0)
    return decayed
