"""Where labels go: inside the picture, apart from each other, and off what matters in it."""

from collections.abc import Sequence

import numpy as np

from hoikit import boxes

Point = tuple[float, float]
Size = tuple[int, int]
Rectangle = tuple[int, int, int, int]

_STEPS = 64  # positions tried along each side of the picture
_MOST_COVERED = 0.2  # the share of the picture that labels may hide


def place_labels(
    sizes: Sequence[Size],
    anchors: Sequence[Point],
    picture: Size,
    gap: int,
    avoid: Sequence[Sequence[float]] = (),
    reserved: Sequence[Rectangle] = (),
) -> list[Rectangle]:
    """Place labels in order, each near its anchor, and stop at the first that has no room.

    Labels keep `gap` from each other and from `reserved`. They cover a box in `avoid` only when
    the alternative is far away.
    """
    precious = np.array(avoid, float).reshape(-1, 4)
    placed: list[Rectangle] = []
    covered = 0
    for (width, height), anchor in zip(sizes, anchors, strict=True):
        covered += width * height
        if placed and covered > _MOST_COVERED * picture[0] * picture[1]:
            break
        spots = _spots((width, height), anchor, picture, gap)
        taken = np.array([*reserved, *placed]).reshape(-1, 4) + np.array([-gap, -gap, gap, gap])
        spots = spots[~boxes.intersection(spots[:, None], taken).any(axis=1)]
        if not len(spots):
            break
        x1, y1, x2, y2 = spots[_cost(spots, anchor, precious).argmin()].tolist()
        placed.append((x1, y1, x2, y2))
    return placed


def _spots(size: Size, anchor: Point, picture: Size, margin: int) -> np.ndarray:
    """(N, 4) candidates inside the picture: a grid, plus those in line with the anchor."""
    starts = []
    for side, middle, limit in zip(size, anchor, picture, strict=True):
        last = limit - margin - side
        if last < margin:
            return np.empty((0, 4), int)
        centred = np.clip(middle - side / 2, margin, last)
        starts.append(np.append(np.linspace(margin, last, _STEPS), centred).astype(int))
    xyxy = np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2)
    return np.concatenate([xyxy, xyxy + size], axis=1)


def _cost(spots: np.ndarray, anchor: Point, precious: np.ndarray) -> np.ndarray:
    """The distance to the anchor, plus a detour for each precious box that a spot hides."""
    label_area = boxes.area(spots[0])
    smaller = np.minimum(boxes.area(precious), label_area).clip(min=1)
    hidden = (boxes.intersection(spots[:, None], precious) / smaller).sum(axis=1)
    distance = np.linalg.norm(boxes.centre(spots) - anchor, axis=1)
    return distance + 3 * np.sqrt(label_area) * hidden
