"""The object detector behind the two-stage models."""

from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from hoikit import boxes, pretrained, tables
from hoikit.errors import HoikitError
from hoikit.models.activations import sigmoid, softmax
from hoikit.models.graph import Backend, Graph
from hoikit.models.vision import pixels
from hoikit.settings import Settings, Side
from hoikit.vocabulary import normalise


class DetectorSettings(Settings, frozen=True):
    source: str = pretrained.DETR
    short_side: Side = 480
    long_side: Side = 800


class Detections(NamedTuple):
    boxes: np.ndarray  # (N, 4) as fractions of the image
    scores: np.ndarray  # (N, K) for each of the detector's labels
    embeddings: np.ndarray  # (N, D)


def detector_labels(source: str) -> dict[int, str]:
    """The classes that a detector can find, by output column."""
    config = pretrained.read_config(source)
    if config.get("model_type") != "detr":
        raise HoikitError(f"{source}: is not a DETR detector")
    names = {int(column): normalise(name) for column, name in config["id2label"].items()}
    coco = tables.coco_objects()
    # COCO's 91 ids include 11 that were never labelled, and so are never found.
    labels = coco if coco.items() <= names.items() and len(names) == 91 else names
    if "person" not in labels.values():
        raise HoikitError(f"{source}: has no 'person' class")
    return dict(sorted(labels.items()))


class ObjectDetector:
    def __init__(self, settings: DetectorSettings, backend: Backend) -> None:
        self.settings = settings
        columns = detector_labels(settings.source)
        self.labels = tuple(columns.values())
        self.identity = pretrained.identity(settings.source)
        self.width: int = pretrained.read_config(settings.source)["d_model"]
        self._columns = list(columns)
        graph = Graph("hoikit.models.vision.detr:Detr", (settings.source,), self.identity)
        self._run = backend.load(graph)

    def __call__(self, image: Image, size: tuple[int, int]) -> Detections:
        """`size` is the original's, so that decoding at a reduced size changes no shape."""
        size = pixels.fit(*size, self.settings.short_side, self.settings.long_side)
        classes, corners, embeddings = self._run(*pixels.detr_inputs(image, size, self.width))
        found = boxes.from_centre(sigmoid(corners)).clip(0, 1)
        return Detections(found, softmax(classes)[:, self._columns], embeddings)
