"""Why predictions were wrong, and what each kind of mistake cost."""

from itertools import product
from math import comb

import numpy as np

from hoikit.boxes import iou
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.matching import nearest
from hoikit.evaluation.ranking import MIN_IOU, Mean, Ranking

KINDS = {
    "person box": "no labelled person is there",
    "object box": "the person is right, but no labelled object is there",
    "pairing": "both boxes are labelled, but not as a pair",
    "verb": "the pair is labelled, but with another class",
    "duplicate": "right, but a higher score took the label",
    "missed": "labels that no prediction found",
}
RIGHT = -1


def classify(ranking: Ranking, labels: Pairs) -> np.ndarray:
    """Each prediction's position in KINDS, or RIGHT."""
    found = ranking.found

    def overlap(rows: np.ndarray, others: np.ndarray, end: int) -> np.ndarray:
        mine, theirs = found.ends[rows, end], labels.ends[others, end]
        return np.where(
            (mine == 0) & (theirs == 0), 1, iou(found.boxes[mine], labels.boxes[theirs])
        )

    def labelled(*ends: int) -> np.ndarray:
        _, best = nearest(
            found.images,
            labels.images,
            lambda rows, others: np.min([overlap(rows, others, end) for end in ends], axis=0),
        )
        return best >= MIN_IOU

    tests = [ranking.correct, ranking.close, ~labelled(0), ~labelled(1), ~labelled(0, 1)]
    return np.select(tests, [RIGHT, 4, 0, 1, 2], 3)


def losses(mean: Mean, errors: np.ndarray) -> dict[str, float]:
    """The points of mAP that each kind of mistake costs. With the mAP, they add up to 100.

    Mending one kind gains more or less depending on which others are mended already, so each gain
    is averaged over every order of mending (its Shapley value).
    """
    ranking, count = mean.ranking, len(KINDS)
    gains = np.zeros(count)
    for mended in product([False, True], repeat=count - 1):
        curves = ranking.curves(kept=~np.append(mended, False)[errors])
        hits = np.bincount(curves.classes, minlength=len(ranking.names))
        complete = np.nan_to_num(mean.measure(curves._replace(positives=hits)), nan=100)
        for unmissed, values in enumerate([mean.measure(curves), complete]):
            score, state = mean.of(values) or 0.0, [*mended, bool(unmissed)]
            for kind, done in enumerate(state):
                orders = count * comb(count - 1, sum(state) - done)
                gains[kind] += (score if done else -score) / orders
    return dict(zip(KINDS, gains.clip(min=0).tolist(), strict=True))
