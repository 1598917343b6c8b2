"""Stage one: boxes, their pairs, and each pair's layout."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.media import Photo
from hoikit.models.consnet.config import CandidateSettings
from hoikit.models.detectors import Detections
from hoikit.vocabulary import NO_OBJECT, Vocabulary

NMS_IOU, MOST_BOXES = 0.6, 100


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) in pixels, best first
    class_ids: np.ndarray  # (N,) into the labels
    scores: np.ndarray  # (N, K) for every label, since the top one is never a hard choice
    appearance: np.ndarray  # (N, A)


def gather(
    found: Detections, own: Detections, photo: Photo, labels: Sequence[str], least: float
) -> Candidates:
    """The best boxes, after NMS in just two groups: people, and the rest.

    Their appearance is pooled by the model's `own` detector, whose labels come first in `labels`.
    """
    assert own.roi_features
    kept = np.flatnonzero(found.scores > least)
    kept = kept[np.argsort(-found.scores[kept], kind="stable")]
    if not found.suppressed:
        people = found.labels[kept] == "person"
        kept = kept[boxes.nms(found.boxes[kept], found.scores[kept], people, NMS_IOU)][:MOST_BOXES]
    one_hot = found.labels[kept, None] == np.array(labels)
    scores = one_hot * found.scores[kept, None]
    if found.class_scores is not None:
        scores[:, : found.class_scores.shape[1]] = found.class_scores[kept]
    appearance = own.roi_features(found.boxes[kept]).astype(np.float16)
    return Candidates(found.boxes[kept] * photo.scale, one_hot.argmax(1), scores, appearance)


def pair_up(
    found: Candidates, person: int, alone: bool, limits: CandidateSettings | None = None
) -> np.ndarray:
    """Every human with every object: (P, 2). Without `limits`, as in training, all boxes count.

    With `alone`, each human is also paired with NO_OBJECT.
    """
    people = humans = np.flatnonzero(found.class_ids == person)
    objs = np.arange(len(found.class_ids))
    if limits is not None:
        humans = people[found.scores[people, person] > limits.person_score][: limits.people]
        objs = np.setdiff1d(objs, people[limits.people_as_objects :])[: limits.objects]
    pairs = [(human, obj) for human in humans for obj in objs.tolist() if obj != human]
    pairs += [(human, NO_OBJECT) for human in humans if alone]
    return np.array(pairs, np.int64).reshape(-1, 2)


def shown(pairs: np.ndarray) -> np.ndarray:
    """The boxes (P, 2) that the network sees: without an object, the human's twice."""
    return np.where(pairs == NO_OBJECT, pairs[:, :1], pairs)


def spatial_configuration(pairs: np.ndarray, layout: str) -> np.ndarray:
    """Eq. 4: boxes (P, 2, 4) -> (P, 8), each as x1, x2, y1, y2 from the union box's corner."""
    union = boxes.union(pairs[:, 0], pairs[:, 1])
    sides = boxes.size(union) + 1
    scale = sides.prod(1, keepdims=True) if layout == "area" else np.tile(sides, 2)
    relative = (pairs - np.tile(union[:, :2], 2)[:, None]) / scale[:, None]
    return relative[..., [0, 2, 1, 3]].reshape(-1, 8).astype(np.float32)


def object_columns(vocabulary: Vocabulary, labels: Sequence[str]) -> np.ndarray:
    """(C,) each class's object among the labels, or NO_OBJECT."""
    columns = {None: NO_OBJECT} | {label: column for column, label in enumerate(labels)}
    return np.array([columns[obj] for _, obj in vocabulary])


def detector_prior(
    scores: np.ndarray, pairs: np.ndarray, person: int, columns: np.ndarray
) -> np.ndarray:
    """c_h * c_o of Eq. 2, with c_o the object box's score for each class's own object: (P, C)."""
    alone = pairs[:, 1:] == NO_OBJECT
    objs = scores[pairs[:, 1]][:, columns] * (columns != NO_OBJECT)
    prior = scores[pairs[:, :1], person] * np.where(alone, columns == NO_OBJECT, objs)
    return prior.astype(np.float32)
