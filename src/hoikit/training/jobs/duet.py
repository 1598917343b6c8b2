"""Training duet's head on cached features.

Each member of the head leaves out one fold of the photos. So one run also gives held-out
predictions for every photo, which calibrate the scores and estimate the accuracy.
"""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from hoikit import boxes, pretrained
from hoikit.errors import HoikitError
from hoikit.evaluation import evaluate, judge
from hoikit.files import digest
from hoikit.inference.backends import open_backend
from hoikit.inference.backends.pytorch import runner
from hoikit.language.text_tower import embed_sentences
from hoikit.models.activations import sigmoid
from hoikit.models.duet.config import Calibration, Config, FeatureSettings, HeadSettings, Shape
from hoikit.models.duet.features import Extractor, Features, pair_up
from hoikit.models.duet.inputs import Phrasebook, Sample, assemble, sentences
from hoikit.models.duet.loss import pair_loss
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.predictor import PHRASES, ask, decode, log_odds, obstacle
from hoikit.models.folder import WEIGHTS, write_arrays, write_config
from hoikit.scene import Scene
from hoikit.settings import Share, Weight
from hoikit.training import calibration
from hoikit.training.cache import View, cached, restore
from hoikit.training.job import (
    Job,
    bundled,
    pinned,
    warn_of_unfound,
    weights_of,
    with_enough_epochs,
)
from hoikit.training.recipe import Recipe, Schedule
from hoikit.training.sources import Source, Sources, boxes_of, links_of, unjudged
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class DuetRecipe(Recipe, frozen=True, kw_only=True, tag="duet"):
    schedule: Schedule = Schedule(
        epochs=12, batch_size=48, rate=2e-3, weight_decay=0.1, warmup_steps=30, precision="32-true"
    )
    features: FeatureSettings = FeatureSettings()
    head: HeadSettings = HeadSettings()
    drop_embeddings: Share = 0.3  # so that any detector's boxes will do
    drop_regions: Share = 0.1  # so that boxes, labels and scores alone will do
    jitter: Weight = 0.04  # of a box's size
    appearance_decay: Weight = 3.0  # weight decay for the layers that read frozen image features
    power: Weight = 2.0  # of the boxes' scores
    precision: Share = 0.78  # that the default threshold should reach on held-out photos


class Item(NamedTuple):
    scene: Scene
    features: Path | None  # None for labels without pixels
    asked: np.ndarray  # (C,) the classes that the scene's file labels
    hidden: np.ndarray  # (K, 2, 4) pairs to learn nothing from
    fold: int


class DuetJob(Job):
    recipe: DuetRecipe
    network: PairHead

    @classmethod
    def defaults(cls, device: str, photos: int) -> DuetRecipe:
        return with_enough_epochs(DuetRecipe(), photos, 5000)

    def __init__(self, recipe: DuetRecipe, sources: Sources, device: str) -> None:
        sources.require_interactions()
        self.recipe, self.sources = recipe, sources
        detector = pinned(recipe.features.detector)
        encoder = pretrained.pin(recipe.features.encoder)
        self.features = replace(recipe.features, detector=detector, encoder=encoder)
        extractor = Extractor(self.features, open_backend(device))
        labels = extractor.detector.labels
        self.vocabulary = Vocabulary(name for name in sources.vocabulary if not obstacle(name))
        if not self.vocabulary:
            raise HoikitError(f"{sources.photos[0].path}: duet needs actions that have an object")
        if left_out := len(sources.vocabulary) - len(self.vocabulary):
            log.warning("left out %d classes that have no object", left_out)
        warn_of_unfound(self.vocabulary, labels)

        self.photos = [self._items(source, extractor) for source in sources.photos]
        self.val = self._items(sources.val, extractor) if sources.val else []
        self.items = [item for items in self.photos for item in items]
        self.items += [item for source in sources.boxes_only for item in self._items(source, None)]
        self.size = len(self.items)
        box_width = extractor.detector.width
        del extractor  # its memory is better spent on the text tower

        self.vectors = embed_sentences(encoder, sentences(self.vocabulary, labels))
        self.book = Phrasebook(self.vocabulary, labels, self.vectors)
        self.shape = Shape(recipe.head, box_width, self.book.labels.shape[1])
        self.network = PairHead(self.shape)
        self._centre_inputs()

    def _items(self, source: Source, extractor: Extractor | None) -> list[Item]:
        paths: Any = [None] * len(source.scenes)
        if extractor is not None:
            side = extractor.settings.detector.short_side
            views = [View(scene.image) for scene in source.scenes]
            paths = cached(views, extractor.identity, lambda v: extractor(v.read(side))._asdict())
        asked = np.array([name in source.vocabulary for name in self.vocabulary])
        return [
            Item(scene, path, asked, hidden, self._fold(scene))
            for scene, hidden, path in zip(source.scenes, source.hidden, paths, strict=True)
        ]

    def _fold(self, scene: Scene) -> int:
        """By base name, so that a photo that two files label is held out of both."""
        name = f"{self.recipe.seed} {Path(scene.image).name}"
        return int(digest(name), 16) % self.recipe.head.members

    def _centre_inputs(self) -> None:
        """Frozen embeddings share a large common part, which says nothing about a pair."""
        paths = [item.features for item in self.items if item.features]
        found = [Features(**restore(path)) for path in paths[:: len(paths) // 1000 + 1]]
        regions = [f.regions[: 1 + len(f.boxes)] for f in found if f.regions is not None]
        if not regions:
            raise HoikitError("the detector finds no person beside anything in the training photos")
        embeddings = [f.embeddings for f in found if f.embeddings is not None]
        boxed = np.concatenate([*embeddings, np.zeros((1, self.shape.box_width))])
        statistics = {
            "text_centre": self.book.classes.mean(0),
            "region_centre": np.concatenate(regions, dtype=np.float32).mean(0),
            "box_centre": boxed.mean(0),
            "box_scale": 1 / (boxed.std(0) + 0.1),
        }
        for name, value in statistics.items():
            self.network.get_buffer(name).copy_(torch.from_numpy(value))

    def sample(self, item: Item) -> Sample:
        scene = item.scene
        if item.features is not None:
            features = Features(**restore(item.features))
        else:
            labels = np.array([instance.label for instance in scene.instances], str)
            known = np.array([label in self.book.row for label in labels], bool)
            scores = np.ones(known.sum(), np.float32)
            features = Features(
                boxes_of(scene)[known], labels[known], scores, pair_up(labels[known])
            )
        return Sample(features, (scene.width, scene.height), item.asked, item.features is None)

    def _augment(self, sample: Sample, random: np.random.Generator) -> Sample:
        features, recipe = sample.features, self.recipe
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

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        """The head's inputs, each question's answer (Q,), and who learns from it (M, Q)."""
        items = [self.items[index] for index in indices]
        samples = [self.sample(item) for item in items]
        verbs, members = self.vocabulary.verbs, np.arange(self.recipe.head.members)[:, None]
        truth, counted = [], []
        for item, (features, *_) in zip(items, samples, strict=True):
            pairs = features.boxes[features.pairs]
            truth.append(targets(pairs, item.scene, verbs))
            learners = (members != item.fold) | (len(members) == 1)
            counted.append(learners & ~unjudged(pairs, item.scene, item.hidden))
        varied = list(map(self._augment, samples, randoms))
        inputs, classes = assemble(varied, self.book, self.shape)
        pair, verb = inputs.questions[:, 0], np.searchsorted(verbs, self.book.verbs)[classes]
        weights = np.concatenate(counted, axis=1)[:, pair] / np.float32(len(items))
        return inputs, np.concatenate(truth)[pair, verb], weights

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs, truth, counted = batch
        (logits,) = self.network(*inputs)
        confidence = inputs.facts[:, 0][inputs.pairs].prod(1)[inputs.questions[:, 0]]
        return {"pairs": pair_loss(logits, confidence, truth, counted) / len(logits)}

    def parameter_groups(self) -> list[dict[str, Any]]:
        def named(pattern: str) -> list[Tensor]:
            weights = self.network.named_parameters()
            return [weight for name, weight in weights if re.search(pattern, name)]

        return [
            {"params": named(r"^(?!.*\.(look|text))")},
            {"params": named(r"\.look"), "weight_decay": self.recipe.appearance_decay},
            # Adam moves a layer's output in proportion to its inputs, and these have hundreds.
            {"params": named(r"\.text"), "lr": 0.3 * self.recipe.schedule.rate},
        ]

    def _predict(self, items: list[Item], held_out: bool) -> Iterator[Scene]:
        head = runner(self.network)
        for item in items:
            sample = self.sample(item)
            answers = ask(head, sample, self.book, self.shape)
            if held_out:
                answers = answers._replace(logits=answers.logits[[item.fold]])
            prediction = decode(sample.features, answers, Calibration(self.recipe.power))
            yield prediction.scene(item.scene.image, *sample.size)

    def predict_val(self) -> Iterator[Scene]:
        return self._predict(self.val, held_out=False)

    def save(self, folder: Path) -> dict[str, Any]:
        fitted, threshold, report = Calibration(self.recipe.power), 0.5, dict[str, Any]()
        if self.recipe.head.members > 1:
            fitted, threshold, report = self._calibrate()
        write_arrays(folder / WEIGHTS, weights_of(self.network, torch.float16))
        write_arrays(folder / PHRASES, self.vectors)
        config = Config(
            threshold=threshold,
            vocabulary=self.vocabulary.classes,
            features=replace(self.features, detector=bundled(self.features.detector, folder)),
            shape=self.shape,
            calibration=fitted,
        )
        write_config(folder, config)
        return {"classes": len(self.vocabulary), "threshold": threshold, "held_out": report}

    def _calibrate(self) -> tuple[Calibration, float, dict[str, Any]]:
        verdicts, report = [], dict[str, dict[str, float]]()
        for source, items in zip(self.sources.photos, self.photos, strict=True):
            scenes = list(self._predict(items, held_out=True))
            verdicts.append(judge(source.scenes, scenes, source.vocabulary))
            if not source.has_pairs:  # backgrounds calibrate, but have no AP
                report[str(source.path)] = {}
                continue
            result = evaluate(source.scenes, scenes, vocabulary=source.vocabulary, least=1)
            common = [
                ap for verb, ap in result["per_class"].items() if result["positives"][verb] > 5
            ]
            report[str(source.path)] = {
                "pair_map": round(float(np.mean(common or [result["mean"]])), 2)
            }
        logits = log_odds(np.concatenate([verdict.scores for verdict in verdicts]))
        correct = np.concatenate([verdict.correct for verdict in verdicts])
        slope, shift = 1.0, 0.0
        if correct.sum() >= calibration.LEAST_HITS:
            shown = logits > -4  # the mass of hopeless pairs should not bend the line
            slope, shift = calibration.fit_logistic(logits[shown], correct[shown])
        scores = [sigmoid(slope * log_odds(verdict.scores) + shift) for verdict in verdicts]
        threshold = calibration.choose_threshold(
            np.concatenate(scores), correct, self.recipe.precision
        )
        for entry, verdict, score in zip(report.values(), verdicts, scores, strict=False):
            shown = verdict.correct[score >= threshold]
            entry["precision"] = round(100 * int(shown.sum()) / max(len(shown), 1), 1)
            entry["recall"] = round(100 * int(shown.sum()) / max(verdict.positives, 1), 1)
        return Calibration(self.recipe.power, slope, shift), threshold, report


def targets(pairs: np.ndarray, scene: Scene, verbs: tuple[str, ...]) -> np.ndarray:
    """(P, V): a pair (P, 2, 4) takes the verbs of every labelled pair that it overlaps by half."""
    links, names = links_of(scene)
    matched = boxes.pair_iou(pairs[:, None], boxes_of(scene)[links]) >= 0.5
    return (matched @ (np.array(names, str)[:, None] == verbs)).astype(np.float32)


JOB = DuetJob
