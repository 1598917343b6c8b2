"""Option `head.graph`: ConsNet's consistency graph, as a smoothing of the class embeddings."""

from collections.abc import Mapping

import numpy as np

from hoikit.language import consistency
from hoikit.language.phrases import caption
from hoikit.vocabulary import Vocabulary


def neighbour_means(
    vocabulary: Vocabulary, seen: Vocabulary, texts: Mapping[str, np.ndarray]
) -> np.ndarray:
    """(C, 3, E) the mean embedding of each node and its seen neighbours of the same type."""
    nodes = consistency.list_nodes(seen | vocabulary)
    words = np.array([texts.get(caption(n.verb or None, n.object)) for n in nodes[1:]], np.float32)
    words = np.concatenate([words[:1], words])  # the human's node links to nothing of its kind
    centred = words - words.mean(0)
    source, target = consistency.connect(nodes, centred, words[:, :0], consistency.GraphSettings())
    types = np.array([node.kind for node in nodes])
    known = (source < len(consistency.list_nodes(seen))) | (source == target)
    kept = known & (types[source] == types[target])
    sums = np.zeros_like(words)
    np.add.at(sums, target[kept], words[source[kept]])
    means = sums / np.bincount(target[kept])[:, None]
    return means[consistency.class_rows(vocabulary, nodes)[:, [3, 2, 1]]]
