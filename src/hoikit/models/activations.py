"""NumPy twins of the activations that decoding needs."""

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def log_odds(probability: np.ndarray) -> np.ndarray:
    probability = probability.astype(np.float64).clip(1e-30, 1 - 1e-9)
    return np.log(probability) - np.log1p(-probability)


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
