"""The everyday actions that are named unasked, from the encoder's one pass."""

import numpy as np

from hoikit import tables
from hoikit.language.objects import object_name
from hoikit.language.phrases import gerund, person_caption
from hoikit.models.activations import sigmoid
from hoikit.models.duet.people import People
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.prediction import Prediction
from hoikit.vocabulary import NO_OBJECT

MOST = 2  # for one person
ALIKE = 0.45  # the centred cosine of two phrases of which only the likelier is named


class Everyday:
    def __init__(self, scorer: PersonScorer, threshold: float) -> None:
        self.texts, self.threshold = tables.phrases("everyday"), threshold
        self.logits = scorer.logits(self.texts)
        embeddings = scorer.embed([person_caption(text) for text in self.texts])
        self.alike = scorer.head.cosines(embeddings, embeddings) > ALIKE

    def __call__(self, people: People, present: np.ndarray, pairs: Prediction) -> Prediction:
        """Each person's likeliest few, but none that their pairs show already."""
        scores = sigmoid(self.logits(people)) * present[:, None]
        shown, rows = pairs.where(pairs.scores >= self.threshold), []
        for person, left in enumerate(scores.copy()):
            own = shown.where(shown.pairs[:, 0] == person)
            for _ in range(MOST):
                best = left.argmax()
                left[self.alike[best]] = -1
                if not _repeats(self.texts[best], own):
                    rows.append((person, best))
        persons, columns = np.array(rows, np.int64).reshape(-1, 2).T
        return pairs._replace(
            pairs=np.column_stack([persons, np.full(len(rows), NO_OBJECT)]),
            verbs=np.array(self.texts)[columns],
            scores=scores[persons, columns],
        )


def _repeats(text: str, pairs: Prediction) -> bool:
    """Whether it has the verb or the object of one of the pairs."""
    words, objects = text.split(), pairs.labels[pairs.pairs[:, 1]].tolist()
    verbs = {gerund(verb).partition(" ")[0] for verb in pairs.verbs.tolist()}
    named = object_name(words[-1], objects) or words[0] in map(gerund, objects)
    return bool(named) or (len(words) == 1 and words[0] in verbs)
