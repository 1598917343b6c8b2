"""Object detectors behind one protocol: a photo in; boxes, labels, scores and features out."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

import numpy as np

from hoikit import boxes, pretrained, tables
from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.runtime.graph import Backend
from hoikit.settings import Settings, Side
from hoikit.vocabulary import normalise

# By config.json's `model_type`. Each is made as family(settings, backend, maps).
FAMILIES = {
    "detr": "hoikit.models.detectors.detr:Detr",
    "faster-rcnn": "hoikit.models.detectors.faster_rcnn:FasterRcnn",
} | dict.fromkeys(
    ("rt_detr", "rt_detr_v2", "d_fine", "rf_detr"), "hoikit.models.detectors.realtime:open_realtime"
)
OTHERWISE = "hoikit.models.detectors.auto:open_auto"

LEAST_SCORE = 0.05  # no detector need report a box below this
STEEPNESS = 2.0  # spreads other families' logits as widely as DETR's
SATURATED = "the detector reached its limit of boxes, so it may have missed people"


class DetectorSettings(Settings, frozen=True):
    source: str = pretrained.DETR
    short_side: Side = 480  # of its input, in pixels
    long_side: Side = 800  # which may hold the short side below that
    int8: bool = False  # on a CPU, for the default DETR

    def resized(self, factor: float) -> "DetectorSettings":
        sides = round(self.short_side * factor), round(self.long_side * factor)
        return DetectorSettings(self.source, *sides, self.int8)


class Detections(NamedTuple):
    """A box comes once for each of its likely labels, and duplicates are not yet suppressed."""

    boxes: np.ndarray  # (N, 4) as fractions of the image
    labels: np.ndarray  # (N,) names
    scores: np.ndarray  # (N,)
    class_scores: np.ndarray | None = None  # (N, K) the box's score for each of the labels
    embeddings: np.ndarray | None = None  # (N, D)
    roi_features: Callable[[np.ndarray], np.ndarray] | None = None  # any boxes (R, 4) -> (R, A)
    saturated: bool = False  # the detector had no room for more boxes
    suppressed: bool = False  # these are final, and get no NMS

    def nms(self, iou: float, least: np.ndarray | float = 0) -> np.ndarray:
        """The rows that have their box's best label and survive NMS within it, best first."""
        fit = (self.scores >= least) & (boxes.area(self.boxes) > 0)
        if self.class_scores is not None:
            fit &= self.scores == self.class_scores.max(1)
        rows = np.flatnonzero(fit)[np.argsort(-self.scores[fit], kind="stable")]
        if self.suppressed:
            return rows
        return rows[boxes.nms(self.boxes[rows], self.scores[rows], self.labels[rows], iou)]


class ObjectDetector(Protocol):
    labels: tuple[str, ...] | None  # None if it finds whatever it is asked for
    short_side: int  # a photo need not be decoded any larger
    embed_dim: int = 1  # of its embeddings, if it has any
    fingerprint: object  # changes with anything that its detections depend on

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        """People, and its own labels or else these objects."""


def detection_gap(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> float:
    """From two runs' boxes (Q, 4) and scores (Q,): 0.2 where the sure ones move by 2% of the image.

    The queries that find nothing wander at any rounding, and some families reorder them.
    """
    (wanted, scores), (offered, others) = expected, found
    top = np.argsort(-scores)[:10]
    shifts = np.abs(wanted[top, None] - offered).max(2) + np.abs(scores[top, None] - others) / 10
    return 10 * float(np.average(shifts.min(1), weights=scores[top] ** 2 + 1e-9))


def open_detector(
    settings: DetectorSettings, backend: Backend, maps: Sequence[str] = ()
) -> ObjectDetector:
    """`maps` names the feature maps that `roi_features` is to pool from."""
    family = FAMILIES.get(pretrained.read_config(settings.source).get("model_type", ""), OTHERWISE)
    return resolve_name(family)(settings, backend, maps)


def detector_labels(source: str) -> dict[int, str]:
    """The classes that a detector can find, by output column."""
    listed = pretrained.read_config(source).get("id2label", {})
    names, coco = {int(n): normalise(name) for n, name in listed.items()}, tables.coco_objects()
    # COCO's 91 ids include 11 that were never labelled, and so are never found.
    labels = coco if coco.items() <= names.items() and len(names) == 91 else names
    if "person" not in labels.values():
        raise HoikitError(f"{source}: has no 'person' class")
    return dict(sorted(labels.items()))
