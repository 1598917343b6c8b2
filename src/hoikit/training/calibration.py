"""From held-out predictions to scores that are probabilities, and to a default threshold."""

import numpy as np

from hoikit.models.activations import sigmoid

LEAST_HITS = 20  # fewer right answers than this say too little to fit to


def fit_logistic(logits: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """Platt scaling by Newton's method, pulled gently towards no change: (slope, shift)."""
    identity = np.array([1.0, 0.0])
    line, inputs = identity.copy(), np.column_stack([logits, np.ones_like(logits)])
    for _ in range(100):
        chance = sigmoid(inputs @ line)
        gradient = inputs.T @ (chance - correct) + (line - identity)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + np.eye(2)
        line -= np.linalg.solve(curvature, gradient).clip(-0.2, 0.2)
    return max(float(line[0]), 0.1), float(line[1])  # a ranking is never reversed


def choose_threshold(scores: np.ndarray, correct: np.ndarray, precision: float) -> float:
    """The lowest of 0.30, 0.31, ... 0.80 above which this share is right."""
    for threshold in np.arange(30, 81) / 100:
        shown = correct[scores >= threshold]
        if shown.sum() >= LEAST_HITS and shown.mean() >= precision:
            return float(threshold)
    return 0.5
