"""Stage one: boxes, their pairs, and each pair's layout."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.media import Photo
from hoikit.models.consnet.config import CandidateSettings
from hoikit.models.vision.detector import Describe, Detections
from hoikit.vocabulary import Vocabulary

NMS_IOU, MOST_BOXES = 0.6, 100
CANNOT, NO_OBJECT = -1, -2


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) in pixels, best first
    kinds: np.ndarray  # (N,) into the labels
    scores: np.ndarray  # (N, K) for every label, since the top one is never a hard choice
    appearance: np.ndarray  # (N, A)


def gather(
    found: Detections,
    describe: Describe,
    photo: Photo,
    labels: Sequence[str],
    least: float,
    given: bool = False,
) -> Candidates:
    """The best boxes, after non-maximum suppression in just two groups: people, and the rest."""
    scores = found.own_scores
    kept = np.flatnonzero(scores > least)
    kept = kept[np.argsort(-scores[kept], kind="stable")]
    if not given:  # the user's own boxes are not second-guessed
        corners, group = found.boxes[kept], found.kinds[kept] == labels.index("person")
        overlaps = boxes.iou(corners[:, None], corners) > NMS_IOU
        kept = kept[boxes.suppress(overlaps & (group[:, None] == group), scores[kept])]
        kept = kept[:MOST_BOXES]
    corners, appearance = found.boxes[kept] * photo.scale, describe(found.boxes[kept])
    return Candidates(corners, found.kinds[kept], found.scores[kept], appearance.astype(np.float16))


def pair_up(
    found: Candidates, person: int, alone: bool, limits: CandidateSettings | None = None
) -> np.ndarray:
    """Every human with every object: (P, 2). Without `limits`, as in training, all boxes count.

    A human paired with their own box stands for actions without an object, if `alone` asks for it.
    """
    people = humans = np.flatnonzero(found.kinds == person)
    things = np.arange(len(found.kinds))
    if limits is not None:
        humans = people[found.scores[people, person] > limits.person_score][: limits.people]
        things = np.setdiff1d(things, people[limits.people_as_objects :])[: limits.objects]
    pairs = [(human, thing) for human in humans for thing in things if thing != human]
    pairs += [(human, human) for human in humans if alone]
    return np.array(pairs, np.int64).reshape(-1, 2)


def spatial_configuration(pairs: np.ndarray, layout: str) -> np.ndarray:
    """Eq. 4: boxes (P, 2, 4) -> (P, 8), each as x1, x2, y1, y2 from the union box's corner."""
    union = boxes.union(pairs[:, 0], pairs[:, 1])
    sides = boxes.size(union) + 1
    scale = sides.prod(1, keepdims=True) if layout == "area" else np.tile(sides, 2)
    relative = (pairs - np.tile(union[:, :2], 2)[:, None]) / scale[:, None]
    return relative[..., [0, 2, 1, 3]].reshape(-1, 8).astype(np.float32)


def object_columns(vocabulary: Vocabulary, labels: Sequence[str]) -> np.ndarray:
    """(C,) each class's object among the labels, or CANNOT, or NO_OBJECT."""
    columns = {None: NO_OBJECT} | {label: column for column, label in enumerate(labels)}
    return np.array([columns.get(thing, CANNOT) for _, thing in vocabulary])


def detector_prior(
    scores: np.ndarray, pairs: np.ndarray, person: int, columns: np.ndarray
) -> np.ndarray:
    """c_h * c_o of Eq. 2, with c_o the object box's score for each class's own object: (P, C)."""
    alone = pairs[:, :1] == pairs[:, 1:]
    things = scores[pairs[:, 1]][:, columns.clip(min=0)] * (columns >= 0)
    prior = scores[pairs[:, :1], person] * np.where(alone, columns == NO_OBJECT, things)
    return prior.astype(np.float32)
