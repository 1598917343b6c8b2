"""Fitting a linear probe for each taught text, as a correction to the text's own logit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hoikit.language.parsing import Phrase
from hoikit.models.activations import sigmoid
from hoikit.models.duet.answers import probed
from hoikit.models.duet.person_scorer import PersonScorer, probe_key

VARIANCE = 100.0  # of the normal prior on the weights of an attribute's probe
DOUBTED = 0.3  # the weight of an implied negative that the text says is true


class Examples(NamedTuple):
    texts: list[str]
    inputs: np.ndarray  # (V, N, E) each person's embeddings; the first is as a phrase sees them
    logits: np.ndarray  # (V, N, T) before this training
    targets: np.ndarray  # (N, T) 0, 1, or NaN where the labels are silent
    implied: np.ndarray  # (N, T) whether a target only follows from the lack of a label

    def where(self, rows: np.ndarray) -> "Examples":
        inputs, logits = self.inputs[:, rows], self.logits[:, rows]
        return Examples(self.texts, inputs, logits, self.targets[rows], self.implied[rows])


def columns(phrases: Sequence[Phrase]) -> tuple[list[Phrase], list[tuple[int, float]]]:
    """An affirmative phrase for each probe; and for each of these, its probe and its target."""
    places: dict[str, int] = {}
    affirmed: list[Phrase] = []
    meanings = []
    for phrase in phrases:
        text, negated = probed(phrase)
        if (place := places.setdefault(probe_key(text), len(places))) == len(affirmed):
            clauses = (phrase.clauses[0]._replace(negated=False),) if negated else phrase.clauses
            affirmed.append(phrase._replace(clauses=clauses))
        meanings.append((place, float(not negated)))
    return affirmed, meanings


def with_blank_probes(scorer: PersonScorer, texts: Sequence[str]) -> PersonScorer:
    parameters, new = scorer.head.parameters, [t for t in texts if not scorer.is_trained(t)]
    trained = np.array([*parameters.trained.tolist(), *new], str)
    probes = np.pad(parameters.probes, ((0, len(new)), (0, 0)))
    return PersonScorer(
        scorer.encoder, parameters._replace(trained=trained, probes=probes), scorer.known
    )


def fit_whitening(embeddings: np.ndarray, shrinkage: float = 1 / 16) -> np.ndarray:
    """From many people's (N, E): a map that evens out their variance, and keeps its total."""
    values, vectors = np.linalg.eigh(np.cov(embeddings.T))
    gains = (shrinkage + values / values.mean()) ** -0.5
    gains *= (values.sum() / (values * gains**2).sum()) ** 0.5
    return ((vectors * gains) @ vectors.T)[np.triu_indices(len(values))].astype(np.float16)


def _square(triangle: np.ndarray, size: int) -> np.ndarray:
    matrix = np.eye(size, dtype=np.float32)
    if len(triangle):
        rows, others = np.triu_indices(size)
        matrix[rows, others] = matrix[others, rows] = triangle
    return matrix


def _logistic(
    inputs: np.ndarray, before: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Coefficients (E + 1,) under a standard normal prior, the bias last."""
    rows = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = before + rows @ coefficients.astype(np.float32)
        cost = weights @ (np.logaddexp(0, logits) - targets * logits)
        gradient = (weights * (sigmoid(logits) - targets)).astype(np.float32) @ rows
        return cost + coefficients @ coefficients / 2, gradient + coefficients

    zeros = np.zeros(rows.shape[1])
    return minimize(loss, zeros, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x


def taught(scorer: PersonScorer, examples: Examples, variance: float = VARIANCE) -> PersonScorer:
    """A text that had a probe goes on from it.

    An activity shapes the whole embedding, and gains from whitening and from a wider prior. An
    attribute's trace is faint, and both would drown it in noise.
    """
    scorer = with_blank_probes(scorer, examples.texts)
    parameters = scorer.head.parameters
    mean = parameters.mean if parameters.mean.any() else examples.inputs.mean((0, 1))
    whitening, probes = _square(parameters.whitening, len(mean)), parameters.probes.copy()
    centred = (examples.inputs - mean).astype(np.float32)
    whitened, views = centred @ whitening, len(centred)
    shares = scorer.prepare(examples.texts).activity_share
    for column, (text, share) in enumerate(zip(examples.texts, shares, strict=True)):
        probe, before = probes[scorer.probe_rows[probe_key(text)]], examples.logits[..., column]
        targets = examples.targets[:, column]
        # Labels are seldom complete, and an attribute goes with any other label.
        doubted = examples.implied[:, column] & ((before > 0) != (targets == 1))
        weights = np.where(doubted, DOUBTED * share, 1) * ~np.isnan(targets) / views
        rows, deviation = weights.any(0), (variance * (1 + 2 * share)) ** 0.5
        mixed = (1 - share / 2) * centred[:, rows] + share / 2 * whitened[:, rows]
        fitted = _logistic(
            deviation * np.concatenate(mixed), before[:, rows].ravel(),
            np.tile(targets[rows], views), weights[:, rows].ravel(),
        )  # fmt: skip
        change = deviation * fitted[:-1]
        probe += np.append((1 - share / 2) * change + share / 2 * whitening @ change, fitted[-1])
    return PersonScorer(scorer.encoder, parameters._replace(mean=mean, probes=probes), scorer.known)
