"""The frozen half of duet: boxes, person-object pairs, and an embedding of each region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hoikit import boxes
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.media import Photo
from hoikit.models.detectors import Detections, DetectorSettings, open_detector
from hoikit.models.detectors.flipped import Flipped
from hoikit.models.duet.config import FeatureSettings
from hoikit.models.encoders import ImageEmbeddings, open_encoder
from hoikit.runtime.graph import Backend

MAX_PEOPLE = 1000


class Features(NamedTuple):
    """One image's. Labels that have no photo have no embeddings."""

    image_size: np.ndarray  # (2,) width and height
    boxes: np.ndarray  # (N, 4) in pixels
    labels: np.ndarray  # (N,) names
    scores: np.ndarray  # (N,)
    pairs: np.ndarray  # (P, 2) person and object
    detector_embeddings: np.ndarray | None = None  # (N, D)
    image_embedding: np.ndarray | None = None  # (E,)
    box_embeddings: np.ndarray | None = None  # (N, E)
    union_embeddings: np.ndarray | None = None  # (P, E)
    saturated: np.ndarray | None = None  # () whether the detector had no room for more boxes

    @property
    def people(self) -> int:
        """How many; they come first."""
        return int((self.labels == "person").sum())

    def person_embeddings(self) -> ImageEmbeddings:
        assert self.image_embedding is not None and self.box_embeddings is not None
        return ImageEmbeddings(self.image_embedding, self.box_embeddings[: self.people])

    def pair_embeddings(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), 3, E): these pairs' person, object and union."""
        assert self.box_embeddings is not None and self.union_embeddings is not None
        return np.hstack([self.box_embeddings[self.pairs[rows]], self.union_embeddings[rows, None]])


def pair_up(xyxy: np.ndarray, labels: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Every person with their nearest boxes, so that a crowd's cost is linear: (P, 2).

    The boxes (N, 4) are in pixels and best first, which settles ties among those that touch.
    """
    people, objects = np.flatnonzero(labels == "person"), np.flatnonzero(labels != "person")
    if len(people) > MAX_PEOPLE:
        raise HoikitError(
            f"{len(people):,} people in one image are over the limit of {MAX_PEOPLE:,}"
        )
    pairs = [np.zeros((0, 2), np.int64)]
    for person in people:
        gaps = boxes.gap(xyxy[person], xyxy)
        limits = (people[people != person], settings.people - 1), (objects, settings.objects)
        near = [group[np.argsort(gaps[group], kind="stable")[:most]] for group, most in limits]
        others = np.sort(np.concatenate(near))
        pairs.append(np.column_stack([np.full(len(others), person), others]))
    return np.concatenate(pairs)


class Extractor:
    def __init__(self, settings: FeatureSettings, backend: Backend) -> None:
        self.settings, self.backend = settings, backend
        detector = open_detector(settings.detector, backend)
        self.detector = Flipped(detector, settings.nms_iou) if settings.flip else detector
        self.encoder = open_encoder(
            settings.encoder, backend, settings.encoder_scale, settings.int8
        )
        parts = self.detector.fingerprint, self.encoder.image_fingerprint, backend.fingerprint
        rest = replace(settings, detector=DetectorSettings(), encoder="")  # wherever those lie
        self.fingerprint = rest, *parts, code_digest(__name__)

    def __call__(
        self, photo: Photo, found: Detections, objects: Sequence[str] | None = None
    ) -> Features:
        """The encoder runs if there is a person or, given `objects`, a pair with one of those."""
        settings, is_person = self.settings, found.labels == "person"
        least = np.where(is_person, settings.person_score, settings.object_score)
        kept = found.nms(settings.nms_iou, least)
        kept = kept[np.argsort(~is_person[kept], kind="stable")]  # people first
        pairs = pair_up(found.boxes[kept] * photo.scale, found.labels[kept], settings)
        # An object far from everyone needs no embedding.
        used = np.union1d(pairs, np.flatnonzero(is_person[kept]))
        kept, pairs = kept[used], np.searchsorted(used, pairs)
        xyxy, labels = found.boxes[kept], found.labels[kept]
        features = Features(
            np.array([photo.width, photo.height]), xyxy * photo.scale, labels, found.scores[kept],
            pairs, None if found.embeddings is None else found.embeddings[kept].astype(np.float16),
            saturated=np.array(found.saturated),
        )  # fmt: skip
        if not len(kept) or (objects is not None and {*labels[pairs[:, 1]]}.isdisjoint(objects)):
            return features
        unions = boxes.union(xyxy[pairs[:, 0]], xyxy[pairs[:, 1]])
        image, regions = self.encoder.encode_image(photo.pixels, np.concatenate([xyxy, unions]))
        each, union = np.split(regions, [len(xyxy)])
        return features._replace(image_embedding=image, box_embeddings=each, union_embeddings=union)
