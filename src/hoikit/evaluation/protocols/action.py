"""The action protocol: AP for each phrase, over the labelled people.

A person's score is that of the best prediction whose box reaches IoU 0.5 with theirs. Predictions
on anybody else are ignored. AP is not interpolated, and equal scores share one precision.
"""

from dataclasses import dataclass

import msgspec
import numpy as np

from hoikit.boxes import iou
from hoikit.errors import HoikitError
from hoikit.evaluation.average_precision import plain_ap
from hoikit.evaluation.inputs import Predictions, Truth
from hoikit.evaluation.matching import rank
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.ranking import MIN_IOU, Mean, Outcome, Ranking, by_name
from hoikit.scene import Interaction, Scene

THRESHOLD = 0.5  # for precision and recall


@dataclass(frozen=True, eq=False)
class TiedRanking(Ranking):
    def counted_at(self, rows: np.ndarray) -> np.ndarray:
        """Each true positive counts at the end of its run of equal scores."""
        changes = (np.diff(self.found.scores) != 0) | (np.diff(self.classes) != 0)
        ends = np.append(np.flatnonzero(changes), len(self.classes) - 1)
        return ends[np.searchsorted(ends, rows)]


class Action(Protocol):
    options = ("photos",)

    def __init__(self, truth: Truth, options: Options) -> None:
        super().__init__(truth, options)
        labels, self.photos = self.labels, options.photos
        if not len(labels):
            raise HoikitError(f"{truth.source}: labels no action")
        self.names = sorted({verb for verb, _ in labels.classes})
        self.numbers = {name: number for number, name in enumerate(self.names)}
        keys = labels.images if self.photos else labels.ends[:, 0]
        _, first, people = np.unique(keys, return_index=True, return_inverse=True)
        self.images, self.boxes = labels.images[first], labels.boxes[labels.ends[first, 0]]
        self.does = np.zeros((len(first), len(self.names)), bool)
        self.does[people, labels.map_classes(lambda name: self.numbers[name[0]])] = True

    @staticmethod
    def restate(scene: Scene) -> Scene:
        """A prediction answers its phrase, or else its verb if it has no object."""
        answers = [
            Interaction(link.person, link.phrase, None, link.score) if link.phrase else link
            for link in scene.interactions
        ]
        return msgspec.structs.replace(scene, interactions=answers)

    def score(self, predictions: Predictions) -> Outcome:
        found = predictions.known(self.truth, lambda c: c[1] is None and c[0] in self.numbers)
        dropped = len(predictions.pairs) - len(found)
        # Each prediction meets every labelled person of its image.
        first, last = (
            np.searchsorted(self.images, found.images, side) for side in ("left", "right")
        )
        rows, people, waiting = [np.zeros(0, int)], [np.zeros(0, int)], np.arange(len(found))
        while len(waiting := waiting[first[waiting] < last[waiting]]):
            ious = iou(found.boxes[found.ends[waiting, 0]], self.boxes[first[waiting]])
            rows.append(waiting[self.photos | (ious >= MIN_IOU)])
            people.append(first[rows[-1]])
            first[waiting] += 1
        found, person = found.where(np.concatenate(rows)), np.concatenate(people)
        classes = found.map_classes(lambda name: self.numbers.get(name[0], -1))
        order = rank(classes, found.scores, found.images)
        best = np.unique((person * len(self.names) + classes)[order], return_index=True)[1]
        order = order[np.sort(best)]
        correct, (doers, deeds) = self.does[person, classes][order], np.nonzero(self.does)
        ranking = TiedRanking(
            self.names,
            found.where(order),
            classes[order],
            correct,
            correct,
            self.images[doers],
            deeds,
            np.stack([self.boxes[doers], 0 * self.boxes[doers]], axis=1),
            np.isin(doers * len(self.names) + deeds, (person * len(self.names) + classes)[order]),
        )
        shown, counted = correct[ranking.found.scores >= THRESHOLD], ranking.positives > 0
        details = {
            "per_class": by_name(ranking, plain_ap, counted),
            "positives": dict(zip(self.names, ranking.positives.tolist(), strict=True)),
            "precision": 100 * int(shown.sum()) / max(len(shown), 1),
            "recall": 100 * int(shown.sum()) / len(doers),
            "dropped.outside_vocabulary": dropped,
        }
        return Outcome({"mean": Mean(ranking, plain_ap, counted)}, details)
