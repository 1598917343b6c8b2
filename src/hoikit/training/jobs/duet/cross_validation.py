"""Out-of-fold predictions: each photo scored by the member of the ensemble that never saw it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit.models.activations import sigmoid
from hoikit.models.duet.classes import Classes
from hoikit.models.duet.config import Calibration
from hoikit.models.duet.decoding import Candidates, decode, run_head
from hoikit.models.duet.features import Features
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.probes import Probes
from hoikit.runtime.pytorch import runner
from hoikit.scene import Scene
from hoikit.training.jobs.duet import probing
from hoikit.training.jobs.duet.dataset import Dataset, Item

EASY = 0.01  # a negative that scores below this has nothing to teach a probe
MAX_PHOTOS = 10_000  # bounds the memory that probes are fitted in


class CrossValidation(NamedTuple):
    head: PairHead
    classes: Classes
    dataset: Dataset
    calibration: Calibration

    def _run(
        self, item: Item, scale_index: int, probes: Probes | None, held_out: bool
    ) -> tuple[Features, Candidates]:
        sample = self.dataset.sample(item, scale_index)
        found = run_head(runner(self.head), probes, sample, self.classes, self.head.shape)
        logits = found.logits[[item.fold]] if held_out else found.logits
        return sample.features, found._replace(logits=logits)

    def predict(self, item: Item, probes: Probes | None, held_out: bool = True) -> Scene:
        """Without `held_out`, by the whole ensemble."""
        found = decode(*self._run(item, 0, probes, held_out), self.classes, self.calibration)
        return found.scene(item.scene.image, item.scene.width, item.scene.height, 1e-6 * held_out)

    def fit_probes(self, start: Probes | None, variances: np.ndarray) -> Sequence[Probes | None]:
        """One set without each fold, and last one from every photo."""
        shape = self.head.shape
        verbs, columns = np.unique(self.classes.verbs, return_inverse=True)
        folds, embeddings, objects, rows, count = shape.head.members, [], [], [], 0
        views = [
            (item, scale_index)
            for item in self.dataset.items
            for scale_index in range(len(item.paths))
        ]
        for item, scale_index in views[:: len(views) // MAX_PHOTOS + 1] if shape.verbs else ():
            features, (pair_ids, class_ids, (logits,)) = self._run(
                item, scale_index, start, held_out=True
            )
            targets, valid_mask = item.targets(features, tuple(verbs))
            labels = targets[pair_ids, columns[class_ids]]
            confidence = features.scores[features.pairs[pair_ids]].prod(1)
            if (
                kept := valid_mask[pair_ids]
                & ((labels > 0) | (sigmoid(logits) * confidence > EASY))
            ).any():
                used, ids = np.unique(pair_ids[kept], return_inverse=True)
                embeddings.append(features.pair_embeddings(used))
                objects.append(features.labels[features.pairs[used, 1]])
                rest = self.classes.verb_ids[class_ids], np.full(len(logits), item.fold), logits
                rows.append((ids + count, *(each[kept] for each in (*rest, confidence, labels))))
                count += len(used)
        if not rows:
            blank = probing.blank(len(shape.verbs), shape.embed_dim) if shape.verbs else None
            return [start or blank] * (folds + 1)
        examples = probing.Examples(*map(np.concatenate, zip(*rows, strict=True)))
        data = np.concatenate(embeddings), np.concatenate(objects), examples
        start = start or probing.centred_on(*data, len(shape.verbs))
        return probing.fit_probes(start, *data, variances.tolist(), folds)
