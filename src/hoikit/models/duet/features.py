"""The frozen half of duet: candidate boxes, their pairs, and an embedding of each region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from hoikit import boxes, pretrained
from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.models.duet.config import FeatureSettings
from hoikit.models.graph import Backend, Graph
from hoikit.models.vision import RANGES, pixels
from hoikit.models.vision.detector import Detections, open_detector

MAX_PEOPLE = 1000


class Features(NamedTuple):
    """One image's candidates. The last two are absent for boxes that came without them."""

    boxes: np.ndarray  # (N, 4) in pixels
    labels: np.ndarray  # (N,) names
    scores: np.ndarray  # (N,)
    pairs: np.ndarray  # (P, 2) person and object
    embeddings: np.ndarray | None = None  # (N, D) the detector's
    regions: np.ndarray | None = None  # (1 + N + P, E) the image, each box, each pair's union
    saturated: np.ndarray | None = None  # () whether the detector had no room for more boxes


def pair_up(labels: np.ndarray) -> np.ndarray:
    """Every person with every other box, other people included: (P, 2)."""
    return np.argwhere((labels == "person")[:, None] & ~np.eye(len(labels), dtype=bool))


def choose(
    found: Detections, labels: np.ndarray, settings: FeatureSettings, given: bool = False
) -> np.ndarray:
    """Indices of the people and then of the objects, each best first."""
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
    if (count := person[kept].sum()) > MAX_PEOPLE:
        raise HoikitError(f"{count:,} people in one image are over the limit of {MAX_PEOPLE:,}")
    return np.concatenate([kept[person[kept]], kept[~person[kept]]])


def pair_nearest(corners: np.ndarray, labels: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Every person with a bounded number of boxes, so that a crowd's cost is linear: (P, 2).

    The boxes (N, 4) are in pixels and best first, which settles ties among those that touch.
    """
    people, objects = np.flatnonzero(labels == "person"), np.flatnonzero(labels != "person")
    pairs = [np.zeros((0, 2), np.int64)]
    for person in people:
        gaps = boxes.gap(corners[person], corners)
        limits = (people[people != person], settings.people - 1), (objects, settings.objects)
        near = [group[np.argsort(gaps[group], kind="stable")[:most]] for group, most in limits]
        others = np.sort(np.concatenate(near))
        pairs.append(np.column_stack([np.full(len(others), person), others]))
    return np.concatenate(pairs)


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
        pairs = pair_nearest(found.boxes[kept] * photo.scale, labels[kept], self.settings)
        if len(pairs):  # an object far from everyone needs no embedding
            used = np.unique(pairs)
            kept, pairs = kept[used], np.searchsorted(used, pairs)
        corners = found.boxes[kept]
        regions = None
        if len(pairs) and (wanted is None or {*labels[kept][pairs[:, 1]]} & {*wanted}):
            unions = boxes.union(corners[pairs[:, 0]], corners[pairs[:, 1]])
            places = np.concatenate([[[0, 0, 1, 1]], corners, unions])
            regions = self.embed(photo.pixels, places)
        return Features(
            corners * photo.scale,
            labels[kept],
            found.own_scores[kept],
            pairs,
            None if found.embeddings is None else found.embeddings[kept].astype(np.float16),
            regions,
            np.array(found.saturated),
        )

    def embed(self, image: Image, places: np.ndarray) -> np.ndarray:
        """Boxes (R, 4) as fractions of the image -> unit vectors (R, E)."""
        (regions,) = self._encode(
            pixels.resize(image, (self._side, self._side)),
            pixels.coverage(places, self._cells, self._cells),
        )
        return (regions / np.linalg.norm(regions, axis=1, keepdims=True)).astype(np.float16)
