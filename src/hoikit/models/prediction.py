"""What every model gives for one photo, and how that becomes a scene."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple, Protocol

import numpy as np

from hoikit.media import Photo
from hoikit.models.detectors import Detections, ObjectDetector
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import NO_OBJECT, Class, Vocabulary

Arrays = Mapping[str, np.ndarray | None]


class Prediction(NamedTuple):
    boxes: np.ndarray  # (N, 4) in pixels
    labels: np.ndarray  # (N,) names
    box_scores: np.ndarray  # (N,)
    pairs: np.ndarray  # (E, 2) person and object, or NO_OBJECT
    verbs: np.ndarray  # (E,) names
    scores: np.ndarray  # (E,)
    notes: tuple[str, ...] = ()  # what the user should know was left out

    def scene(
        self,
        image: str,
        width: int,
        height: int,
        threshold: float = 0.0,
        tracks: np.ndarray | None = None,
    ) -> Scene:
        """The interactions that reach the threshold, best first, and the boxes that they use."""
        scores = self.scores.astype(np.float64)
        kept = np.flatnonzero(scores >= threshold)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        pairs = self.pairs[kept]
        used = np.unique(pairs[pairs != NO_OBJECT])
        position: dict[int, int] = {index: place for place, index in enumerate(used.tolist())}
        instances = map(
            Instance,
            map(tuple, self.boxes[used].astype(np.float64).round(2).tolist()),
            self.labels[used].tolist(),
            self.box_scores[used].astype(np.float64).round(4).tolist(),
            repeat(None) if tracks is None else [n or None for n in tracks[used].tolist()],
        )
        # Scores keep six digits, however small, so that rounding does not reorder a ranking.
        interactions = [
            Interaction(position[person], verb, position.get(obj), float(f"{score:.6g}"))
            for (person, obj), verb, score in zip(
                pairs.tolist(), self.verbs[kept].tolist(), scores[kept].tolist(), strict=True
            )
        ]
        return Scene(image, width, height, list(instances), interactions)


Predict = Callable[[Photo, Detections | None], Prediction]
"""A photo, and optionally boxes in place of its detector's -> the scores of one vocabulary."""


class Retriever(Protocol):
    """What lets search score a new class from features that were stored before it was asked."""

    def extract(self, photo: Photo, given: Detections | None, objects: Sequence[str]) -> Arrays: ...

    def scorer(self, vocabulary: Vocabulary) -> Callable[[Arrays], Prediction]: ...

    def pair_embeddings(self, features: Arrays, found: Prediction) -> Mapping[str, np.ndarray]:
        """For each object beside a person, the embedding (E,) of its likeliest pair."""

    def class_embedding(self, name: Class) -> np.ndarray:
        """(E,), whose product with those shortlists the photos."""


class Predictor(Protocol):
    """The model protocol. A predictor is made from (folder, config, backend)."""

    short_side: int  # a photo need not be decoded any larger
    detector: ObjectDetector | None = None  # a one-stage model has none
    retriever: Retriever | None = None
    fingerprint: object  # changes with any code or pretrained part that its scores depend on

    def why_unscorable(self, name: Class) -> str | None:
        """None if this class can be scored."""

    def classify(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        """A logit for each label that this box might have. A one-stage model is never asked."""
        raise NotImplementedError

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        """A function that scores these classes in a photo."""
