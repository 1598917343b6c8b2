"""The head's answers on labelled photos: as scenes, and as cases for the probes to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit.inference.backends.pytorch import runner
from hoikit.models.activations import sigmoid
from hoikit.models.duet.config import Calibration
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.phrasebook import Phrasebook
from hoikit.models.duet.predictor import Answers, ask, decode
from hoikit.models.duet.probes import Probes, views_of
from hoikit.scene import Scene
from hoikit.training.jobs.duet.probing import Cases
from hoikit.training.jobs.duet.samples import Item

UNLIKELY = 0.01  # a wrong answer that is less likely than this has nothing to teach a probe
MOST_PHOTOS = 10_000  # bounds the memory that probes are fitted in


class Examiner(NamedTuple):
    head: PairHead
    book: Phrasebook
    scoring: Calibration

    def _answers(self, item: Item, probes: Probes | None, held_out: bool) -> tuple[Sample, Answers]:
        sample = item.sample(self.book)
        answers = ask(runner(self.head), probes, sample, self.book, self.head.shape)
        if held_out:
            answers = answers._replace(logits=answers.logits[[item.fold]])
        return sample, answers

    def scene(self, item: Item, probes: Probes | None, held_out: bool) -> Scene:
        """By every member, or by the one that left this photo out."""
        sample, answers = self._answers(item, probes, held_out)
        prediction = decode(sample.features, answers, self.book, self.scoring)
        return prediction.scene(item.scene.image, *sample.size, 1e-6 if held_out else 0)

    def cases(
        self, items: Sequence[Item], probes: Probes | None
    ) -> tuple[np.ndarray, np.ndarray, Cases] | None:
        """The views (P, VIEWS, E) and the object (P,) of each pair that has a case, and the
        cases.
        """
        verbs, columns = np.unique(self.book.verbs, return_inverse=True)
        views, objects, cases, count = [], [], [], 0
        for item in items[:: len(items) // MOST_PHOTOS + 1]:
            (features, *_), (pairs, classes, (logits,)) = self._answers(item, probes, held_out=True)
            right, judged = item.answers(features, tuple(verbs))
            truth = right[pairs, columns[classes]]
            confidence = features.scores[features.pairs[pairs]].prod(1)
            kept = judged[pairs] & ((truth > 0) | (sigmoid(logits) * confidence > UNLIKELY))
            if kept.any():
                used, rows = np.unique(pairs[kept], return_inverse=True)
                views.append(views_of(features, used))
                objects.append(features.labels[features.pairs[used, 1]])
                facts = self.book.own[classes], np.full(len(pairs), item.fold), logits, confidence
                cases.append((rows + count, *(column[kept] for column in (*facts, truth))))
                count += len(used)
        if not cases:
            return None
        joined = Cases(*map(np.concatenate, zip(*cases, strict=True)))
        return np.concatenate(views), np.concatenate(objects), joined
