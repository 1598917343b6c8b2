"""Fitting duet's probes to what the head's held-out members still get wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hoikit.models.activations import sigmoid
from hoikit.models.duet.probes import REGIONS, Probes


class Examples(NamedTuple):
    """Candidates with their targets."""

    pairs: np.ndarray  # (Q,) into the embeddings
    verbs: np.ndarray  # (Q,) rows of the probes' weights
    folds: np.ndarray  # (Q,)
    logits: np.ndarray  # (Q,) from the member that never saw the photo
    confidence: np.ndarray  # (Q,)
    targets: np.ndarray  # (Q,)


def blank(verbs: int, dim: int) -> Probes:
    return Probes(
        np.array([], str), np.zeros((1, REGIONS, dim)), np.zeros((1 + verbs, REGIONS * dim))
    )


def centred_on(
    embeddings: np.ndarray, objects: np.ndarray, examples: Examples, verbs: int
) -> Probes:
    """Probes with zero weights, centred on each object's likely pairs."""
    likely = np.bincount(
        examples.pairs, sigmoid(examples.logits) * examples.confidence, len(embeddings)
    )
    names = np.unique(objects)
    sums = np.array(
        [np.tensordot(likely[objects == n], embeddings[objects == n], 1) for n in names]
    )
    counts = np.array([likely[objects == name].sum() for name in names])[:, None, None]
    overall = sums.sum(0) / counts.sum()
    centres = np.concatenate([(sums + 2 * overall) / (counts + 2), [overall]], dtype=np.float32)
    return Probes(names, centres, np.zeros((1 + verbs, overall.size), np.float32))


def fit_probes(
    start: Probes,
    embeddings: np.ndarray,
    objects: np.ndarray,
    examples: Examples,
    variances: Sequence[float],
    folds: int,
) -> list[Probes]:
    """One set without each fold, and last one from them all. The logits include `start`'s part.

    Each verb's change has a normal prior, with its entry in `variances`.
    """
    weights = np.repeat(start.weights[None], folds + 1, axis=0)
    for verb in np.unique(examples.verbs[examples.verbs > 0]):
        chosen = Examples(*(column[examples.verbs == verb] for column in examples))
        inputs = start.normalise(embeddings[chosen.pairs], objects[chosen.pairs])
        weights[:, verb] += _fit(inputs, chosen, variances[verb - 1], folds).T
    return [start._replace(weights=fitted) for fitted in weights]


def _fit(inputs: np.ndarray, examples: Examples, variance: float, folds: int) -> np.ndarray:
    """(Q, D) -> (D, folds + 1). The columns are independent, and are solved as one sum."""
    mask = examples.folds[:, None] != np.arange(folds + 1)
    targets, confidence = examples.targets[:, None], examples.confidence[:, None]
    inputs = inputs * np.float32(variance**0.5)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(-1, folds + 1).astype(np.float32)
        prob = sigmoid(examples.logits[:, None].astype(np.float64) + inputs @ change)
        score = (prob * confidence).clip(1e-9, 1 - 1e-9)
        cost = -(np.log(np.where(targets, score, 1 - score)) * mask).sum()
        gradient = ((score - targets) * (1 - prob) / (1 - score) * mask).astype(np.float32)
        return cost + (flat**2).sum() / 2, (inputs.T @ gradient).ravel() + flat

    zeros = np.zeros(inputs.shape[1] * (folds + 1))
    best = minimize(loss, zeros, jac=True, method="L-BFGS-B", options={"maxiter": 25, "ftol": 1e-5})
    return best.x.reshape(-1, folds + 1) * variance**0.5
