"""A linear probe for each verb, on pair embeddings that are centred by their object's mean.

A few hundred photos overfit any network on these embeddings. A probe is convex and has a Gaussian
prior, so it learns as much as its verb's photos allow, and changes no other verb.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit.models.duet.features import Features
from hoikit.models.folder import read_arrays, write_arrays

FILE = "probes.safetensors"
REGIONS = 3  # the person, the object and their union


class Probes(NamedTuple):
    objects: np.ndarray  # (K,) names
    centres: np.ndarray  # (K + 1, REGIONS, E) of each object's pairs, and last of all pairs
    weights: np.ndarray  # (1 + V, REGIONS * E) a row of zeros, then one for each verb

    @classmethod
    def read(cls, folder: Path) -> "Probes":
        arrays = read_arrays(folder / FILE)
        return cls(arrays["objects"], *(arrays[n].astype(np.float32) for n in cls._fields[1:]))

    def write(self, folder: Path) -> None:
        halved = {name: getattr(self, name).astype(np.float16) for name in self._fields[1:]}
        write_arrays(folder / FILE, halved | {"objects": self.objects})

    def normalise(self, embeddings: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Pair embeddings (p, REGIONS, E) and their objects' names -> unit (p, REGIONS * E)."""
        rows = np.column_stack([objects[:, None] == self.objects, np.ones(len(objects))]).argmax(1)
        centred = embeddings.astype(np.float32) - self.centres[rows]
        centred /= np.linalg.norm(centred, axis=2, keepdims=True).clip(min=1e-6) * REGIONS**0.5
        return centred.reshape(len(embeddings), -1)

    def __call__(
        self, features: Features, pair_ids: np.ndarray, verb_ids: np.ndarray
    ) -> np.ndarray:
        """What to add to the logit of each candidate (Q,)."""
        if features.image_embedding is None or not len(pair_ids):
            return np.zeros(len(pair_ids), np.float32)
        (pairs, rows), (verbs, columns) = (
            np.unique(x, return_inverse=True) for x in (pair_ids, verb_ids)
        )
        unit = self.normalise(
            features.pair_embeddings(pairs), features.labels[features.pairs[pairs, 1]]
        )
        # Not a matrix product, which would wake BLAS's threads to spin beside the networks'.
        return np.einsum("pe,ve->pv", unit, self.weights[verbs])[rows, columns]
