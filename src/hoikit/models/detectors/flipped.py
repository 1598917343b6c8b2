"""Test-time augmentation: a detector's boxes on a photo and on its mirror image, merged."""

from collections.abc import Sequence

import numpy as np
from PIL import ImageOps

from hoikit import boxes
from hoikit.media import Photo
from hoikit.models.detectors import Detections, ObjectDetector


class Flipped(ObjectDetector):
    """Weighted boxes fusion (Solovyev et al., 2021): a box that both passes find is their mean."""

    def __init__(self, detector: ObjectDetector, iou: float) -> None:
        self._detector, self._iou = detector, iou
        self.labels, self.short_side = detector.labels, detector.short_side
        self.embed_dim, self.fingerprint = detector.embed_dim, (detector.fingerprint, "flipped")

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        mirrored = Photo(ImageOps.mirror(photo.pixels), photo.width, photo.height)
        first, second = (self._detector(view, objects) for view in (photo, mirrored))
        second = second._replace(boxes=boxes.mirror(second.boxes, 1))
        passes = [(found, found.nms(self._iou)) for found in (first, second)]
        xyxy, labels, scores = (
            np.concatenate([getattr(found, name)[rows] for found, rows in passes])
            for name in ("boxes", "labels", "scores")
        )
        kept = boxes.nms(xyxy, scores, labels, self._iou)

        is_second = np.arange(len(xyxy)) >= len(passes[0][1])
        comparable = (labels[kept, None] == labels) & (is_second[kept, None] != is_second)
        ious = boxes.iou(xyxy[kept, None], xyxy) * comparable
        twins = ious.argmax(1) if len(kept) else kept
        own, other = scores[kept], scores[twins] * (ious.max(1, initial=0) > self._iou)
        merged = (own[:, None] * xyxy[kept] + other[:, None] * xyxy[twins]) / (own + other)[:, None]
        embeddings = [d.embeddings[rows] for d, rows in passes if d.embeddings is not None]
        return Detections(
            merged, labels[kept], own + (other - own) / 4,
            embeddings=np.concatenate(embeddings)[kept] if embeddings else None,
            saturated=first.saturated, suppressed=True,
        )  # fmt: skip
