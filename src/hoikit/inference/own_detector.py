"""Another detector in place of the model's own. What it finds is passed on as given boxes."""

from collections.abc import Sequence

import numpy as np

from hoikit import boxes, pretrained, tables
from hoikit.errors import HoikitError
from hoikit.inference.backends import open_backend, resolve_device
from hoikit.language.parsing import object_name
from hoikit.media import Photo
from hoikit.models.vision.detector import DetectorSettings, open_detector
from hoikit.scene import Instance

MAX_OBJECTS = 1000  # names that a zero-shot detector is asked for
MOST_BOXES, OVERLAP = 1000, 0.5


class OwnDetector:
    short_side = 800
    labels: tuple[str, ...] | None  # None for a zero-shot detector, which finds what it is asked

    def __init__(self, source: str, device: str) -> None:
        self._detr = self._foreign = None
        if pretrained.read_config(source).get("model_type") in ("detr", "faster-rcnn"):
            settings = DetectorSettings(pretrained.pin(source), self.short_side, 1333)
            self._detr = open_detector(settings, open_backend(device))
            names = self._detr.labels
        else:
            from hoikit.models.vision.foreign import open_foreign

            self._foreign = open_foreign(source, resolve_device(device).removeprefix("torch-"))
            names = self._foreign.labels
        coco = {*tables.coco_objects().values()}
        self._usual = {name: object_name(name, coco) or name for name in names}
        self.labels = tuple(self._usual.values()) or None
        if self.labels and "person" not in self.labels:
            raise HoikitError(f"{source}: has no 'person' class")

    def __call__(self, photo: Photo, objects: Sequence[str]) -> tuple[list[Instance], bool]:
        """The boxes, and whether the detector had no room for more."""
        if self._detr is not None:
            found = self._detr(photo)[0]
            saturated = found.saturated
            best = found.kinds == found.scores.argmax(1)
            corners, scores = found.boxes[best], found.own_scores[best]
            names = [self._detr.labels[kind] for kind in found.kinds[best]]
        else:
            assert self._foreign is not None
            if self.labels is None and len(objects) > MAX_OBJECTS:
                raise HoikitError(
                    f"a zero-shot detector can look for at most {MAX_OBJECTS} objects"
                )
            corners, names, scores = self._foreign(photo.pixels, sorted({"person", *objects}))
            saturated = len(scores) > MOST_BOXES
        top = np.argsort(-scores, kind="stable")[:MOST_BOXES]
        corners, scores = corners[top].clip(0, 1) * photo.scale, scores[top]
        labels = np.array([self._usual.get(names[row], names[row]) for row in top], str)
        twins = (boxes.iou(corners[:, None], corners) > OVERLAP) & (labels[:, None] == labels)
        return [
            Instance(tuple(corners[row].tolist()), str(labels[row]), float(scores[row]))
            for row in boxes.suppress(twins, scores)
        ], saturated
