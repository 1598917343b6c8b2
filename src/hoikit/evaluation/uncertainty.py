"""How much a figure would move on other photos: the bootstrap, over images."""

from collections.abc import Sequence

import numpy as np

from hoikit.evaluation.ranking import Outcome
from hoikit.progress import track


def resample(outcomes: Sequence[Outcome], images: int, count: int) -> np.ndarray:
    """(count, outcomes, means). All outcomes share each draw, so their differences are paired."""
    random = np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(images, size=images), minlength=images)
        for _ in track(range(count), "Resampling")
    )
    figures = [[[*outcome.figures(draw).values()] for outcome in outcomes] for draw in draws]
    return np.array(figures, float)  # None, for a draw with none of a mean's classes, becomes NaN


def interval(values: np.ndarray) -> list[float] | None:
    """The middle 95%."""
    values = values[~np.isnan(values)]
    return np.percentile(values, [2.5, 97.5]).tolist() if len(values) else None
