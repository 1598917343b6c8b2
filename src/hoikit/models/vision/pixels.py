"""From a photo to the arrays that the networks take."""

from functools import lru_cache

import numpy as np
from PIL import Image

STRIDE = 32
LEAST_SCORE = 0.05  # no detector reports a box below this


def is_saturated(scores: np.ndarray) -> bool:
    """Whether hardly any of a DETR's queries (Q,) is left for the background, as in a crowd."""
    return bool((scores > 0.1).mean() >= 0.95)


def fit(width: int, height: int, short_side: int, long_side: int) -> tuple[int, int]:
    """The size to scale a photo to, in whole cells of the backbone's last feature map.

    Stretching by up to half a cell avoids padding, and keeps the number of shapes small.
    """
    scale = min(short_side / min(width, height), long_side / max(width, height)) / STRIDE
    return max(round(width * scale), 1) * STRIDE, max(round(height * scale), 1) * STRIDE


def resize(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """(1, H, W, 3) bytes. The networks normalise them themselves."""
    return np.array(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3))[None]


@lru_cache(maxsize=64)
def sine_positions(rows: int, columns: int, width: int = 256) -> np.ndarray:
    """DETR's position code for a feature map: (rows, columns, width).

    It is an input, not part of the network, because 16-bit angles would blur it.
    """
    periods = 10000 ** (np.arange(width // 4) / (width // 4))

    def code(count: int) -> np.ndarray:
        angles = (np.arange(1, count + 1) / count * 2 * np.pi)[:, None] / periods
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(count, -1)

    y, x = np.broadcast_arrays(code(rows)[:, None], code(columns)[None])
    return np.concatenate([y, x], axis=-1, dtype=np.float32)


def detr_inputs(image: Image.Image, size: tuple[int, int], width: int) -> tuple[np.ndarray, ...]:
    """Pixels (1, H, W, 3) and positions (1, cells, width) for a DETR of that width."""
    positions = sine_positions(size[1] // STRIDE, size[0] // STRIDE, width)
    return resize(image, size), positions.reshape(1, -1, width)


def coverage(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The share of each grid cell inside each box: (N, 4) in 0..1 -> (N, rows * columns)."""

    def along(low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
        cells = np.arange(count)
        start, stop = low[:, None] * count, high[:, None] * count
        return (np.minimum(stop, cells + 1) - np.maximum(start, cells)).clip(min=0)

    x1, y1, x2, y2 = boxes.T
    shares = along(y1, y2, rows)[:, :, None] * along(x1, x2, columns)[:, None]
    return shares.reshape(len(boxes), rows * columns).astype(np.float32)
