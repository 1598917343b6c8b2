"""What every model gives for one photo, and how that becomes a scene."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from hoikit.language.parsing import Phrase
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
    phrases: np.ndarray | None = None  # (E,) the text that each row answers
    embeddings: np.ndarray | None = None  # (N, E) each box's appearance, for tracking

    def where(self, rows: np.ndarray) -> "Prediction":
        pairs, verbs, scores = self.pairs[rows], self.verbs[rows], self.scores[rows]
        phrases = None if self.phrases is None else self.phrases[rows]
        return self._replace(pairs=pairs, verbs=verbs, scores=scores, phrases=phrases)

    def by_class(self) -> defaultdict[Class, list[int]]:
        """Each class's rows."""
        rows, objects = defaultdict(list), np.array([*self.labels.tolist(), None])[self.pairs[:, 1]]
        for row, name in enumerate(zip(self.verbs.tolist(), objects.tolist(), strict=True)):
            rows[name].append(row)
        return rows

    def extended(self, *others: "Prediction") -> "Prediction":
        """With the rows of others that index the same boxes."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in (self, *others)])
            for name in ("pairs", "verbs", "scores", *["phrases"] * (self.phrases is not None))
        }
        return self._replace(**columns)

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
        phrases = repeat(None) if self.phrases is None else self.phrases[kept].tolist()
        rows = zip(
            pairs.tolist(), self.verbs[kept].tolist(), scores[kept].tolist(), phrases, strict=False
        )
        interactions = [
            Interaction(position[person], verb, position.get(obj), float(f"{score:.6g}"), phrase)
            for (person, obj), verb, score, phrase in rows
        ]
        return Scene(image, width, height, list(instances), interactions)


Predict = Callable[[Photo, Detections | None], Prediction]
"""A photo, and optionally boxes in place of its detector's -> the scores of one vocabulary."""


class Predictor(Protocol):
    """The model protocol. A predictor is made from (folder, config, backend)."""

    short_side: int  # a photo need not be decoded any larger
    detector: ObjectDetector | None = None  # a one-stage model has none
    fingerprint: object  # changes with any code or pretrained part that its scores depend on

    def why_unscorable(self, name: Class) -> str | None:
        """None if this class can be scored."""

    def classify(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        """A logit for each label that this box might have. A one-stage model is never asked."""
        raise NotImplementedError

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        """A function that scores these classes in a photo."""

    def prepare_default(self, vocabulary: Vocabulary) -> Predict:
        """For its own classes, when nothing was asked for."""
        return self.prepare(vocabulary)

    def why_unanswerable(self, phrase: Phrase, findable: bool) -> str | None:
        """`findable` says whether the objects that it names can get boxes."""
        if phrase.name is None:
            return "this model scores only a verb with an object; duet takes any phrase"
        return self.why_unscorable(phrase.name) if findable else unfindable(phrase.name[1])

    def retriever(self) -> Any:
        """Its own kind of `Retriever`, if it has one."""
        return None

    def prepare_phrases(self, phrases: Sequence[Phrase]) -> Predict:
        """By default, each is the class that it names."""
        names = [(phrase.text, phrase.name) for phrase in phrases if phrase.name]
        predict = self.prepare(Vocabulary(name for _, name in names))

        def answer(photo: Photo, given: Detections | None) -> Prediction:
            found, answers = predict(photo, given), []
            rows = found.by_class()
            for text, name in names:
                part = found.where(np.array(rows[name], int))
                answers.append(part._replace(phrases=np.full(len(part.scores), text)))
            return answers[0].extended(*answers[1:])

        return answer


ADVICE = (
    " (use a zero-shot --detector such as google/owlvit-base-patch32, your own --boxes, "
    "or `hoikit train detector`)"
)


def unfindable(obj: str | None) -> str:
    return f"the detector cannot find {obj!r}{ADVICE}"
