"""The pair protocol: all-point AP for each verb.

A prediction is right when both of its boxes reach IoU 0.5 with an unclaimed labelled pair of
the same verb. The object's label only decides whether the prediction is in the vocabulary.
Actions without an object take no part.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoikit.boxes import pair_iou
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.inputs import Inputs
from hoikit.evaluation.matching import claim, nearest, rank, split_by_class
from hoikit.evaluation.precision import all_point_ap
from hoikit.vocabulary import Vocabulary

MIN_IOU = 0.5


@dataclass(frozen=True)
class Judged:
    """Each in-vocabulary prediction, in the order given, and the number of labelled pairs."""

    scores: np.ndarray
    correct: np.ndarray
    positives: int


@dataclass(frozen=True)
class _Matched:
    judged: Judged
    ranked: dict[str, np.ndarray]  # verb -> its rows of `judged`, best first
    positives: dict[str, int]  # verb -> labelled pairs, for verbs that have any


def judge(inputs: Inputs) -> Judged:
    return _match(inputs).judged


def score(inputs: Inputs, least: int) -> dict[str, Any]:
    matched = _match(inputs)
    per_class = {
        verb: all_point_ap(matched.judged.correct[matched.ranked[verb]], count)
        for verb, count in matched.positives.items()
        if count >= least
    }
    if not per_class:
        most = max(matched.positives.values(), default=0)
        cause = "has no labelled pair of a person and an object"
        if most:
            cause = f"no verb has {least} labelled pairs; lower --least to {most} or less"
        raise HoikitError(f"{inputs.source}: {cause}")
    truth, predictions = inputs.truth, inputs.predictions
    kept, paired = len(matched.judged.scores), int(_has_object(predictions).sum())
    unscorable = _has_object(truth) & ~_is_in(truth, inputs.vocabulary)
    return {
        "protocol": "pair",
        "mean": sum(per_class.values()) / len(per_class),
        "per_class": per_class,
        "positives": matched.positives,
        "skipped_classes": [verb for verb in matched.positives if verb not in per_class],
        "images": inputs.images,
        "images_without_predictions": inputs.images_without_predictions,
        "predictions": len(predictions),
        "dropped": {
            "outside_vocabulary": paired - kept,
            "without_object": len(predictions) - paired,
        },
        "labels_outside_vocabulary": int(unscorable.sum()),
    }


def _match(inputs: Inputs) -> _Matched:
    truth = inputs.truth.where(_has_object(inputs.truth))
    found = inputs.predictions
    found = found.where(_has_object(found) & _is_in(found, inputs.vocabulary))
    verbs = sorted({verb for verb, _ in truth.classes + found.classes})
    numbers = {verb: number for number, verb in enumerate(verbs)}
    truth_verbs = truth.map_classes(lambda item: numbers[item[0]])
    found_verbs = found.map_classes(lambda item: numbers[item[0]])

    target, overlap = nearest(
        found.images.astype(np.int64) * len(verbs) + found_verbs,
        truth.images.astype(np.int64) * len(verbs) + truth_verbs,
        lambda rows, labels: pair_iou(found.pair_boxes(rows), truth.pair_boxes(labels)),
    )
    order = rank(found_verbs, found.scores, found.images)
    counts = np.bincount(truth_verbs, minlength=len(verbs)).tolist()
    return _Matched(
        Judged(found.scores, claim(order, target, overlap >= MIN_IOU), len(truth)),
        ranked=dict(zip(verbs, split_by_class(order, found_verbs, len(verbs)), strict=True)),
        positives={verb: count for verb, count in zip(verbs, counts, strict=True) if count},
    )


def _has_object(pairs: Pairs) -> np.ndarray:
    return pairs.map_classes(lambda item: item[1] is not None, bool)


def _is_in(pairs: Pairs, vocabulary: Vocabulary) -> np.ndarray:
    return pairs.map_classes(lambda item: item in vocabulary, bool)
