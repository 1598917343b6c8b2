"""RoIAlign (He et al., 2017), averaged over its bins, in NumPy so that every back end shares it."""

import numpy as np

BINS = 7


def _weights(low: np.ndarray, high: np.ndarray, cells: int) -> np.ndarray:
    """How much each cell along one axis adds to a box's mean: (N,) in 0..1 -> (N, cells)."""
    start, length = low * cells - 0.5, (high - low) * cells  # a cell's value sits at its centre
    counts = BINS * np.maximum(np.ceil(length / BINS), 1)[:, None]  # a sample a cell, in every bin
    steps = np.arange(counts.max(initial=1))
    places = (start[:, None] + (steps + 0.5) / counts * length[:, None]).clip(0, cells - 1)
    bilinear = (1 - np.abs(places[..., None] - np.arange(cells))).clip(min=0)
    return (bilinear * ((steps < counts) / counts)[..., None]).sum(1)


def mean_roi_align(features: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A map (C, h, w) and boxes (N, 4) in 0..1 -> (N, C).

    Bilinear sampling and averaging both separate by axis, so this is one matrix product.
    """
    channels, rows, columns = features.shape
    x1, y1, x2, y2 = boxes.T
    weights = _weights(y1, y2, rows)[:, :, None] * _weights(x1, x2, columns)[:, None]
    flat = weights.reshape(len(boxes), rows * columns).astype(np.float32)
    return flat @ features.reshape(channels, -1).T
