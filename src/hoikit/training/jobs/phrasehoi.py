"""Training PhraseHOI, end to end or on a frozen encoder's cached memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.language.composition import Composer, CompositionSettings
from hoikit.language.phrase_vectors import PhraseEncoder, PhraseSettings
from hoikit.language.words import WordSettings
from hoikit.models.detectors import DetectorSettings, detector_labels
from hoikit.models.detectors.detr_network import streamline
from hoikit.models.detectors.tuning import trainable_detr
from hoikit.models.folder import WEIGHTS, write_arrays, write_config
from hoikit.models.phrasehoi import loss
from hoikit.models.phrasehoi.config import Branches, Config, DecodeSettings, LossSettings, Shape
from hoikit.models.phrasehoi.network import OneBranch, PhraseHoi
from hoikit.models.phrasehoi.predictor import TABLE, Decoder
from hoikit.runtime.pytorch import runner
from hoikit.scene import Scene
from hoikit.settings import Share, Weight
from hoikit.training.job import weights_of
from hoikit.training.jobs.detr_base import DetrJob, DetrRecipe, Targets
from hoikit.training.recipe import Schedule
from hoikit.training.sources import Sources


class PhraseHoiRecipe(DetrRecipe, frozen=True, kw_only=True, tag="phrasehoi"):
    """The job's defaults suit a small set. `phrasehoi/hico-det-r50` has the paper's."""

    detector: DetectorSettings = DetectorSettings(short_side=640, long_side=900)
    background_weight: Weight = 0.02  # of the queries that match nothing
    branches: Branches = "both"  # those that are trained
    keep: Branches = "both"  # those of them that the model folder keeps
    # "fixed" is "detr", and then keeps the object's heads as they are, which holds the decoder to
    # what it knew about objects.
    heads: Literal["random", "detr", "fixed"] = "fixed"
    words: WordSettings = WordSettings(contextual=False)
    phrases: PhraseSettings = PhraseSettings()
    composition: CompositionSettings = CompositionSettings()
    loss: LossSettings = LossSettings()
    decode: DecodeSettings = DecodeSettings()
    threshold: Share = 0.5  # the least score that `detect` shows
    empty_images: bool = True  # train on the images that have no label too, as all background
    part_keys: ClassVar = ("detector.source", "words.source")


class PhraseHoiJob(DetrJob):
    recipe: PhraseHoiRecipe
    network: PhraseHoi

    @classmethod
    def defaults(cls, photos: int) -> PhraseHoiRecipe:
        # About the same work for any set: a few photos need many epochs, in small batches.
        epochs = int(np.clip(22_400 // photos, 10, 150))
        schedule = Schedule(
            epochs=epochs,
            batch_size=16 if photos > 100 else 4,
            rate=8e-4,
            warmup_steps=50,
            drop_at=0.85,
            clip=0.1,
            checkpoint_every=1 if photos > 100 else 10,
            validate_every=max(epochs // 10, 1),
        )
        return PhraseHoiRecipe(
            schedule=schedule,
            detector=DetectorSettings(),
            cached_views=2,
            frozen=("*query_position*", "*decoder.layers.[01].*", "*decoder*.mlp.*"),
            head_rate=4.0,
            dropout=0.0,
            decode=DecodeSettings(snap=0.1 if photos > 100 else None),
        )

    def __init__(self, recipe: PhraseHoiRecipe, sources: Sources, device: str) -> None:
        sources.refuse_boxes_only("PhraseHOI")
        sources.require_interactions()
        kept = recipe.branches if recipe.keep == "both" else recipe.keep
        if recipe.branches not in ("both", kept):
            raise HoikitError(f"keep: the {kept} branch is not among those trained")
        if pretrained.read_config(recipe.detector.source).get("model_type") != "detr":
            raise HoikitError(f"{recipe.detector.source}: PhraseHOI starts from a DETR")
        self.vocabulary = vocabulary = sources.vocabulary
        # Without a phrase branch no words are needed, and the table only numbers the classes.
        plain = recipe.branches == "hoi"
        phrases = PhraseSettings("random") if plain else recipe.phrases
        self.encoder = PhraseEncoder(recipe.words, phrases)
        self.table = self.encoder(vocabulary.classes)
        self.composer = None
        if not plain and recipe.composition.similarity < 1:
            self.composer = Composer(vocabulary, self.encoder.words, recipe.composition)
            self.encoder.prepare([v for name in vocabulary for v in self.composer.variants(name)])

        scenes = [scene for source in sources.photos for scene in source.scenes]
        scenes = [scene for scene in scenes if scene.interactions or recipe.empty_images]
        super().__init__(recipe, sources, device, scenes)
        source = self.detector.source
        detector = trainable_detr(source, recipe.dropout)
        detr = msgspec.json.decode(detector.config.to_json_string(use_diff=False))
        detr.pop("_name_or_path", None)
        objs = vocabulary.objects
        if recipe.decode.snap is not None:  # the object heads must go on finding people
            objs = tuple(sorted({*objs, "person"}))
        shape = Shape(detr, objs, vocabulary.verbs, self.table.shape[1], recipe.branches)
        self.network = PhraseHoi(
            streamline(detector.model).to(memory_format=torch.channels_last), shape
        )
        labels = detector_labels(source)
        if recipe.heads != "random":
            self.network.start_from(detector, labels, shape.objects)
        if recipe.heads == "fixed":
            self.freeze(["heads.object_box.*"])
            if {obj for _, obj in vocabulary} <= {*labels.values()}:  # or it has new rows to learn
                self.freeze(["heads.object_class.*"])
        self.freeze(self.frozen)
        self.network.register_buffer("table", torch.from_numpy(self.table), persistent=False)
        self.config = Config(
            vocabulary=vocabulary.classes,
            threshold=recipe.threshold,
            short_side=recipe.detector.short_side,
            long_side=recipe.detector.long_side,
            shape=replace(shape, branches=kept),
            words=recipe.words if phrases.method != "concatenation" else recipe.words.pinned(),
            phrases=phrases,
            decode=recipe.decode,
            branch="phrase" if kept == "phrase" else "hoi",
        )
        objects = {name: row for row, name in enumerate((*shape.objects, None))}
        verbs = {name: row for row, name in enumerate(shape.verbs)}
        self.numbers = np.array([(objects[obj], verbs[verb]) for verb, obj in vocabulary])

    def targets(self, scene: Scene) -> Targets:
        """An action without an object repeats the person's box, which the loss then ignores."""
        index, xyxy, classes = self.vocabulary.index, [], []
        for triplet in scene.resolved():
            if triplet.name in index:
                xyxy.append((triplet.person.box, (triplet.object or triplet.person).box))
                classes.append(index[triplet.name])
        fractions = np.array(xyxy).reshape(-1, 2, 4) / ([scene.width, scene.height] * 2)
        return Targets(fractions, np.array(classes, np.int64)[:, None])

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        batch, names = super().collate(indices, randoms), self.vocabulary.classes
        classes = batch.classes[..., 0]
        phrases = self.table[classes]
        for image, (count, random) in enumerate(zip(batch.counts, randoms, strict=True)):
            if self.composer and count:
                composed = [self.composer.compose(names[c], random) for c in classes[image, :count]]
                phrases[image, :count] = self.encoder(composed)
        objects, verbs = np.moveaxis(self.numbers[classes], -1, 0)
        boxed = (objects < len(self.config.shape.objects)).astype(np.float32)
        targets = loss.Targets(batch.boxes, objects, verbs, classes, boxed, phrases, batch.counts)
        return (batch.images, batch.positions, batch.mask), targets

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs, targets = batch
        outputs, recipe = self.network(*inputs), self.recipe
        table = self.network.get_buffer("table")
        with torch.autocast(table.device.type, enabled=False):
            return loss.losses(outputs, targets, table, recipe.loss, recipe.background_weight)

    def predict_val(self, branch: Any = None) -> Iterator[Scene]:
        config = replace(self.config, branch=branch or self.config.branch)
        network = runner(OneBranch(self.network, config.branch))
        decode = Decoder(config, self.vocabulary, self.table)
        for scene, inputs in self.val_inputs():
            prediction = decode(network(*inputs), scene.width, scene.height)
            yield prediction.scene(scene.image, scene.width, scene.height)

    def save(self, folder: Path) -> dict[str, Any]:
        self.network.keep(self.config.shape.branches)
        write_arrays(folder / WEIGHTS, weights_of(self.network))
        write_arrays(folder / TABLE, {"table": self.table})
        write_config(folder, self.config)
        return {"classes": len(self.vocabulary), "branches": self.config.shape.branches}


JOB = PhraseHoiJob
