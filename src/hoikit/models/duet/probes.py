"""A linear probe for each verb, on how a pair's regions differ from others with the same object.

A few hundred photos overfit any network on these embeddings. A probe is convex and has a prior, so
it learns as much as its verb's photos can bear, and leaves every other verb alone.
"""

from typing import NamedTuple

import numpy as np

from hoikit.models.duet.features import Features

VIEWS = 3  # the person, the object and their union


def views_of(features: Features, pairs: np.ndarray) -> np.ndarray:
    """(p, VIEWS, E) for these rows of the image's pairs."""
    assert features.regions is not None
    rows = np.column_stack([features.pairs[pairs], len(features.boxes) + pairs])
    return features.regions[1 + rows]


class Probes(NamedTuple):
    objects: np.ndarray  # (K,) names
    centres: np.ndarray  # (K + 1, VIEWS, E) of each object's pairs, and last of all pairs
    weights: np.ndarray  # (1 + V, VIEWS * E) a row of zeros, then one for each verb

    def describe(self, views: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Views (p, VIEWS, E) and the objects' names (p,) -> unit vectors (p, VIEWS * E)."""
        rows = np.column_stack([objects[:, None] == self.objects, np.ones(len(objects))]).argmax(1)
        centred = views.astype(np.float32) - self.centres[rows]
        centred /= np.linalg.norm(centred, axis=2, keepdims=True).clip(min=1e-6) * VIEWS**0.5
        return centred.reshape(len(views), -1)

    def __call__(self, features: Features, pairs: np.ndarray, verbs: np.ndarray) -> np.ndarray:
        """What to add to the logit of each question (Q,), given its pair and its verb's row."""
        if features.regions is None or not len(pairs):
            return np.zeros(len(pairs), np.float32)
        (pairs, rows), (verbs, columns) = (
            np.unique(x, return_inverse=True) for x in (pairs, verbs)
        )
        seen = self.describe(views_of(features, pairs), features.labels[features.pairs[pairs, 1]])
        # Not a matrix product, which would wake BLAS's threads to spin beside the networks'.
        return np.einsum("pe,ve->pv", seen, self.weights[verbs])[rows, columns]
