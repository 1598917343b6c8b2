"""DETR (Carion et al., 2020) as a detector: the NumPy on either side of its network."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from hoikit import boxes, pretrained
from hoikit.cache import code_digest
from hoikit.media import Photo
from hoikit.models import pixels
from hoikit.models.activations import sigmoid, softmax
from hoikit.models.detectors import (
    LEAST_SCORE,
    Detections,
    DetectorSettings,
    detection_gap,
    detector_labels,
)
from hoikit.models.detectors.roi import mean_roi_align
from hoikit.runtime.graph import Backend, Graph, Outputs

RANGES = {pretrained.DETR: Path(__file__).with_name("detr_ranges.safetensors")}


@lru_cache(maxsize=64)
def sine_positions(size: tuple[int, int], d_model: int) -> np.ndarray:
    """The positional encoding of an image of this width and height: (rows, columns, d_model).

    It is an input, not part of the network, because 16-bit angles would blur it.
    """
    periods = 10000 ** (np.arange(d_model // 4) / (d_model // 4))

    def encode(count: int) -> np.ndarray:
        angles = (np.arange(1, count + 1) / count * 2 * np.pi)[:, None] / periods
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(count, -1)

    x, y = (encode(side // pixels.STRIDE) for side in size)
    return np.concatenate(np.broadcast_arrays(y[:, None], x[None]), axis=-1, dtype=np.float32)


def detr_inputs(photo: Photo, sides: tuple[int, int], d_model: int) -> tuple[np.ndarray, ...]:
    """Pixels (1, H, W, 3) within this short and long side, and positions (1, cells, d_model)."""
    size = pixels.fit(photo.width, photo.height, *sides)
    return pixels.resize(photo.pixels, size), sine_positions(size, d_model).reshape(1, -1, d_model)


def sample_inputs(d_model: int) -> tuple[np.ndarray, ...]:
    return detr_inputs(pixels.portrait(), (576, 800), d_model)


def _gap(expected: Outputs, found: Outputs) -> float:
    runs = ((sigmoid(o[1]), softmax(o[0])[:, :-1].max(1)) for o in (expected, found))
    return detection_gap(*runs)


class Detr:
    def __init__(self, settings: DetectorSettings, backend: Backend, maps: Sequence[str]) -> None:
        source, columns = settings.source, detector_labels(settings.source)
        self.labels, self._columns = tuple(columns.values()), list(columns)
        self.short_side = settings.short_side
        self._sides = (settings.short_side, settings.long_side)
        self.embed_dim = pretrained.read_config(source)["d_model"]
        graph = Graph(
            "detector", f"{__name__}_network:DetrNetwork", (source, maps),
            (pretrained.identity(source), maps),
            ranges=RANGES.get(source) if settings.int8 else None, regresses=True,
            sample=partial(sample_inputs, self.embed_dim), gap=_gap,
        )  # fmt: skip
        self.fingerprint = graph.fingerprint, self._sides, code_digest(__name__)
        self._network = backend.load(graph)

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        inputs = detr_inputs(photo, self._sides, self.embed_dim)
        logits, box_logits, embeddings, *maps = self._network(*inputs)
        xyxy, scores = boxes.from_centre(sigmoid(box_logits)), softmax(logits)[:, self._columns]
        queries, columns = np.nonzero(scores >= LEAST_SCORE)

        def roi_features(rois: np.ndarray) -> np.ndarray:
            return np.concatenate([mean_roi_align(level[0], rois) for level in maps], axis=1)

        return Detections(
            xyxy[queries].clip(0, 1), np.array(self.labels)[columns], scores[queries, columns],
            scores[queries], embeddings[queries], roi_features if maps else None,
            saturated=bool((scores.max(1) > 0.1).mean() >= 0.95),  # no query is left for background
        )  # fmt: skip
