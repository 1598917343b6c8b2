"""From labelled scenes to duet's training batches."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hoikit import boxes
from hoikit.files import digest
from hoikit.media import read_photo
from hoikit.models.duet.classes import Classes
from hoikit.models.duet.config import Shape
from hoikit.models.duet.features import Extractor, Features, pair_up
from hoikit.models.duet.inputs import Inputs, Sample, collate
from hoikit.models.duet.loss import Targets
from hoikit.models.folder import read_arrays
from hoikit.models.prediction import Arrays
from hoikit.runtime import open_backend
from hoikit.scene import Scene
from hoikit.training.cache import View, cached
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.sources import Source, Sources, boxes_of, ignore_mask, pairs_of
from hoikit.vocabulary import Vocabulary


def extracted(scenes: Sequence[Scene], extractor: Extractor, objects: Sequence[str]) -> list[Path]:
    """Each photo's cached features. A zero-shot detector is asked for these objects."""

    def extract(view: View) -> Arrays:
        photo = read_photo(view.image, extractor.detector.short_side)
        return extractor(photo, extractor.detector(photo, objects))._asdict()

    fingerprint = extractor.fingerprint, extractor.detector.labels or objects
    return cached([View(scene.image) for scene in scenes], fingerprint, extract, extractor.backend)


class Item(NamedTuple):
    scene: Scene
    paths: tuple[Path, ...]  # its features at each input size; none for labels without a photo
    class_mask: np.ndarray  # (C,) the classes that the scene's file labels
    ignored: np.ndarray  # (K, 2, 4) pairs to learn nothing from
    fold: int

    def targets(self, features: Features, verbs: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's verbs (P, V), matched at an IoU of 0.5, and whether it counts at all (P,)."""
        pairs, (gt_pairs, names) = features.boxes[features.pairs], pairs_of(self.scene)
        matched = boxes.pair_iou(pairs[:, None], boxes_of(self.scene)[gt_pairs]) >= 0.5
        targets = matched @ (np.array(names, str)[:, None] == verbs)
        return targets.astype(np.float32), ~ignore_mask(pairs, self.scene, self.ignored)


class Dataset:
    def __init__(
        self,
        recipe: DuetRecipe,
        sources: Sources,
        vocabulary: Vocabulary,
        extractor: Extractor,
        device: str,
    ) -> None:
        self.recipe, self.vocabulary, settings = recipe, vocabulary, extractor.settings
        self.labels = {"person", *(extractor.detector.labels or ()), *vocabulary.objects}
        paths = [[extracted(s.scenes, extractor, vocabulary.objects)] for s in sources.photos]
        for short_side, long_side, scale in recipe.other_sizes:
            detector = replace(settings.detector, short_side=short_side, long_side=long_side)
            other = Extractor(
                replace(settings, detector=detector, encoder_scale=scale), open_backend(device)
            )
            for source, sizes in zip(sources.photos, paths, strict=True):
                sizes.append(extracted(source.scenes, other, vocabulary.objects))
        self.photos = list(map(self._items, sources.photos, paths))
        self.items = [item for items in self.photos for item in items]
        self.items += [item for source in sources.boxes_only for item in self._items(source, [])]
        val = sources.val
        self.val = (
            self._items(val, [extracted(val.scenes, extractor, vocabulary.objects)]) if val else []
        )

    def _items(self, source: Source, sizes: list[list[Path]]) -> list[Item]:
        def fold(scene: Scene) -> int:  # by name, so that a photo is held out of every file at once
            key = f"{self.recipe.seed} {Path(scene.image).name}"
            return int(digest(key), 16) % self.recipe.head.members

        class_mask = np.array([name in source.vocabulary for name in self.vocabulary])
        rows = zip(source.scenes, source.hidden, *sizes, strict=True)
        return [Item(s, tuple(paths), class_mask, ignored, fold(s)) for s, ignored, *paths in rows]

    def sample(self, item: Item, scale_index: int = 0) -> Sample:
        if item.paths:
            return Sample(Features(**read_arrays(item.paths[scale_index])), item.class_mask)
        labels = np.array([instance.label for instance in item.scene.instances], str)
        known = np.array([label in self.labels for label in labels], bool)
        xyxy, labels = boxes_of(item.scene)[known], labels[known]
        image_size = np.array([item.scene.width, item.scene.height])
        pairs = pair_up(xyxy, labels, self.recipe.features)
        features = Features(image_size, xyxy, labels, np.ones(len(xyxy), "f4"), pairs)
        return Sample(features, item.class_mask, ground_truth=True)

    def batch(
        self,
        indices: np.ndarray,
        randoms: list[np.random.Generator],
        classes: Classes,
        shape: Shape,
    ) -> tuple[Inputs, Targets, np.ndarray]:
        """Also returns each candidate's vocabulary index. A member gives its fold no weight."""
        verbs, members = self.vocabulary.verbs, np.arange(shape.head.members)[:, None]
        samples, labels, weights = [], [], []
        for item, random in zip((self.items[n] for n in indices), randoms, strict=True):
            sample = self.sample(
                item, int(random.integers(len(item.paths))) if item.paths[1:] else 0
            )
            targets, valid_mask = item.targets(sample.features, verbs)
            labels.append(targets)
            weights.append(((members != item.fold) | (len(members) == 1)) & valid_mask)
            samples.append(sample._replace(features=augment(sample.features, self.recipe, random)))
        inputs, class_ids = collate(samples, classes, shape)
        pairs, columns = inputs.candidates[:, 0], np.searchsorted(verbs, classes.verbs)[class_ids]
        mean = np.concatenate(weights, axis=1)[:, pairs] / np.float32(len(indices))
        return inputs, Targets(np.concatenate(labels)[pairs, columns], mean), class_ids


def augment(features: Features, recipe: DuetRecipe, random: np.random.Generator) -> Features:
    sides = np.tile(boxes.size(features.boxes), 2)
    noise = random.normal(0, recipe.jitter, sides.shape) * sides
    xyxy = (features.boxes + noise).clip(0, np.tile(features.image_size, 2))
    features = features._replace(
        boxes=boxes.mirror(xyxy, features.image_size[0]) if random.random() < 0.5 else xyxy
    )
    if random.random() < recipe.drop_embeddings:
        features = features._replace(detector_embeddings=None)
    return Features(*features[:5]) if random.random() < recipe.drop_regions else features
