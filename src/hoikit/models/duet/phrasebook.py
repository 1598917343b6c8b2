"""A vocabulary as text embeddings and priors. It is all that the head is told about classes."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from hoikit import tables
from hoikit.language import consistency
from hoikit.language.phrases import caption, gerund
from hoikit.models.duet.config import Shape
from hoikit.vocabulary import Vocabulary

Vectors = Mapping[str, np.ndarray]

UNLISTED = 2.5  # off the logit of an untrained class that is implausible, such as "lick skateboard"


def sentences(vocabulary: Vocabulary, labels: Iterable[str]) -> list[str]:
    """All that must be embedded to score this vocabulary among boxes with these labels."""
    parts = [*vocabulary, *((verb, None) for verb in vocabulary.verbs)]
    parts += [(None, label) for label in sorted({*labels, *vocabulary.objects})]
    return list(dict.fromkeys(caption(verb, thing) for verb, thing in parts))


class Phrasebook:
    def __init__(
        self,
        vocabulary: Vocabulary,
        labels: Iterable[str],
        vectors: Vectors,
        shape: Shape,
        trained: Vocabulary,
    ) -> None:
        names = sorted({*labels, *vocabulary.objects})
        self.row = {name: row for row, name in enumerate(names)}
        self.verbs = np.array([verb for verb, _ in vocabulary], str)
        self.object_rows = np.array([self.row[str(thing)] for _, thing in vocabulary], np.int64)
        self.labels = np.array([vectors[caption(None, name)] for name in names], np.float32)
        self.classes = np.array(  # (C, 3, E)
            [
                [vectors[caption(*parts)] for parts in ((verb, thing), (verb, None), (None, thing))]
                for verb, thing in vocabulary
            ],
            np.float32,
        )
        if shape.head.graph:
            self.classes += shape.head.graph * (
                _neighbours(vocabulary, trained, vectors) - self.classes
            )
        rows = {verb: row for row, verb in enumerate(shape.verbs, 1)}
        rows = {gerund(verb): row for verb, row in rows.items()} | rows
        self.own = np.array([rows.get(verb, 0) for verb in self.verbs.tolist()], np.int64)
        self.priors = np.zeros((len(vocabulary), 4), np.float32)  # as `PairHead.answers` has them
        self.priors[:, :2] = _frequencies(vocabulary)
        if shape.verbs:
            foreign = (self.own == 0) | (self.own > len(shape.verbs) - shape.late)
            untaught = foreign | [name not in trained.index for name in vocabulary]
            self.priors[foreign] = 0, 0, 1, 0  # counts are labels too, so an unseen verb has none
            self.priors[:, 3] = -UNLISTED * (untaught & _unlisted(vocabulary))

    def rows(self, labels: np.ndarray) -> np.ndarray:
        return np.array([self.row[label] for label in labels.tolist()], np.int64)


def _frequencies(vocabulary: Vocabulary) -> np.ndarray:
    """(C, 2) whether HICO-DET has the class, and the logarithm of its share of its object's
    pairs.
    """
    counts = dict(zip(tables.hico_classes(), tables.hico_training_pairs(), strict=True))
    totals = Counter[str]()
    for (_, thing), count in counts.items():
        totals[thing] += count
    known = {name: (1, np.log((n + 1) / totals[name[1]]) / 2 + 1) for name, n in counts.items()}
    return np.array([known.get(name, (0, 0)) for name in vocabulary], np.float32)  # type: ignore[arg-type]


def _unlisted(vocabulary: Vocabulary) -> np.ndarray:
    """(C,) whether HICO-DET has a class's verb and its object, but never together."""
    listed = Vocabulary.load("hico-det")
    verbs, things = {*listed.verbs}, {*listed.objects}
    return np.array(
        [v in verbs and t in things and (v, t) not in listed.index for v, t in vocabulary]
    )


def _neighbours(vocabulary: Vocabulary, trained: Vocabulary, vectors: Vectors) -> np.ndarray:
    """(C, 3, E) the mean text of each node's trained neighbours of its own kind, itself
    included.
    """
    nodes = consistency.list_nodes(trained | vocabulary)
    words = np.array(
        [vectors.get(caption(n.verb or None, n.thing or None)) for n in nodes[1:]], np.float32
    )
    words = np.concatenate([words[:1], words])  # the human's node links to nothing of its kind
    centred = words - words.mean(0)
    source, target = consistency.connect(nodes, centred, words[:, :0], consistency.GraphSettings())
    kinds = np.array([node.kind for node in nodes])
    known = (source < len(consistency.list_nodes(trained))) | (source == target)
    kept = known & (kinds[source] == kinds[target])
    sums = np.zeros_like(words)
    np.add.at(sums, target[kept], words[source[kept]])
    means = sums / np.bincount(target[kept])[:, None]
    return means[consistency.class_rows(vocabulary, nodes)[:, [3, 2, 1]]]
