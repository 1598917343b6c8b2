"""What matching leaves for any protocol: judged predictions in rank order, and means over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hoikit.boxes import pair_iou
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.matching import claim, nearest, rank

MIN_IOU = 0.5

Measure = Callable[[np.ndarray, np.ndarray, float], float]


@dataclass(frozen=True, eq=False)
class Ranking:
    """Predictions by class, then by falling score, each with its verdict."""

    names: Sequence[str]  # (C,)
    found: Pairs  # (N,)
    classes: np.ndarray  # (N,) ascending
    correct: np.ndarray  # (N,)
    close: np.ndarray  # (N,) right, or wrong only because its label was taken
    label_images: np.ndarray  # (L,) for each positive
    label_classes: np.ndarray  # (L,)

    @cached_property
    def positives(self) -> np.ndarray:
        return np.bincount(self.label_classes, minlength=len(self.names))

    def curves(self, weights: np.ndarray | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each class's (hits, ranks). `weights` says how often each prediction counts."""
        places, starts, cuts = self._hits
        if weights is None:
            weights = np.ones(len(self.classes), np.int32)
        ranks = np.concatenate([[0], weights.cumsum()])
        hits = np.concatenate([[0], weights[places].cumsum()])
        return [
            (hits[low + 1 : high + 1] - hits[low], ranks[places[low:high] + 1] - ranks[start])
            for start, low, high in zip(starts, cuts, cuts[1:], strict=False)
        ]

    def measure(self, function: Measure, image_weights: np.ndarray | None = None) -> np.ndarray:
        """(C,) of AP or recall; NaN for a class with no positives."""
        weights, positives = None, self.positives
        if image_weights is not None:
            weights = image_weights[self.found.images]
            labels = image_weights[self.label_images]
            positives = np.bincount(self.label_classes, labels, len(self.names))
        curves = zip(self.curves(weights), positives.tolist(), strict=True)
        return np.array([function(*curve, count) if count else np.nan for curve, count in curves])

    @cached_property
    def _hits(self) -> tuple[np.ndarray, list[int], list[int]]:
        places = np.flatnonzero(self.correct)
        starts = np.searchsorted(self.classes, np.arange(len(self.names) + 1))
        return places, starts.tolist(), np.searchsorted(places, starts).tolist()


def ranked(
    names: Sequence[str],
    found: Pairs,
    classes: np.ndarray,
    target: np.ndarray,
    close: np.ndarray,
    labels: tuple[np.ndarray, np.ndarray],
) -> Ranking:
    """Let the best close prediction claim each target. `labels` is (images, classes)."""
    order = rank(classes, found.scores, found.images)
    correct = claim(order, target, close)
    return Ranking(names, found.where(order), classes[order], correct[order], close[order], *labels)


def match_pairs(
    truth: Pairs,
    found: Pairs,
    names: Sequence[str],
    number: Callable[[Any], int],
    same_object: bool = False,
) -> Ranking:
    """Match on both boxes within each image and class. `number` gives a class's position in
    `names`, or -1 to leave it out. With `same_object`, the objects' labels must agree too.
    """
    truth, found = (pairs.where(pairs.map_classes(number) >= 0) for pairs in (truth, found))
    keys: dict[Any, int] = {}
    for item in truth.classes + found.classes:
        keys.setdefault(item if same_object else number(item), len(keys))

    def groups(pairs: Pairs) -> np.ndarray:
        group = pairs.map_classes(lambda item: keys[item if same_object else number(item)])
        return pairs.images.astype(np.int64) * len(keys) + group

    target, iou = nearest(
        groups(found),
        groups(truth),
        lambda rows, labels: pair_iou(found.pair_boxes(rows), truth.pair_boxes(labels)),
    )
    labels = truth.images, truth.map_classes(number)
    return ranked(names, found, found.map_classes(number), target, iou >= MIN_IOU, labels)


class Mean(NamedTuple):
    """A figure that a protocol reports: one measure, averaged over some of a ranking's classes."""

    ranking: Ranking
    measure: Measure
    weights: np.ndarray  # (C,) usually 1 for the classes that count, and 0 for the rest

    def of(self, values: np.ndarray) -> float | None:
        """Classes with no positives have no AP, and are left out."""
        counted = (self.weights > 0) & ~np.isnan(values)
        weights = self.weights[counted].astype(float)
        total = sum((values[counted] * weights).tolist())
        return total / float(weights.sum()) if len(weights) else None


@dataclass
class Outcome:
    means: dict[str, Mean]  # by dotted place in the result; the first is the headline
    details: dict[str, Any]  # the rest of the result, by dotted place
    training_pairs: Sequence[int] | None = None  # for the headline's classes, if they are known
    notes: list[str] = field(default_factory=list)

    def figures(self, image_weights: np.ndarray | None = None) -> dict[str, float | None]:
        needed = {(mean.ranking, mean.measure) for mean in self.means.values()}
        values = {key: key[0].measure(key[1], image_weights) for key in needed}
        return {name: m.of(values[m.ranking, m.measure]) for name, m in self.means.items()}


def by_name(ranking: Ranking, measure: Measure, counted: np.ndarray) -> dict[str, float]:
    values = zip(ranking.names, ranking.measure(measure).tolist(), counted, strict=True)
    return {name: value for name, value, keep in values if keep}
