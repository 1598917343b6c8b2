"""ConsNet's consistency graph (Liu et al., 2020, Sec. 3.3.1).

Each interaction is linked to the human, to its action and to its object. Then objects are linked to
the objects most like them (functional consistency), actions to actions (behavioural), and
interactions to interactions (interactional).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit.language.words import NamedVectors, Words
from hoikit.settings import Settings, Weight, Whole
from hoikit.vocabulary import Class, Vocabulary


class GraphSettings(Settings, frozen=True):
    action_links: Whole = 2  # epsilon for each kind of node
    object_links: Whole = 3
    interaction_links: Whole = 3
    visual_weight: Weight = 0.6  # rho_v and rho_s
    word_weight: Weight = 0.5


class Node(NamedTuple):
    kind: str  # human, object, action or interaction
    verb: str = ""
    object: str | None = None

    @property
    def noun(self) -> str:
        """The words of its object. Where an action has none, its nodes still need a vector."""
        return self.object or ("nothing" if self.kind in ("object", "interaction") else "")

    @property
    def name(self) -> str:
        words = ["human" if self.kind in ("human", "interaction") else "", self.verb, self.noun]
        return " ".join(filter(None, words))


def nodes_of(name: Class) -> tuple[Node, Node, Node, Node]:
    """A class's nodes at the four levels of Eq. 3."""
    verb, obj = name
    return Node("human"), Node("object", "", obj), Node("action", verb), Node("interaction", *name)


def list_nodes(vocabulary: Vocabulary) -> list[Node]:
    """In order of first use, so that adding classes only appends nodes."""
    return list(dict.fromkeys(node for name in vocabulary for node in nodes_of(name)))


def class_rows(vocabulary: Vocabulary, nodes: Sequence[Node]) -> np.ndarray:
    """(C, 4) where each class's nodes are."""
    rows = {node: row for row, node in enumerate(nodes)}
    return np.array([[rows[node] for node in nodes_of(name)] for name in vocabulary], np.int64)


def embed_nodes(nodes: Sequence[Node], words: Words) -> np.ndarray:
    """(N, E). A node's name is read as one sentence, and its words are mixed with fixed weights."""

    def weights(node: Node) -> np.ndarray:
        def span(text: str, first: float) -> np.ndarray:
            shares = np.zeros(len(text.split()))
            shares[:1] += first
            shares[-1:] += 1 - first
            return shares

        verb, obj = span(node.verb, 0.6), span(node.noun, 0.4)
        if node.kind == "interaction":
            return np.concatenate([[0.2], 0.6 * verb, 0.2 * obj])
        return np.ones(1) if node.kind == "human" else np.concatenate([verb, obj])

    # Someone who computed a vector for the whole name has done the mixing already.
    ready = {n: words.entry(n.name) for n in nodes} if isinstance(words, NamedVectors) else {}
    rest = [node for node in nodes if ready.get(node) is None]
    for node, vectors in zip(rest, words.embed([n.name.split() for n in rest]), strict=True):
        ready[node] = weights(node) @ vectors
    return np.array([ready[node] for node in nodes], np.float32)


def consistency(words: np.ndarray, prototypes: np.ndarray, settings: GraphSettings) -> np.ndarray:
    """Eq. 7 on the joint features of Eq. 8: (n, E) and (n, A) -> (n, n).

    A node that training never saw has a zero prototype, and is compared by its words alone.
    """

    def cosines(vectors: np.ndarray) -> np.ndarray:
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return unit @ unit.T

    seen, by_words = prototypes.any(axis=1), cosines(words)
    visual, semantic = settings.visual_weight**2, settings.word_weight**2
    joint = (visual * cosines(prototypes) + semantic * by_words) / max(visual + semantic, 1e-12)
    return np.where(np.outer(seen, seen), joint, by_words)


class ConsistencyGraph(NamedTuple):
    nodes: list[Node]
    words: np.ndarray  # (N, E) the networks' input
    prototypes: np.ndarray  # (N, A) mean appearance in training; it only chooses edges
    edges: np.ndarray  # (2, M) in both directions, with a loop on every node


def connect(
    nodes: list[Node],
    words: np.ndarray,
    prototypes: np.ndarray,
    settings: GraphSettings,
    first: int = 0,
) -> np.ndarray:
    """The edges that the nodes from `first` on bring: (2, M)."""
    rows = {node: row for row, node in enumerate(nodes)}
    links = [(row, row) for row in range(first, len(nodes))]
    for node in nodes[first:]:
        if node.kind == "interaction":
            links += [(rows[node], rows[part]) for part in nodes_of((node.verb, node.object))]
    for kind in ("action", "object", "interaction"):
        members = np.flatnonzero([node.kind == kind for node in nodes])
        alike = consistency(words[members], prototypes[members], settings)
        np.fill_diagonal(alike, -np.inf)
        count = min(getattr(settings, f"{kind}_links"), len(members) - 1)
        nearest = members[np.argsort(-alike, axis=1, kind="stable")[:, :count]]
        for row, others in zip(members.tolist(), nearest.tolist(), strict=True):
            links += [(row, other) for other in others if row >= first]
    return np.unique(links + [link[::-1] for link in links], axis=0).T.astype(np.int64)


def build_graph(
    vocabulary: Vocabulary,
    words: Words,
    sums: np.ndarray,
    counts: np.ndarray,
    settings: GraphSettings,
) -> ConsistencyGraph:
    """`sums` (C, 2, A) adds up the human's and the object's appearance over each class's `counts`
    (C,) training pairs. An action looks like its humans, and an interaction like both.
    """
    nodes = list_nodes(vocabulary)
    _, objs, actions, interactions = class_rows(vocabulary, nodes).T
    totals, sizes = np.zeros((len(nodes), sums.shape[2]), np.float32), np.zeros(len(nodes))
    for rows, looks in ((actions, sums[:, 0]), (objs, sums[:, 1]), (interactions, sums.mean(1))):
        np.add.at(totals, rows, looks)
        np.add.at(sizes, rows, counts)
    totals /= np.maximum(sizes, 1)[:, None]
    vectors = embed_nodes(nodes, words)
    return ConsistencyGraph(nodes, vectors, totals, connect(nodes, vectors, totals, settings))


def extend_graph(
    graph: ConsistencyGraph, added: Vocabulary, words: Words, settings: GraphSettings
) -> ConsistencyGraph:
    """With nodes for more classes. The nodes and edges that were there keep their places."""
    known = set(graph.nodes)
    new = [node for node in list_nodes(added) if node not in known]
    nodes, vectors = graph.nodes + new, np.concatenate([graph.words, embed_nodes(new, words)])
    prototypes = np.pad(graph.prototypes, ((0, len(new)), (0, 0)))
    edges = connect(nodes, vectors, prototypes, settings, first=len(known))
    return ConsistencyGraph(nodes, vectors, prototypes, np.hstack([graph.edges, edges]))
