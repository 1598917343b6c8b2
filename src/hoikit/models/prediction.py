"""What every model gives for one photo, and how that becomes a scene."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple, Protocol

import numpy as np

from hoikit.media import Photo
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import Class, Vocabulary

NO_OBJECT = -1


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
            Interaction(position[person], verb, position.get(thing), float(f"{score:.6g}"))
            for (person, thing), verb, score in zip(
                pairs.tolist(), self.verbs[kept].tolist(), scores[kept].tolist(), strict=True
            )
        ]
        return Scene(image, width, height, list(instances), interactions)


Predict = Callable[[Photo, Sequence[Instance] | None], Prediction]
"""A photo, and optionally the user's own boxes in it -> the scores of one vocabulary."""


class Predictor(Protocol):
    """The part of a model that `Detector` drives. Its constructor takes (folder, config,
    backend).
    """

    short_side: int  # a photo need not be decoded any larger
    labels: tuple[str, ...] | None  # what its detector finds; None if it has no separate one

    def obstacle(self, name: Class) -> str | None:
        """Why this class cannot be scored, or None if it can."""

    def recognise(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        """A logit for each label that this box might have. Only a model with `labels` is asked."""

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        """A function that scores these classes in a photo."""
