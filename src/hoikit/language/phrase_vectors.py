"""PhraseHOI's three ways from "human ride horse" to a vector (Fig. 3 and Table 6)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from hoikit import pretrained
from hoikit.files import digest
from hoikit.language.composition import name_vectors
from hoikit.language.words import LanguageModel, Words, WordSettings, open_words
from hoikit.settings import Settings
from hoikit.vocabulary import Class

RANDOM_DIM = 300


class PhraseSettings(Settings, frozen=True):
    method: Literal["concatenation", "language-model", "random"] = "concatenation"
    language_model: str = pretrained.GPT  # for the method of that name


class PhraseEncoder:
    """Remembers what it has encoded, since training asks for the same phrases at every step."""

    def __init__(self, words: WordSettings, settings: PhraseSettings) -> None:
        self.method, self.language_model = settings.method, settings.language_model
        self._settings = words
        self._vectors: dict[object, np.ndarray] = {}  # by word, or for a language model by phrase

    @cached_property
    def words(self) -> Words:
        return open_words(self._settings)

    def __call__(self, phrases: Sequence[Class]) -> np.ndarray:
        """(N, W)"""
        self.prepare(phrases)
        if self.method == "language-model":
            return np.array([self._vectors[phrase] for phrase in phrases])
        absent = np.zeros_like(self._vectors["human"])  # the object of an action without one
        parts = [[self._vectors.get(w, absent) for w in ("human", *phrase)] for phrase in phrases]
        return np.array(parts).reshape(len(phrases), 3 * len(absent))

    def prepare(self, phrases: Sequence[Class]) -> None:
        if self.method == "language-model":
            if new := [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._vectors]:
                sentences = [f"human {verb} {obj or ''}".split() for verb, obj in new]
                # The last state has read the whole phrase. It gets the length of three unit parts.
                states = [s[-1] for s in LanguageModel(self.language_model, True).embed(sentences)]
                self._vectors |= {
                    p: 3**0.5 * s / np.linalg.norm(s) for p, s in zip(new, states, strict=True)
                }
            return
        names = {"human", *(word for phrase in phrases for word in phrase if word)}
        if words := sorted(word for word in names if word not in self._vectors):
            vectors = (
                map(_random, words) if self.method == "random" else name_vectors(words, self.words)
            )
            self._vectors |= zip(words, vectors, strict=True)


def _random(word: str) -> np.ndarray:
    vector = np.random.default_rng(int(digest(word), 16)).normal(size=RANDOM_DIM)
    return (vector / np.linalg.norm(vector)).astype(np.float32)
