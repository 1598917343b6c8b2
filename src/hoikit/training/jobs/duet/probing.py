"""Fitting duet's probes to what the head's held-out members still get wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hoikit.models.activations import sigmoid
from hoikit.models.duet.probes import VIEWS, Probes


class Cases(NamedTuple):
    """Questions with their answers."""

    pairs: np.ndarray  # (Q,) into the views
    verbs: np.ndarray  # (Q,) rows of the probes' weights
    folds: np.ndarray  # (Q,)
    logits: np.ndarray  # (Q,) from the member that never saw the photo
    confidence: np.ndarray  # (Q,)
    truth: np.ndarray  # (Q,)


def blank(verbs: int, width: int) -> Probes:
    return Probes(
        np.array([], str), np.zeros((1, VIEWS, width)), np.zeros((1 + verbs, VIEWS * width))
    )


def centred_on(views: np.ndarray, objects: np.ndarray, cases: Cases, verbs: int) -> Probes:
    """Probes that say nothing yet, centred on each object's likely pairs."""
    likely = np.bincount(cases.pairs, sigmoid(cases.logits) * cases.confidence, len(views))
    names = np.unique(objects)
    sums = np.array([np.tensordot(likely[objects == n], views[objects == n], 1) for n in names])
    counts = np.array([likely[objects == name].sum() for name in names])[:, None, None]
    overall = sums.sum(0) / counts.sum()
    centres = np.concatenate([(sums + 2 * overall) / (counts + 2), [overall]], dtype=np.float32)
    return Probes(names, centres, np.zeros((1 + verbs, overall.size), np.float32))


def fit_probes(
    start: Probes,
    views: np.ndarray,
    objects: np.ndarray,
    cases: Cases,
    variances: Sequence[float],
    folds: int,
) -> list[Probes]:
    """One set without each fold, and last one from every case. The logits include `start`'s part.

    Each verb's change has a normal prior, with its entry in `variances`.
    """
    weights = np.repeat(start.weights[None], folds + 1, axis=0)
    for verb in np.unique(cases.verbs[cases.verbs > 0]):
        own = Cases(*(column[cases.verbs == verb] for column in cases))
        seen = start.describe(views[own.pairs], objects[own.pairs])
        weights[:, verb] += _fit(seen, own, variances[verb - 1], folds).T
    return [start._replace(weights=fitted) for fitted in weights]


def _fit(seen: np.ndarray, cases: Cases, variance: float, folds: int) -> np.ndarray:
    """(Q, D) -> (D, folds + 1). The columns are independent, and are solved as one sum."""
    counted = cases.folds[:, None] != np.arange(folds + 1)
    truth, confidence = cases.truth[:, None], cases.confidence[:, None]
    seen = seen * np.float32(variance**0.5)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(-1, folds + 1).astype(np.float32)
        head = sigmoid(cases.logits[:, None].astype(np.float64) + seen @ change)
        chance = (head * confidence).clip(1e-9, 1 - 1e-9)
        cost = -(np.log(np.where(truth, chance, 1 - chance)) * counted).sum()
        slope = ((chance - truth) * (1 - head) / (1 - chance) * counted).astype(np.float32)
        return cost + (flat**2).sum() / 2, (seen.T @ slope).ravel() + flat

    zeros = np.zeros(seen.shape[1] * (folds + 1))
    best = minimize(loss, zeros, jac=True, method="L-BFGS-B", options={"maxiter": 25, "ftol": 1e-5})
    return best.x.reshape(-1, folds + 1) * variance**0.5
