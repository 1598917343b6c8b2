"""What matching leaves for any protocol: judged predictions in rank order, and means over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hoikit.boxes import pair_iou
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.average_precision import Curves
from hoikit.evaluation.matching import claim, nearest, rank

MIN_IOU = 0.5

Measure = Callable[[Curves], np.ndarray]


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
    label_boxes: np.ndarray  # (L, 2, 4); all zeros stand for no object
    claimed: np.ndarray  # (L,) whether a prediction found it

    @cached_property
    def positives(self) -> np.ndarray:
        return np.bincount(self.label_classes, minlength=len(self.names))

    def curves(
        self, image_weights: np.ndarray | None = None, kept: np.ndarray | None = None
    ) -> Curves:
        """`image_weights` says how often each image counts, or `kept` (N,) which predictions do."""
        (rows, places, starts), positives = self._hits, self.positives
        weights = np.ones(len(self.classes), bool) if kept is None else kept
        if image_weights is not None:
            weights = image_weights.take(self.found.images)
            positives = np.bincount(
                self.label_classes, image_weights[self.label_images], len(self.names)
            )
        ranks, hits = (
            np.append(0, each.cumsum(dtype=np.int32)) for each in (weights, weights[rows])
        )
        return Curves(
            self.classes[rows],
            hits[self._bounds[1]] - hits[self._bounds[0]],
            ranks[places + 1] - ranks[starts],
            positives,
        )

    def measure(self, function: Measure) -> np.ndarray:
        """(C,) of AP or recall; NaN for a class with no positives."""
        return function(self.curves())

    def counted_at(self, rows: np.ndarray) -> np.ndarray:
        """The rows at which these true positives count."""
        return rows

    @cached_property
    def _hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each true positive's row, the row that it counts at, and its class's first row."""
        rows = np.flatnonzero(self.correct)
        return rows, self.counted_at(rows), np.searchsorted(self.classes, self.classes[rows])

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The true positives before each one's class, and up to where it counts."""
        rows, places, starts = self._hits
        return np.searchsorted(rows, starts), np.searchsorted(rows, places, "right")


class Labels(NamedTuple):
    """The positives."""

    images: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray


def ranked(
    names: Sequence[str],
    found: Pairs,
    classes: np.ndarray,
    target: np.ndarray,
    close: np.ndarray,
    labels: Labels,
) -> Ranking:
    """Let the best close prediction claim each target, which is a row of `labels`."""
    order = rank(classes, found.scores, found.images)
    correct, claimed = claim(order, target, close), np.zeros(len(labels.images), bool)
    claimed[target[correct]] = True
    verdicts = classes[order], correct[order], close[order]
    return Ranking(names, found.where(order), *verdicts, *labels, claimed)


def labels_of(truth: Pairs, number: Callable[[Any], int]) -> Labels:
    return Labels(truth.images, truth.map_classes(number), truth.pair_boxes(np.arange(len(truth))))


def match_pairs(
    truth: Pairs, found: Pairs, names: Sequence[str], number: Callable[[Any], int]
) -> Ranking:
    """Match on both boxes within each image and class. `number` gives a class's position in
    `names`, or -1 to leave it out.
    """
    truth, found = (pairs.where(pairs.map_classes(number) >= 0) for pairs in (truth, found))
    labels, classes = labels_of(truth, number), found.map_classes(number)
    target, iou = nearest(
        found.images.astype(np.int64) * len(names) + classes,
        labels.images.astype(np.int64) * len(names) + labels.classes,
        lambda rows, others: pair_iou(found.pair_boxes(rows), labels.boxes.take(others, axis=0)),
    )
    return ranked(names, found, classes, target, iou >= MIN_IOU, labels)


class Mean(NamedTuple):
    """A figure that a protocol reports: one measure, averaged over some of a ranking's classes."""

    ranking: Ranking
    measure: Measure
    weights: np.ndarray  # (C,) usually 1 for the classes that count, and 0 for the rest
    absent: float = np.nan  # the AP of a class without positives; NaN leaves it out

    @property
    def scored(self) -> np.ndarray:
        """(C,) the classes that count, and have positives."""
        return (self.weights > 0) & (self.ranking.positives > 0)

    def of(self, values: np.ndarray) -> float | None:
        # A class that only a resample lacks is left out either way.
        values = np.where(self.ranking.positives > 0, values, self.absent)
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

    @property
    def headline(self) -> Mean:
        return next(iter(self.means.values()))

    def figures(self, image_weights: np.ndarray | None = None) -> dict[str, float | None]:
        needed = {(mean.ranking, mean.measure) for mean in self.means.values()}
        curves = {ranking: ranking.curves(image_weights) for ranking in {r for r, _ in needed}}
        values = {(ranking, measure): measure(curves[ranking]) for ranking, measure in needed}
        return {name: m.of(values[m.ranking, m.measure]) for name, m in self.means.items()}


def by_name(ranking: Ranking, measure: Measure, counted: np.ndarray) -> dict[str, float]:
    values = zip(ranking.names, ranking.measure(measure).tolist(), counted, strict=True)
    return {name: value for name, value, keep in values if keep}
