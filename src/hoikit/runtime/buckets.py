"""Pad inputs to a few lengths, because OpenVINO keeps megabytes for every shape that it meets."""

import numpy as np


def bucket(count: int, steps: int = 2) -> int:
    """The next of `steps` lengths in each doubling: 2, 3, 4, 6, 8, 12 and so on for two."""
    unit = max((1 << count.bit_length()) // (2 * steps), 1)
    return -(-count // unit) * unit


def padded(array: np.ndarray, length: int, value: int = 0) -> np.ndarray:
    """With further rows of this value."""
    return np.pad(
        array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1), constant_values=value
    )
