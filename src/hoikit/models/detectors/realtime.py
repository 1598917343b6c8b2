"""RT-DETR, D-FINE and RF-DETR as detectors: the NumPy on either side of their networks.

Each sees a photo stretched to its own size, and gives every query a sigmoid score for each class.
"""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name

import numpy as np
from PIL import Image

from hoikit import boxes, pretrained
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.models import pixels
from hoikit.models.activations import sigmoid
from hoikit.models.detectors import (
    LEAST_SCORE,
    OTHERWISE,
    STEEPNESS,
    Detections,
    DetectorSettings,
    ObjectDetector,
    detection_gap,
)
from hoikit.models.detectors.given import coco_name
from hoikit.models.detectors.roi import mean_roi_align
from hoikit.runtime.graph import Backend, Graph, Outputs
from hoikit.vocabulary import normalise

Size = tuple[int, int]


def resized(photo: Photo, size: Size, antialias: bool) -> tuple[np.ndarray]:
    if antialias:
        return (pixels.resize(photo.pixels, size),)
    whole, bilinear = (0, 0, *photo.pixels.size), Image.Resampling.BILINEAR
    return (np.array(photo.pixels.transform(size, Image.Transform.EXTENT, whole, bilinear))[None],)


def _sample(size: Size) -> tuple[np.ndarray]:
    return resized(pixels.portrait(), size, antialias=True)


def _gap(expected: Outputs, found: Outputs) -> float:
    return detection_gap(*((o[1], sigmoid(o[0]).max(1)) for o in (expected, found)))


def open_realtime(
    settings: DetectorSettings, backend: Backend, maps: Sequence[str]
) -> ObjectDetector:
    """One whose processor pads, or keeps a photo's shape, is left to that processor."""
    processor = pretrained.read_processor(settings.source)
    padded = processor.get("do_pad") and processor.get("pad_size")
    if padded or not (processor.get("size") or {}).get("height"):
        return resolve_name(OTHERWISE)(settings, backend, maps)
    return Realtime(settings.source, backend, bool(maps))


class Realtime(ObjectDetector):
    def __init__(self, source: str, backend: Backend, with_map: bool) -> None:
        config, processor = pretrained.read_config(source), pretrained.read_processor(source)
        names = {
            int(n): coco_name(normalise(name)) for n, name in config.get("id2label", {}).items()
        }
        columns = {
            name: n for n, name in sorted(names.items(), reverse=True) if name not in ("", "n/a")
        }
        if "person" not in columns:
            raise HoikitError(f"{source}: has no 'person' class")
        self._columns = sorted(columns.values())
        self.labels: tuple[str, ...] = tuple(names[n] for n in self._columns)
        self._size = processor["size"]["width"], processor["size"]["height"]
        self.short_side, self.embed_dim = max(self._size), config.get("d_model", 256)
        self._antialias = config["model_type"] != "rf_detr"  # as each was trained
        arguments = self._size, with_map
        graph = Graph(
            "detector", f"{__name__}_network:RealtimeNetwork", (source, *arguments),
            (pretrained.identity(source), processor, arguments),
            sample=partial(_sample, self._size), gap=_gap,
        )  # fmt: skip
        self.fingerprint = graph.fingerprint, code_digest(__name__)
        self._network = backend.load(graph)

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        """Their scores are less sure than DETR's, so they are spread about a half."""
        logits, centred, embeddings, *maps = self._network(
            *resized(photo, self._size, self._antialias)
        )
        scores = sigmoid(STEEPNESS * logits[:, self._columns])
        queries, columns = np.nonzero(scores >= LEAST_SCORE)
        return Detections(
            boxes.from_centre(centred[queries]).clip(0, 1), np.array(self.labels)[columns],
            scores[queries, columns], scores[queries], embeddings[queries],
            partial(mean_roi_align, maps[0][0]) if maps else None,
        )  # fmt: skip
