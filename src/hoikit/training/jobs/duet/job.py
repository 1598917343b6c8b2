"""duet's part in the one trainer."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from hoikit import launch
from hoikit.errors import HoikitError
from hoikit.models.duet import loss
from hoikit.models.duet.classes import Classes, prompts
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.probes import Probes
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import WEIGHTS, write_arrays, write_config
from hoikit.runtime import open_backend
from hoikit.scene import Scene
from hoikit.training.job import Job, Task, bundled, warn_of_unfound, weights_of
from hoikit.training.jobs.duet.actions import ActionTask, save_person_head
from hoikit.training.jobs.duet.composition import Composition
from hoikit.training.jobs.duet.cross_validation import CrossValidation
from hoikit.training.jobs.duet.dataset import Dataset
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.jobs.duet.report import calibrate
from hoikit.training.jobs.duet.start import PHOTOS, Start, choose_start, photo_hash
from hoikit.training.sources import Sources
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

NOVEL_VARIANCE = 3  # times the usual, since the shared weights know nothing of a novel verb
HALVING_EXAMPLES = 10  # so many earlier examples of a verb halve its prior's variance


class DuetJob(Job):
    recipe: DuetRecipe
    network: PairHead

    @classmethod
    def defaults(cls, photos: int) -> DuetRecipe:
        """A few photos get more epochs and smaller batches, so that there are steps to learn in."""
        epochs = int(np.clip(800 // photos, 10, 30))
        size = 48 if photos > 300 else 16 if photos > 24 else 8
        every = {"validate_every": epochs // 10, "checkpoint_every": epochs // 10}
        return DuetRecipe(
            schedule=replace(DuetRecipe().schedule, epochs=epochs, batch_size=size, **every)
        )

    @classmethod
    def inherit(cls, defaults: DuetRecipe, keys: Mapping[str, Any]) -> DuetRecipe:
        if (name := str(keys.get("start", "auto"))) in ("auto", "scratch"):
            return defaults
        config = Start.open(name).config
        return replace(defaults, features=config.features, head=config.shape.head)

    @classmethod
    def task_for(cls, sources: Sources) -> type[Task]:
        return super().task_for(sources) if sources.vocabulary.objects else ActionTask

    def __init__(self, recipe: DuetRecipe, sources: Sources, device: str) -> None:
        sources.require_interactions()
        self.labelled = sources  # the pair head reads only the files that have its classes
        paired = [file for file in sources.photos if file.vocabulary.objects]
        sources = sources._replace(photos=paired or sources.photos)
        self.recipe, self.sources, self.start = recipe, sources, choose_start(recipe)
        if self.start and not self.start.config.samples:
            raise HoikitError(f"start: {self.start.name} was trained on no pair")
        self.features = recipe.pinned_features()
        self.vocabulary = Vocabulary(name for name in sources.vocabulary if name[1] is not None)
        self.extractor = extractor = Extractor(self.features, open_backend(device))
        detector, encoder = extractor.detector, extractor.encoder
        labels = detector.labels or ()
        warn_of_unfound(self.vocabulary, labels)
        self.dataset = Dataset(recipe, sources, self.vocabulary, extractor, device)
        self.size = len(self.dataset.items)

        known = self.start.texts() if self.start else {}
        self.texts = embed_texts(encoder, prompts(self.vocabulary, labels), known)
        self._build(detector.embed_dim if recipe.head.detector_embeddings else 1, encoder.embed_dim)
        self.inherited = self.start.config.seen if self.start else Vocabulary(())
        self.classes = Classes(
            self.vocabulary, labels, self.texts, self.shape, self.vocabulary | self.inherited
        )
        self._measure_inputs()
        composed = recipe.composition.similarity < 1
        self.composition = Composition(recipe, self.vocabulary, encoder) if composed else None
        calibration = Calibration(recipe.power, soft_nms=recipe.soft_nms)
        self.cross_validation = CrossValidation(
            self.network, self.classes, self.dataset, calibration
        )

    def _build(self, detector_dim: int, embed_dim: int) -> None:
        """The head, the probes, and the Gaussian prior that holds each verb near its start."""
        files = self.sources.photos + self.sources.boxes_only if self.recipe.verb_variance else []
        verbs = tuple(sorted({verb for file in files for verb, obj in file.vocabulary if obj}))
        self.probes, self.examples = None, Counter[str]()
        if self.start is None:
            self.network = PairHead(Shape(self.recipe.head, detector_dim, embed_dim, verbs))
        else:
            config = self.start.config
            if detector_dim != config.shape.detector_dim:
                raise HoikitError(f"start: {self.start.name} reads another detector's embeddings")
            self.network, self.probes = self.start.extended(verbs)
            self.examples.update(dict(zip(config.shape.verbs, config.examples, strict=True)))
        self.shape = shape = self.network.shape
        counts = np.array([self.examples[verb] for verb in shape.verbs])
        self.variances = 1 / (1 + counts / HALVING_EXAMPLES)
        self.variances[len(shape.verbs) - shape.novel_verbs :] *= NOVEL_VARIANCE
        self.prior_means = [w.detach().clone() for w in self.network.parameter_group("verbs")]

    def _measure_inputs(self) -> None:
        """Frozen embeddings share a large mean, which says nothing about a pair."""
        photos = [item for item in self.dataset.items if item.paths]
        found = [self.dataset.sample(item).features for item in photos[:: len(photos) // 1000 + 1]]
        regions = [
            np.vstack([f.image_embedding, f.box_embeddings])
            for f in found
            if f.box_embeddings is not None and f.image_embedding is not None
        ]
        if not regions:
            raise HoikitError("the detector finds no person beside anything in the training photos")
        if self.start:
            return
        given = [f.detector_embeddings for f in found if self.recipe.head.detector_embeddings]
        detected = np.vstack(
            [*(e for e in given if e is not None), np.zeros(self.shape.detector_dim)]
        )
        statistics = {
            "text_mean": self.classes.embeddings.mean(0),
            "region_mean": np.concatenate(regions, dtype=np.float32).mean(0),
            "detector_mean": detected.mean(0),
            "detector_scale": 1 / (detected.std(0) + 0.1),
        }
        for name, value in statistics.items():
            self.network.get_buffer(name).copy_(torch.from_numpy(value))

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        inputs, targets, class_ids = self.dataset.batch(indices, randoms, self.classes, self.shape)
        if self.composition:
            self.composition.apply(inputs, class_ids, randoms[0])
        return inputs, targets

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs, (targets, weights) = batch
        confidence = inputs.box_attributes[:, 0][inputs.pairs].prod(1)
        phrases = inputs.class_embeddings[:, 0] - self.network.text_mean[0]
        shared = inputs.candidates, confidence, phrases, self.recipe.loss
        members = [
            loss.losses(outputs, loss.Targets(targets, weight), *shared)
            for outputs, weight in zip(self.network.outputs(inputs), weights, strict=True)
        ]
        variances = targets.new_tensor(self.recipe.verb_variance * self.variances)[:, None]
        for terms, now, mean in zip(
            members, self.network.parameter_group("verbs"), self.prior_means, strict=False
        ):
            terms["prior"] = ((now - mean.to(now.device)) ** 2 / variances).sum() / (2 * self.size)
        return {name: torch.stack([terms[name] for terms in members]).mean() for name in members[0]}

    def keep(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["anchors"] = self.prior_means  # stored, since the shipped head can change

    def restore(self, checkpoint: Mapping[str, Any]) -> None:
        self.prior_means = checkpoint["anchors"]

    def parameter_groups(self) -> list[dict[str, Any]]:
        # In fine-tuning, the shared weights' rate is scaled by the new labels' share of all labels.
        before, rate = self.start.config.samples if self.start else 0, self.recipe.schedule.rate
        shared = rate * self.size / (self.size + before)
        options: dict[str, dict[str, Any]] = {
            "rest": {"lr": shared},
            "visual": {"lr": shared, "weight_decay": self.recipe.appearance_decay},
            "text": {"lr": 0.3 * shared},  # Adam moves a layer's output in proportion to its fan-in
            "verbs": {"lr": rate * (20 if before else 3), "weight_decay": 0},
        }
        groups = [{"params": self.network.parameter_group(n)} | o for n, o in options.items()]
        return [group for group in groups if group["params"]]

    def predict_val(self) -> Iterator[Scene]:
        return (
            self.cross_validation.predict(i, self.probes, held_out=False)
            for i in launch.share(self.dataset.val)
        )

    def fit_probes(self) -> Sequence[Probes | None]:
        repeats = (1 + len(self.recipe.other_sizes)) ** 0.5  # another size is not a new photo
        variances = self.recipe.probe_variance * self.variances / repeats
        return self.cross_validation.fit_probes(self.probes, variances)

    def save(self, folder: Path) -> dict[str, Any]:
        start, probes, items = self.start, self.fit_probes(), self.dataset.items
        calibration, threshold, report = calibrate(
            self.cross_validation, self.sources.photos, probes, start
        )
        photos = {photo_hash(item.scene.image) for item in items if item.paths}
        photos |= start.photos() if start else set()
        write_arrays(folder / PHOTOS, {"photos": np.array(sorted(photos))})
        if kept := probes[-1]:
            kept.write(folder)
        write_arrays(folder / WEIGHTS, weights_of(self.network, torch.float16))
        save_person_head(folder, self.recipe, self.labelled, self.extractor, start, self.texts)
        counts = self.examples + Counter(x.verb for item in items for x in item.scene.interactions)
        config = Config(
            threshold=threshold,
            vocabulary=self.labelled.vocabulary.classes,
            features=replace(self.features, detector=bundled(self.features.detector, folder)),
            shape=self.shape,
            calibration=calibration,
            inherited=self.inherited.classes,
            samples=self.size + (start.config.samples if start else 0),
            examples=tuple(counts[verb] for verb in self.shape.verbs),
        )
        write_config(folder, config)
        summary = {"start": start.name if start else "scratch", "classes": len(config.vocabulary)}
        return summary | {"threshold": threshold, "held_out": report}
