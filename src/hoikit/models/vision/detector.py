"""The object detectors behind the two-stage models, and users' own boxes in their place."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hoikit import boxes, pretrained, tables
from hoikit.errors import HoikitError
from hoikit.language.parsing import object_name
from hoikit.media import Photo
from hoikit.models.activations import sigmoid, softmax
from hoikit.models.graph import Backend, Graph
from hoikit.models.vision import RANGES, pixels
from hoikit.models.vision.roi import mean_roi_align
from hoikit.scene import Instance
from hoikit.settings import Settings, Side
from hoikit.vocabulary import normalise

SATURATED = "the detector reached its limit of boxes, so it may have missed people"


class DetectorSettings(Settings, frozen=True):
    source: str = pretrained.DETR
    short_side: Side = 480
    long_side: Side = 800
    int8: bool = False  # on a CPU, for the default DETR


class Detections(NamedTuple):
    """A row for each likely box and class, before duplicates are removed."""

    boxes: np.ndarray  # (N, 4) as fractions of the image
    kinds: np.ndarray  # (N,) into the labels
    scores: np.ndarray  # (N, K) the box's score for every label
    embeddings: np.ndarray | None = None  # (N, D), from a detector that has them
    saturated: bool = False  # the detector had no room for more boxes

    @property
    def own_scores(self) -> np.ndarray:
        return self.scores[np.arange(len(self.kinds)), self.kinds]


Describe = Callable[[np.ndarray], np.ndarray]
"""Any boxes (N, 4) in the photo just seen, as fractions -> their appearance by RoIAlign (N, A)."""


def given_boxes(instances: Sequence[Instance], labels: Sequence[str], photo: Photo) -> Detections:
    """The user's boxes as detections. Those with other labels can take part in no class."""
    columns = {label: column for column, label in enumerate(labels)}
    names = [object_name(normalise(instance.label), columns) for instance in instances]
    known = [instance for instance, name in zip(instances, names, strict=True) if name]
    corners = np.array([instance.box for instance in known], np.float32).reshape(-1, 4)
    kinds = np.array([columns[name] for name in names if name], np.int64)
    scores = np.zeros((len(known), len(labels)), np.float32)
    scores[np.arange(len(known)), kinds] = [1 if i.score is None else i.score for i in known]
    return Detections((corners / photo.scale).clip(0, 1), kinds, scores)


def detector_labels(source: str) -> dict[int, str]:
    """The classes that a detector can find, by output column."""
    config = pretrained.read_config(source)
    if config.get("model_type") not in _KINDS:
        raise HoikitError(f"{source}: is neither a DETR nor a Faster R-CNN detector")
    names = {int(column): normalise(name) for column, name in config["id2label"].items()}
    coco = tables.coco_objects()
    # COCO's 91 ids include 11 that were never labelled, and so are never found.
    labels = coco if coco.items() <= names.items() and len(names) == 91 else names
    if "person" not in labels.values():
        raise HoikitError(f"{source}: has no 'person' class")
    return dict(sorted(labels.items()))


class ObjectDetector(ABC):
    width: int  # of the embeddings; 1 for a detector that has none

    def __init__(self, settings: DetectorSettings) -> None:
        self.settings = settings
        columns = detector_labels(settings.source)
        self.labels, self._columns = tuple(columns.values()), list(columns)
        self.identity = pretrained.identity(settings.source)

    def _size(self, photo: Photo) -> tuple[int, int]:
        sides = self.settings.short_side, self.settings.long_side
        return pixels.fit(photo.width, photo.height, *sides)

    @abstractmethod
    def __call__(self, photo: Photo) -> tuple[Detections, Describe]: ...


class _Detr(ObjectDetector):
    def __init__(self, settings: DetectorSettings, backend: Backend, maps: Sequence[str]) -> None:
        super().__init__(settings)
        self.width = pretrained.read_config(settings.source)["d_model"]
        builder, identity = "hoikit.models.vision.detr:Detr", (self.identity, maps)
        ranges = RANGES.get(settings.source) if settings.int8 else None
        self._run = backend.load(
            Graph(
                "detector",
                builder,
                (settings.source, maps),
                identity,
                ranges=ranges,
                convolutional=True,
            )
        )

    def __call__(self, photo: Photo) -> tuple[Detections, Describe]:
        inputs = pixels.detr_inputs(photo.pixels, self._size(photo), self.width)
        classes, corners, embeddings, *maps = self._run(*inputs)
        found, scores = boxes.from_centre(sigmoid(corners)), softmax(classes)[:, self._columns]
        rows, kinds = np.nonzero(scores >= pixels.LEAST_SCORE)

        def describe(places: np.ndarray) -> np.ndarray:
            return np.concatenate([mean_roi_align(level[0], places) for level in maps], axis=1)

        full = pixels.is_saturated(scores.max(1))
        return Detections(
            found[rows].clip(0, 1), kinds, scores[rows], embeddings[rows], full
        ), describe


class _FasterRcnn(ObjectDetector):
    width = 1

    def __init__(self, settings: DetectorSettings, backend: Backend, maps: Sequence[str]) -> None:
        super().__init__(settings)
        self._run, self._describe = (
            backend.load(
                Graph("detector", builder, (settings.source,), self.identity, traceable=False)
            )
            for builder in (
                f"{__package__}.faster_rcnn:{name}" for name in ("Proposals", "Appearance")
            )
        )

    def __call__(self, photo: Photo) -> tuple[Detections, Describe]:
        found, columns, scores, *levels = self._run(pixels.resize(photo.pixels, self._size(photo)))
        named = np.isin(columns, self._columns)
        kinds = np.searchsorted(self._columns, columns[named])
        detections = Detections(found[named], kinds, scores[named][:, self._columns])
        return detections, lambda places: self._describe(places.astype(np.float32), *levels)[0]


_KINDS = {"detr": _Detr, "faster-rcnn": _FasterRcnn}


def open_detector(
    settings: DetectorSettings, backend: Backend, maps: Sequence[str] = ()
) -> ObjectDetector:
    """`maps` names those of DETR's feature maps that appearance is to be pooled from."""
    detector_labels(settings.source)  # refuses any other kind
    return _KINDS[pretrained.read_config(settings.source)["model_type"]](settings, backend, maps)
