"""From one image's features to the head's logits, and from those to calibrated scores."""

from typing import NamedTuple

import numpy as np

from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.detectors import SATURATED
from hoikit.models.duet.classes import Classes
from hoikit.models.duet.config import Calibration, Shape
from hoikit.models.duet.features import Features
from hoikit.models.duet.inputs import Sample, collate
from hoikit.models.duet.probes import Probes
from hoikit.models.prediction import Prediction
from hoikit.models.soft_nms import parallel_soft_nms
from hoikit.runtime.graph import Runner


class Candidates(NamedTuple):
    pair_ids: np.ndarray  # (Q,) into the image's pairs
    class_ids: np.ndarray  # (Q,) into the vocabulary
    logits: np.ndarray  # (M, Q) by each member of the ensemble


def run_head(
    head: Runner, probes: Probes | None, sample: Sample, classes: Classes, shape: Shape
) -> Candidates:
    inputs, class_ids = collate([sample], classes, shape)
    logits = head(*inputs)[0] if len(class_ids) else np.zeros((shape.head.members, 0))
    pair_ids = inputs.candidates[:, 0]
    if probes:
        logits = logits + probes(sample.features, pair_ids, classes.verb_ids[class_ids])
    return Candidates(pair_ids, class_ids, logits)


def decode(
    features: Features, candidates: Candidates, classes: Classes, calibration: Calibration
) -> Prediction:
    """Average the ensemble, multiply by both boxes' scores, and calibrate."""
    pair_ids, class_ids, logits = candidates
    pairs, verbs = features.pairs[pair_ids], classes.verbs[class_ids]
    confidence = features.scores[pairs].prod(1) ** calibration.power
    scores = sigmoid(logits.mean(0, dtype=np.float64)) * confidence
    if calibration.soft_nms:
        used, columns = np.unique(class_ids, return_inverse=True)
        table = np.zeros((len(features.pairs), len(used)))
        table[pair_ids, columns] = scores
        scores = parallel_soft_nms(table, features.boxes, features.pairs)[pair_ids, columns]
    scores = sigmoid(calibration.slope * log_odds(scores) + calibration.shift)
    return no_pairs(features)._replace(pairs=pairs, verbs=verbs, scores=scores)


def no_pairs(features: Features) -> Prediction:
    rows = features.pairs[:0], np.array([], str), np.zeros(0)
    notes = (SATURATED,) if features.saturated else ()
    return Prediction(
        features.boxes,
        features.labels,
        features.scores,
        *rows,
        notes,
        embeddings=features.box_embeddings,
    )
