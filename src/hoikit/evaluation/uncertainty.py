"""How much a figure would move on other photos, by resampling the images.

A resample is a random half of them, which varies around the whole as the whole does around the
truth. Drawing with replacement finds too little spread in a class with few
labels, and its intervals held the true value only nine times in ten.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from hoikit.evaluation.ranking import Outcome
from hoikit.progress import track


def resample(outcomes: Sequence[Outcome], images: int, count: int) -> np.ndarray:
    """(count, outcomes, means). All outcomes share each draw, so their differences are paired."""
    random = np.random.default_rng(0)
    draws = (random.permutation(images) % 2 == 0 for _ in track(range(count), "Resampling"))
    figures = [[[*outcome.figures(draw).values()] for outcome in outcomes] for draw in draws]
    return np.array(figures, float)  # None, for a draw with none of a mean's classes, becomes NaN


def interval(figure: float | None, draws: np.ndarray, least: float = 0) -> list[float] | None:
    """95%, around the figure itself.

    Only the draws' spread is used. Their own middle lies too high, since interpolated AP runs high
    on fewer labels.
    """
    if figure is None or len(draws := draws[~np.isnan(draws)]) < 2:
        return None
    reach = NormalDist().inv_cdf(0.975) * float(draws.std(ddof=1))
    return [max(figure - reach, least), min(figure + reach, 100.0)]
