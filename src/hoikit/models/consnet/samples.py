"""ConsNet's training pairs: which candidates are positive, which negative, and for what classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.models.consnet.candidates import Candidates, pair_up, shown
from hoikit.vocabulary import NO_OBJECT

POSITIVE_IOU, NEGATIVE_IOU, TARGET_IOU = 0.6, 0.4, 0.5


class Annotations(NamedTuple):
    """One image's labels."""

    boxes: Candidates  # with one-hot scores
    pairs: np.ndarray  # (T, 2)
    classes: np.ndarray  # (T,)


class Samples(NamedTuple):
    boxes: Candidates  # the detections, then the labelled boxes
    positives: np.ndarray  # (P, 2)
    targets: np.ndarray  # (P, C)
    negatives: np.ndarray  # (Q, 2)


def choose_samples(
    found: Candidates,
    labelled: Annotations,
    labels: Sequence[str],
    classes: int,
    alone: bool,
    negatives_each: int,
    silent: Callable[[np.ndarray], np.ndarray],
) -> Samples:
    """`silent` says which pairs of boxes (P, 2, 4) the labels say nothing about."""
    detected = pair_up(found, labels.index("person"), alone)
    joined = Candidates(*map(np.concatenate, zip(found, labelled.boxes, strict=True)))
    truth = np.where(labelled.pairs == NO_OBJECT, NO_OBJECT, labelled.pairs + len(found.boxes))
    pairs = np.concatenate([detected, truth])  # every annotation is a positive too
    xyxy, lone = joined.boxes[shown(pairs)], pairs[:, 1] == NO_OBJECT
    ious = boxes.pair_iou(xyxy[:, None], xyxy[len(detected) :])
    ious *= lone[:, None] == lone[len(detected) :]
    np.fill_diagonal(ious[len(detected) :], 1)  # even if its box is empty
    best = ious.max(axis=1, initial=0)

    positive = best >= POSITIVE_IOU
    rows, columns = np.nonzero(ious[positive] >= TARGET_IOU)
    targets = np.zeros((positive.sum(), classes), bool)
    targets[rows, labelled.classes[columns]] = True
    # Boxes are in order of score, so these are the most confident mistakes.
    negatives = pairs[(best < NEGATIVE_IOU) & ~silent(xyxy)][: negatives_each * len(targets)]
    return Samples(joined, pairs[positive], targets, negatives)
