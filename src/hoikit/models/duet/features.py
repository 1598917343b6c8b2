"""The frozen half of duet: candidate boxes, their pairs, and an embedding of each region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit import boxes, pretrained
from hoikit.media import Photo
from hoikit.models.duet.config import FeatureSettings
from hoikit.models.graph import Backend, Graph
from hoikit.models.vision import RANGES, pixels
from hoikit.models.vision.detector import Detections, open_detector


class Features(NamedTuple):
    """One image's candidates. The last two are absent for boxes that came without them."""

    boxes: np.ndarray  # (N, 4) in pixels
    labels: np.ndarray  # (N,) names
    scores: np.ndarray  # (N,)
    pairs: np.ndarray  # (P, 2) person and object
    embeddings: np.ndarray | None = None  # (N, D) the detector's
    regions: np.ndarray | None = None  # (1 + N + P, E) the image, each box, each pair's union


def pair_up(labels: np.ndarray) -> np.ndarray:
    """Every person with every other box, other people included: (P, 2)."""
    return np.argwhere((labels == "person")[:, None] & ~np.eye(len(labels), dtype=bool))


def choose(
    found: Detections, labels: np.ndarray, settings: FeatureSettings, given: bool = False
) -> np.ndarray:
    """Indices of the best people and objects. The caps bound a crowd's cost."""
    scores, person = found.own_scores, labels == "person"
    least = np.where(person, settings.person_score, settings.object_score)
    fit = (
        (scores >= least) & (found.kinds == found.scores.argmax(1)) & (boxes.area(found.boxes) > 0)
    )
    kept = np.flatnonzero(fit)[np.argsort(-scores[fit], kind="stable")]
    if not given:  # the user's own boxes are not second-guessed
        corners, names = found.boxes[kept], labels[kept]
        overlaps = boxes.iou(corners[:, None], corners) > settings.overlap
        kept = kept[boxes.suppress(overlaps & (names[:, None] == names), scores[kept])]
    people, objects = kept[person[kept]], kept[~person[kept]]
    return np.concatenate([people[: settings.people], objects[: settings.objects]])


class Extractor:
    def __init__(self, settings: FeatureSettings, backend: Backend) -> None:
        self.settings, self.width = settings, backend.width
        self.detector = open_detector(settings.detector, backend)
        encoder = pretrained.identity(settings.encoder)
        self.identity = ("duet", settings, self.detector.identity, encoder, backend.precision)
        # A SigLIP configuration leaves out what equals the architecture's defaults.
        tower = pretrained.read_config(settings.encoder).get("vision_config", {})
        patch = tower.get("patch_size", 16)
        self._cells = max(round(tower.get("image_size", 224) // patch * settings.encoder_scale), 1)
        self._side = self._cells * patch
        ranges = RANGES.get(settings.encoder) if settings.int8 else None
        builder = "hoikit.models.vision.siglip:RegionEncoder"
        self._encode = backend.load(
            Graph(
                "encoder",
                builder,
                (settings.encoder, self._side),
                (encoder, self._side),
                ranges=ranges,
            )
        )

    def __call__(self, photo: Photo, wanted: Sequence[str] | None = None) -> Features:
        return self.describe(photo, self.detector(photo)[0], self.detector.labels, wanted)

    def describe(
        self,
        photo: Photo,
        found: Detections,
        names: Sequence[str],
        wanted: Sequence[str] | None,
        given: bool = False,
    ) -> Features:
        """A photo with no pair, or none whose object is `wanted`, needs no encoder pass."""
        labels = np.array(names)[found.kinds]
        kept = choose(found, labels, self.settings, given)
        corners, pairs = found.boxes[kept], pair_up(labels[kept])
        regions = None
        if len(pairs) and (wanted is None or {*labels[kept][pairs[:, 1]]} & {*wanted}):
            unions = boxes.union(corners[pairs[:, 0]], corners[pairs[:, 1]])
            places = np.concatenate([[[0, 0, 1, 1]], corners, unions])
            (regions,) = self._encode(
                pixels.resize(photo.pixels, (self._side, self._side)),
                pixels.coverage(places, self._cells, self._cells),
            )
            regions = (regions / np.linalg.norm(regions, axis=1, keepdims=True)).astype(np.float16)
        return Features(
            corners * photo.scale,
            labels[kept],
            found.own_scores[kept],
            pairs,
            None if found.embeddings is None else found.embeddings[kept].astype(np.float16),
            regions,
        )
