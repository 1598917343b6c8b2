"""What search stores of a photo, so that a later phrase needs no pass over it.

A photo's features give any phrase its exact answer, but are large. Its summaries are a few hundred
bytes each, and give an estimate that picks which photos deserve that answer.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.language.parsing import Phrase
from hoikit.media import Photo
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.detectors import Detections
from hoikit.models.prediction import Arrays, Prediction, Predictor
from hoikit.scene import Box
from hoikit.vocabulary import Vocabulary

Estimate = Callable[[bytes], np.ndarray]
"""Summaries, end to end -> a probability for each."""


class Example(NamedTuple):
    features: Arrays
    phrase: Phrase
    right: bool = True  # whether the phrase is true
    box: Box | None = None  # of whom; without one, of somebody in the photo


class Retriever:
    """For any model: it runs the whole of it on every photo, and keeps each class's best pair.

    A model with an encoder overrides this, and can then be taught.
    """

    shortlists = False  # whether `summarise` gives anything

    def __init__(self, predictor: Predictor, own: Vocabulary, fingerprint: object) -> None:
        self.own, self._prepare = (
            own,
            lru_cache(maxsize=4)(lambda c: predictor.prepare(Vocabulary(c))),
        )
        self.fingerprint: object = fingerprint, code_digest(__name__)  # of what `summarise` gives
        self.features_fingerprint: object = None  # of anything else that `extract` depends on

    def vocabulary(self, phrase: Phrase | None, zero_shot: bool) -> Vocabulary:
        """The classes that features must be extracted for. Phrases with the same share them."""
        if phrase is None or phrase.name is None:
            return self.own
        if phrase.name not in self.own:
            return Vocabulary([phrase.name])
        return Vocabulary(name for name in self.own if not zero_shot or name[1] == phrase.name[1])

    def warm_up(self) -> None:
        """Load now what the first new phrase would have to wait for."""

    def summarise(self, photo: Photo) -> bytes:
        """From a pass that costs much less than `extract`."""
        return b""

    def extract(self, photo: Photo, given: Detections | None, vocabulary: Vocabulary) -> Arrays:
        found = self._prepare(vocabulary.classes)(photo, given)
        best = [rows[found.scores[rows].argmax()] for rows in found.by_class().values()]
        kept = found.where(np.array(best, int))._asdict()
        return kept | {
            "labels": found.labels.astype(str),
            "verbs": kept["verbs"].astype(str),
            "notes": np.array(found.notes, str),
            "embeddings": None,
        }

    def summaries(self, features: Arrays, vocabulary: Vocabulary) -> list[bytes]:
        found, scores = _prediction(features), np.zeros(len(vocabulary))
        for name, (row,) in found.by_class().items():
            scores[vocabulary.index[name]] = found.scores[row]
        return [log_odds(scores).astype(np.float16).tobytes()] if scores.any() else []

    def estimator(self, phrase: Phrase, vocabulary: Vocabulary) -> Estimate:
        assert phrase.name
        column, step = vocabulary.index[phrase.name], len(vocabulary)
        return lambda rows: sigmoid(np.frombuffer(rows, np.float16)[column::step].astype(float))

    def scorer(self, phrase: Phrase) -> Callable[[Arrays], Prediction]:
        def answer(features: Arrays) -> Prediction:
            assert phrase.name
            found = _prediction(features)
            found = found.where(np.array(found.by_class()[phrase.name], int))
            return found._replace(phrases=np.full(len(found.scores), phrase.text))

        return answer

    def taught(self, examples: Sequence[Example]) -> tuple["Retriever", int]:
        """A copy that has learnt from these, and how many of them showed a person to learn from."""
        raise HoikitError("only a duet model can be taught phrases")

    def save(self, folder: Path) -> None:
        """Write a taught model into an empty folder."""
        raise HoikitError("nothing has been taught yet")


def _prediction(features: Arrays) -> Prediction:
    fields: dict = {name: array for name, array in features.items() if name != "notes"}
    notes = features.get("notes")
    return Prediction(**fields, notes=() if notes is None else tuple(notes.tolist()))
