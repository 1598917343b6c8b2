"""HOI-A: all-point AP for each of its 10 verbs. The objects' labels must agree.

A prediction is right if any unclaimed label fits it, and it claims all of those. So each label
goes to the highest-scoring prediction that fits it, and a prediction that gets any is right.
"""

import numpy as np

from hoikit import tables
from hoikit.boxes import pair_iou
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.average_precision import all_point_ap
from hoikit.evaluation.inputs import Predictions
from hoikit.evaluation.matching import nearest, rank
from hoikit.evaluation.protocols import Protocol
from hoikit.evaluation.ranking import MIN_IOU, Mean, Outcome, Ranking, by_name, labels_of
from hoikit.vocabulary import Class

VERBS, OBJECTS = tables.hoia_names("verbs"), tables.hoia_names("objects")


def _verb(item: Class) -> int:
    return VERBS.index(item[0]) if item[0] in VERBS and item[1] in OBJECTS else -1


def _groups(pairs: Pairs) -> np.ndarray:
    objects = pairs.map_classes(lambda item: OBJECTS.index(item[1]) if item[1] in OBJECTS else 0)
    images = pairs.images.astype(np.int64)
    return (images * len(VERBS) + pairs.map_classes(_verb)) * len(OBJECTS) + objects


def _match(truth: Pairs, found: Pairs) -> Ranking:
    found = found.where(rank(found.map_classes(_verb), found.scores, found.images))
    labels, groups = labels_of(truth, _verb), (_groups(found), _groups(truth))

    def fits(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return pair_iou(found.pair_boxes(rows), labels.boxes[others]) >= MIN_IOU

    first, claimed = nearest(*groups[::-1], lambda others, rows: fits(rows, others))
    correct, close = np.isin(np.arange(len(found)), first[claimed > 0]), nearest(*groups, fits)[1]
    return Ranking(VERBS, found, found.map_classes(_verb), correct, close > 0, *labels, claimed > 0)


class HoiA(Protocol):
    def score(self, predictions: Predictions) -> Outcome:
        found = predictions.known(self.truth, lambda item: _verb(item) >= 0)
        ranking = _match(self.labels.where(self.labels.map_classes(_verb) >= 0), found)
        if not (counted := ranking.positives > 0).any():
            raise HoikitError(f"{self.truth.source}: labels none of HOI-A's classes")
        details = {
            "per_class": by_name(ranking, all_point_ap, counted),
            "dropped.outside_vocabulary": len(predictions.pairs) - len(found),
        }
        return Outcome({"mean": Mean(ranking, all_point_ap, np.ones_like(counted), 0.0)}, details)
