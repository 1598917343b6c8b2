"""A vocabulary as text embeddings and priors. It is all that the head is told about classes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from hoikit import tables
from hoikit.language.phrases import caption, gerund
from hoikit.models.duet.config import Shape
from hoikit.models.duet.graph import neighbour_means
from hoikit.vocabulary import Vocabulary

TextEmbeddings = Mapping[str, np.ndarray]

IMPLAUSIBLE = -2.5  # added to the logit of an unseen class such as "lick skateboard"


class Priors(NamedTuple):
    """Each is (C,)."""

    in_hico: np.ndarray  # 1 for a class of HICO-DET's
    log_frequency: np.ndarray  # there, among its object's pairs
    novel: np.ndarray  # 1 if its verb is unseen, or was added in fine-tuning
    logit_offset: np.ndarray


def prompts(vocabulary: Vocabulary, labels: Iterable[str]) -> list[str]:
    """All that must be embedded to score this vocabulary among boxes with these labels."""
    parts = [*vocabulary, *((verb, None) for verb in vocabulary.verbs)]
    parts += [(None, label) for label in sorted({"person", *labels, *vocabulary.objects})]
    return list(dict.fromkeys(caption(verb, obj) for verb, obj in parts))


class Classes:
    """`seen` are the classes that the head was trained on."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        labels: Iterable[str],
        texts: TextEmbeddings,
        shape: Shape,
        seen: Vocabulary,
    ) -> None:
        names = sorted({"person", *labels, *vocabulary.objects})
        self.label_ids = {name: row for row, name in enumerate(names)}
        self.label_embeddings = np.array([texts[caption(None, n)] for n in names], np.float32)
        self.verbs = np.array([verb for verb, _ in vocabulary], str)
        self.object_ids = np.array([self.label_ids[str(obj)] for _, obj in vocabulary], np.int64)
        parts = [((verb, obj), (verb, None), (None, obj)) for verb, obj in vocabulary]
        self.embeddings = np.array([[texts[caption(*p)] for p in row] for row in parts], np.float32)
        if share := shape.head.graph:
            self.embeddings += share * (neighbour_means(vocabulary, seen, texts) - self.embeddings)
        ids = {verb: row for row, verb in enumerate(shape.verbs, 1)}
        ids = {gerund(verb): row for verb, row in ids.items()} | ids
        self.verb_ids = np.array([ids.get(verb, 0) for verb in self.verbs.tolist()], np.int64)

        novel = (self.verb_ids == 0) | (self.verb_ids > len(shape.verbs) - shape.novel_verbs)
        unseen = novel | [name not in seen.index for name in vocabulary]
        novel, unseen = novel & bool(shape.verbs), unseen & bool(shape.verbs)
        frequencies = _frequencies(vocabulary).T * ~novel  # counts are labels too
        offsets = IMPLAUSIBLE * (unseen & _implausible(vocabulary))
        self.priors = Priors(*np.array([*frequencies, novel, offsets], np.float32))


def _frequencies(vocabulary: Vocabulary) -> np.ndarray:
    """(C, 2) whether HICO-DET has the class, and its log share of its object's pairs."""
    counts = dict(zip(tables.hico_classes(), tables.hico_training_pairs(), strict=True))
    totals = Counter[str]()
    for (_, obj), count in counts.items():
        totals[obj] += count
    known = {name: (1, np.log((n + 1) / totals[name[1]]) / 2 + 1) for name, n in counts.items()}
    return np.array([known.get(name, (0, 0)) for name in vocabulary], np.float32)  # type: ignore[arg-type]


def _implausible(vocabulary: Vocabulary) -> np.ndarray:
    """(C,) whether HICO-DET has a class's verb and its object, but never together."""
    listed = Vocabulary.load("hico-det")
    verbs, objs = {*listed.verbs}, {*listed.objects}
    return np.array(
        [v in verbs and t in objs and (v, t) not in listed.index for v, t in vocabulary]
    )
