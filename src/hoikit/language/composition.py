"""Label composition (Li et al., 2022): a label's words, swapped at random for words near them."""

from collections.abc import Mapping, Sequence

import numpy as np

from hoikit.language.words import Words
from hoikit.settings import Count, Settings, Share
from hoikit.vocabulary import Class, Vocabulary

FIXED = "no interaction"  # its neighbours would be arbitrary
_CHUNK = 100_000  # words at a time: Google's table has three million

Neighbours = Mapping[str, list[tuple[str, float]]]


class CompositionSettings(Settings, frozen=True):
    neighbours: Count = 10  # K
    similarity: Share = 0.7  # t_sim; 1 turns composition off
    verb_chance: Share = 0.8  # p_v
    object_chance: Share = 0.2  # p_o


def name_vectors(names: Sequence[str], words: Words) -> np.ndarray:
    """Unit vectors (N, E). A compound name without a vector is the mean of its words."""
    vectors = {name: words.entry(name) if " " in name else None for name in names}
    rest = [name for name, vector in vectors.items() if vector is None]
    for name, parts in zip(rest, words.embed([name.split() for name in rest]), strict=True):
        vectors[name] = parts.mean(axis=0)
    table = np.array([vectors[name] for name in names], np.float32)
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def find_neighbours(
    names: Sequence[str], words: Words, settings: CompositionSettings
) -> Neighbours:
    """Each name's top K plain words in the whole space, as far as they exceed t_sim.

    The names and their own words are not eligible: another label would corrupt the target.
    """
    found: dict[str, list[tuple[str, float]]] = {name: [] for name in names}
    if settings.similarity >= 1 or not names:
        return found
    (pool, table), queries = words.lexicon(), name_vectors(names, words)
    for start in range(0, len(pool), _CHUNK):
        chunk = table[start : start + _CHUNK]
        cosines = queries @ chunk.T / np.linalg.norm(chunk, axis=1).clip(min=1e-12)
        for row, column in zip(*np.nonzero(cosines > settings.similarity), strict=True):
            name, word = names[row], pool[start + column]
            if word.isalpha() and word.islower() and word not in found and word not in name.split():
                found[name].append((word, float(cosines[row, column])))
    return {
        name: [] if name == FIXED else sorted(near, key=lambda n: -n[1])[: settings.neighbours]
        for name, near in found.items()
    }


class Composer:
    def __init__(self, vocabulary: Vocabulary, words: Words, settings: CompositionSettings) -> None:
        names = sorted({*vocabulary.verbs, *vocabulary.objects})
        self.neighbours, self.settings = find_neighbours(names, words, settings), settings

    def _choices(self, word: str | None) -> list[str]:
        return [] if word is None else [near for near, _ in self.neighbours[word]]

    def variants(self, name: Class) -> list[Class]:
        """Every phrase that this class may become."""
        verbs, objs = [name[0], *self._choices(name[0])], [name[1], *self._choices(name[1])]
        return [(verb, obj) for verb in verbs for obj in objs]

    def compose(self, name: Class, random: np.random.Generator) -> Class:
        def swap(word: str | None, chance: float) -> str | None:
            choices = self._choices(word)
            swapped = choices and random.random() < chance
            return choices[random.integers(len(choices))] if swapped else None

        verb, obj = name
        chances = self.settings.verb_chance, self.settings.object_chance
        return swap(verb, chances[0]) or verb, swap(obj, chances[1]) or obj
