"""From labelled scenes to duet's samples and their answers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.models.duet.features import Features, pair_up
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.phrasebook import Phrasebook
from hoikit.models.folder import read_arrays
from hoikit.scene import Scene
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.sources import boxes_of, links_of, unjudged


class Item(NamedTuple):
    scene: Scene
    features: Path | None  # None for labels without pixels
    asked: np.ndarray  # (C,) the classes that the scene's file labels
    hidden: np.ndarray  # (K, 2, 4) pairs to learn nothing from
    fold: int
    others: tuple[Path, ...] = ()  # its features at other sizes

    @property
    def sizes(self) -> list["Item"]:
        return [self, *(self._replace(features=path) for path in self.others)]

    def sample(self, book: Phrasebook) -> Sample:
        scene = self.scene
        if self.features is not None:
            features = Features(**read_arrays(self.features))
        else:
            labels = np.array([instance.label for instance in scene.instances], str)
            known = np.array([label in book.row for label in labels], bool)
            scores = np.ones(known.sum(), np.float32)
            features = Features(
                boxes_of(scene)[known], labels[known], scores, pair_up(labels[known])
            )
        return Sample(features, (scene.width, scene.height), self.asked, self.features is None)

    def answers(self, features: Features, verbs: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's verbs (P, V), and whether the labels judge it at all (P,).

        A pair takes the verbs of every labelled pair that it overlaps by half.
        """
        pairs, (links, names) = features.boxes[features.pairs], links_of(self.scene)
        matched = boxes.pair_iou(pairs[:, None], boxes_of(self.scene)[links]) >= 0.5
        truth = matched @ (np.array(names, str)[:, None] == verbs)
        return truth.astype(np.float32), ~unjudged(pairs, self.scene, self.hidden)


def augment(sample: Sample, recipe: DuetRecipe, random: np.random.Generator) -> Sample:
    features = sample.features
    corners = features.boxes
    noise = random.normal(0, recipe.jitter, corners.shape) * np.tile(boxes.size(corners), 2)
    corners = (corners + noise).clip(0, sample.size * 2)
    if random.random() < 0.5:
        corners = boxes.mirror(corners, sample.size[0])
    features = features._replace(boxes=corners)
    if random.random() < recipe.drop_embeddings:
        features = features._replace(embeddings=None)
    if random.random() < recipe.drop_regions:
        features = features._replace(embeddings=None, regions=None)
    return sample._replace(features=features)
