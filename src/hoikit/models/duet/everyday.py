"""The everyday actions that are named unasked, from the encoder's one pass."""

import numpy as np

from hoikit import boxes, tables
from hoikit.language.objects import object_name
from hoikit.language.phrases import gerund
from hoikit.models.activations import sigmoid
from hoikit.models.duet.people import People
from hoikit.models.duet.person_head import dot
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.prediction import Prediction
from hoikit.vocabulary import NO_OBJECT

UNASKED = -1.2  # log-odds: the calibration takes a phrase to be true of one in 40, not one in 136
TINY = 0.015  # the share of the image that three of the encoder's patches cover


class Everyday:
    def __init__(self, scorer: PersonScorer, threshold: float) -> None:
        self.texts, self.threshold = np.array(tables.phrases("everyday")), threshold
        self._logits = scorer.logits(self.texts.tolist())
        self._weights, self._biases = scorer.probes(self.texts.tolist())

    def logits(self, people: People) -> np.ndarray:
        return self._logits(people) + dot(people.blended(), self._weights) + self._biases

    def __call__(
        self, people: People, present: np.ndarray, pairs: Prediction, image_area: float
    ) -> Prediction:
        """Each person's likeliest, unless their pairs show it already, or they are on a screen."""
        scores = sigmoid(self.logits(people) + UNASKED) * present[:, None]
        best, xyxy = self.texts[scores.argmax(1)], pairs.boxes[: len(present)]
        screens = pairs.boxes[(pairs.labels == "tv") & (pairs.box_scores >= 0.5)]
        on_screen = boxes.intersection(xyxy[:, None], screens) > 0.95 * boxes.area(xyxy)[:, None]
        shown = pairs.where(pairs.scores >= self.threshold)
        named = [
            person
            for person in np.flatnonzero(
                (boxes.area(xyxy) >= TINY * image_area) & ~on_screen.any(1)
            )
            if not _repeats(best[person], shown.where(shown.pairs[:, 0] == person))
        ]
        rows = np.array(named, np.int64)
        ends = np.column_stack([rows, np.full_like(rows, NO_OBJECT)])
        return pairs._replace(pairs=ends, verbs=best[rows], scores=scores.max(1)[rows])


def _repeats(text: str, pairs: Prediction) -> bool:
    """ "drink with cup" says "drinking", but "hold horse" does not say "feeding a horse"."""
    words = text.split()
    for verb, obj in pairs.by_class():
        same_verb = gerund(verb).partition(" ")[0] == words[0]
        same_object = bool(object_name(words[-1], [obj or ""])) or gerund(obj or "") == words[0]
        if (same_verb and (same_object or len(words) == 1)) or (same_object and verb != "hold"):
            return True
    return False
