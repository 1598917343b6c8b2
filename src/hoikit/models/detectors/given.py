"""Boxes that the model's own detector did not find: a user's, or another detector's."""

from collections.abc import Sequence

import numpy as np

from hoikit import tables
from hoikit.language.objects import object_name
from hoikit.media import Photo
from hoikit.models.detectors import Detections, ObjectDetector
from hoikit.scene import Instance
from hoikit.vocabulary import normalise

NMS_IOU = 0.5


def coco_name(label: str) -> str:
    """Such as "couch" for "sofa"."""
    return object_name(label, tables.coco_objects().values()) or label


class GivenBoxes(ObjectDetector):
    """One photo's boxes. One whose label is not asked for can take part in no class."""

    labels, short_side, fingerprint = None, 0, None

    def __init__(self, instances: Sequence[Instance]) -> None:
        self._instances = instances

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        asked = {"person", *objects}
        known = [
            (i, name) for i in self._instances if (name := object_name(normalise(i.label), asked))
        ]
        xyxy = np.array([i.box for i, _ in known], np.float32).reshape(-1, 4) / photo.scale
        scores = np.array([1 if i.score is None else i.score for i, _ in known], np.float32)
        labels = np.array([name for _, name in known], str)
        return Detections(xyxy.clip(0, 1), labels, scores, suppressed=True)


def as_given(found: Detections, photo: Photo, objects: Sequence[str]) -> Detections:
    """Another detector's boxes, without the features that the model never learnt to read."""
    instances = [
        Instance(found.boxes[n] * photo.scale, coco_name(found.labels[n]), found.scores[n])
        for n in found.nms(NMS_IOU)
    ]
    return GivenBoxes(instances)(photo, objects)._replace(saturated=found.saturated)
