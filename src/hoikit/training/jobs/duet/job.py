"""duet's part in the one trainer."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.files import digest
from hoikit.inference.backends import open_backend
from hoikit.language.composition import Composer
from hoikit.language.phrases import caption
from hoikit.language.text_tower import embed_sentences
from hoikit.language.words import open_words
from hoikit.models.duet import loss, network
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import assemble
from hoikit.models.duet.phrasebook import Phrasebook, sentences
from hoikit.models.duet.predictor import (
    PHRASES,
    PROBES,
    obstacle,
)
from hoikit.models.duet.probes import Probes
from hoikit.models.folder import WEIGHTS, read_arrays, write_arrays, write_config
from hoikit.scene import Scene
from hoikit.training.cache import Arrays, View, cached
from hoikit.training.job import Job, bundled, pinned, warn_of_unfound, weights_of
from hoikit.training.jobs.duet import probing
from hoikit.training.jobs.duet.examiner import Examiner
from hoikit.training.jobs.duet.held_out import Verdict, calibrate
from hoikit.training.jobs.duet.recipe import EARLIER, DuetRecipe
from hoikit.training.jobs.duet.samples import Item, augment
from hoikit.training.jobs.duet.start import PHOTOS, Start, choose_start, photo_hash
from hoikit.training.sources import Source, Sources
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

LATE_FREEDOM = 3  # a verb that the shared weights never met has all to learn by itself
HALF_SETTLED = 10  # earlier examples that halve how far a verb may move


def _extracted(source: Source, extractor: Extractor) -> list[Path]:
    def extract(view: View) -> Arrays:
        return extractor(view.read(extractor.settings.detector.short_side))._asdict()

    views = [View(scene.image) for scene in source.scenes]
    return cached(views, extractor.identity, extract, extractor.width)


class DuetJob(Job):
    recipe: DuetRecipe
    network: network.PairHead
    earlier = EARLIER

    @classmethod
    def defaults(cls, device: str, photos: int) -> DuetRecipe:
        """A few photos get more epochs and smaller batches, so that there are steps to learn in."""
        epochs = int(np.clip(800 // photos, 10, 30))
        schedule = replace(
            DuetRecipe().schedule,
            epochs=epochs,
            batch_size=48 if photos > 300 else 16 if photos > 24 else 8,
            validate_every=epochs // 10,
            checkpoint_every=epochs // 10,
        )
        return DuetRecipe(schedule=schedule)

    @classmethod
    def inherit(cls, defaults: DuetRecipe, keys: Mapping[str, Any]) -> DuetRecipe:
        if (name := str(keys.get("start", "auto"))) in ("auto", "scratch"):
            return defaults
        config = Start.open(name).config
        return replace(defaults, features=config.features, head=config.shape.head)

    def __init__(self, recipe: DuetRecipe, sources: Sources, device: str) -> None:
        sources.require_interactions()
        self.recipe, self.sources, self.start = recipe, sources, choose_start(recipe)
        detector = pinned(recipe.features.detector)
        encoder = pretrained.pin(recipe.features.encoder)
        self.features = replace(recipe.features, detector=detector, encoder=encoder)
        self.vocabulary = Vocabulary(name for name in sources.vocabulary if not obstacle(name))
        if not self.vocabulary:
            raise HoikitError(f"{sources.photos[0].path}: duet needs actions that have an object")
        if left_out := len(sources.vocabulary) - len(self.vocabulary):
            log.warning("left out %d classes that have no object", left_out)
        extractor = Extractor(self.features, open_backend(device))
        labels = extractor.detector.labels
        warn_of_unfound(self.vocabulary, labels)

        self.photos = [self._items(source, extractor) for source in sources.photos]
        for short_side, long_side, scale in recipe.other_sizes:
            sized = replace(detector, short_side=short_side, long_side=long_side)
            other = replace(self.features, detector=sized, encoder_scale=scale)
            self._add_size(Extractor(other, open_backend(device)))
        self.val = self._items(sources.val, extractor) if sources.val else []
        self.items = [item for items in self.photos for item in items]
        self.items += [item for source in sources.boxes_only for item in self._items(source, None)]
        self.size = len(self.items)
        box_width = extractor.detector.width if recipe.head.embeddings else 1
        del extractor  # its memory is better spent on the text tower

        self.vectors = read_arrays(self.start.folder / PHRASES) if self.start else {}
        new = [text for text in sentences(self.vocabulary, labels) if text not in self.vectors]
        self.vectors |= embed_sentences(encoder, new)
        self._build(box_width)
        self.inherited = self.start.config.taught if self.start else Vocabulary(())
        taught = self.vocabulary | self.inherited
        self.book = Phrasebook(self.vocabulary, labels, self.vectors, self.shape, taught)
        self._centre_inputs()
        self.composer, self.swapped = None, dict[str, np.ndarray]()
        if recipe.composition.similarity < 1:
            self.composer = Composer(self.vocabulary, open_words(recipe.words), recipe.composition)
            verbs = {verb for name in self.vocabulary for verb, _ in self.composer.variants(name)}
            self.swapped = embed_sentences(encoder, [caption(verb, None) for verb in sorted(verbs)])

    def _items(self, source: Source, extractor: Extractor | None) -> list[Item]:
        paths: Any = _extracted(source, extractor) if extractor else [None] * len(source.scenes)
        asked = np.array([name in source.vocabulary for name in self.vocabulary])
        return [
            Item(scene, path, asked, hidden, self._fold(scene))
            for scene, hidden, path in zip(source.scenes, source.hidden, paths, strict=True)
        ]

    def _add_size(self, extractor: Extractor) -> None:
        for source, items in zip(self.sources.photos, self.photos, strict=True):
            paths = zip(items, _extracted(source, extractor), strict=True)
            items[:] = [item._replace(others=(*item.others, path)) for item, path in paths]

    def _fold(self, scene: Scene) -> int:
        """By base name, so that a photo that two files label is held out of both."""
        name = f"{self.recipe.seed} {Path(scene.image).name}"
        return int(digest(name), 16) % self.recipe.head.members

    def _build(self, box_width: int) -> None:
        """The head and the probes, with what the start has learnt."""
        files = self.sources.photos + self.sources.boxes_only if self.recipe.own_variance else []
        verbs = sorted({verb for file in files for verb, thing in file.vocabulary if thing})
        self.probes, self.examples = None, Counter[str]()
        if self.start is None:
            text = len(next(iter(self.vectors.values())))
            self.network = network.PairHead(Shape(self.recipe.head, box_width, text, tuple(verbs)))
        else:
            config = self.start.config
            if box_width != config.shape.box_width:
                raise HoikitError(f"start: {self.start.name} reads another detector's embeddings")
            self.network, self.probes = self.start.grown(verbs)
            self.examples.update(dict(zip(config.shape.verbs, config.examples, strict=True)))
        self.shape = self.network.shape
        # A verb may move away from the start as far as the examples behind that allow.
        self.freedom = 1 / (
            1 + np.array([self.examples[v] for v in self.shape.verbs]) / HALF_SETTLED
        )
        self.freedom[len(self.freedom) - self.shape.late :] *= LATE_FREEDOM
        self.anchors = [w.detach().clone() for w in self._named(r"\.own")]

    def _named(self, pattern: str) -> list[Tensor]:
        return [w for name, w in self.network.named_parameters() if re.search(pattern, name)]

    def _centre_inputs(self) -> None:
        """Frozen embeddings share a large common part, which says nothing about a pair."""
        paths = [item.features for item in self.items if item.features]
        found = [Features(**read_arrays(path)) for path in paths[:: len(paths) // 1000 + 1]]
        regions = [f.regions[: 1 + len(f.boxes)] for f in found if f.regions is not None]
        if not regions:
            raise HoikitError("the detector finds no person beside anything in the training photos")
        if self.start:
            return
        boxed = np.zeros((1, self.shape.box_width))
        if self.recipe.head.embeddings:
            boxed = np.concatenate(
                [*(f.embeddings for f in found if f.embeddings is not None), boxed]
            )
        statistics = {
            "text_centre": self.book.classes.mean(0),
            "region_centre": np.concatenate(regions, dtype=np.float32).mean(0),
            "box_centre": boxed.mean(0),
            "box_scale": 1 / (boxed.std(0) + 0.1),
        }
        for name, value in statistics.items():
            self.network.get_buffer(name).copy_(torch.from_numpy(value))

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        sizes = [self.items[index].sizes for index in indices]
        items = [s[r.integers(len(s)) if s[1:] else 0] for s, r in zip(sizes, randoms, strict=True)]
        samples = [item.sample(self.book) for item in items]
        verbs, members = self.vocabulary.verbs, np.arange(self.recipe.head.members)[:, None]
        truth, counted = [], []
        for item, sample in zip(items, samples, strict=True):
            right, judged = item.answers(sample.features, verbs)
            truth.append(right)
            counted.append(((members != item.fold) | (len(members) == 1)) & judged)
        varied = [augment(s, self.recipe, r) for s, r in zip(samples, randoms, strict=True)]
        inputs, classes = assemble(varied, self.book, self.shape)
        if self.composer:
            for row, index in enumerate(np.unique(classes)):
                swapped, _ = self.composer.compose(self.vocabulary.classes[index], randoms[0])
                inputs.classes[row, 1] = self.swapped[caption(swapped, None)]
        pair, verb = inputs.questions[:, 0], np.searchsorted(verbs, self.book.verbs)[classes]
        weights = np.concatenate(counted, axis=1)[:, pair] / np.float32(len(items))
        return inputs, loss.Targets(np.concatenate(truth)[pair, verb], weights)

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs, (truth, counted) = batch
        confidence = inputs.facts[:, 0][inputs.pairs].prod(1)
        phrases = inputs.classes[:, 0] - self.network.text_centre[0]
        shared = inputs.questions, confidence, phrases, self.recipe.loss
        members = [
            loss.losses(answer, loss.Targets(truth, weights), *shared)
            for answer, weights in zip(self.network.answers(*inputs), counted, strict=True)
        ]
        variances = truth.new_tensor(self.recipe.own_variance * self.freedom)[:, None]
        for terms, own, anchor in zip(members, self._named(r"\.own"), self.anchors, strict=False):
            terms["prior"] = ((own - anchor.to(own.device)) ** 2 / variances).sum() / (
                2 * self.size
            )
        return {name: torch.stack([terms[name] for terms in members]).mean() for name in members[0]}

    def keep(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["anchors"] = self.anchors  # since a later release may ship another head

    def restore(self, checkpoint: Mapping[str, Any]) -> None:
        if "anchors" in checkpoint:
            self.anchors = checkpoint["anchors"]
        elif self.start and self.start.name == "duet":  # 0.2.0's start is gone, so stay near here
            weights = checkpoint["state_dict"]
            self.anchors = [weights[name].clone() for name in weights if name.endswith(".own")]

    def parameter_groups(self) -> list[dict[str, Any]]:
        # The weights that all verbs share move by these labels' share of all that they have seen.
        before, rate = self.start.config.samples if self.start else 0, self.recipe.schedule.rate
        shared, decay = rate * self.size / (self.size + before), self.recipe.appearance_decay
        groups = [
            {"params": self._named(r"^(?!.*\.(look|text|own))"), "lr": shared},
            {"params": self._named(r"\.look"), "lr": shared, "weight_decay": decay},
            # Adam moves a layer's output in proportion to its inputs, and these have hundreds.
            {"params": self._named(r"\.text"), "lr": 0.3 * shared},
            {
                "params": self._named(r"\.own"),
                "lr": rate * (20 if before else 3),
                "weight_decay": 0,
            },
        ]
        return [group for group in groups if group["params"]]

    @property
    def examiner(self) -> Examiner:
        scoring = Calibration(self.recipe.power, soft_nms=self.recipe.soft_nms)
        return Examiner(self.network, self.book, scoring)

    def predict_val(self) -> Iterator[Scene]:
        return (self.examiner.scene(item, self.probes, held_out=False) for item in self.val)

    def fit_probes(self) -> Sequence[Probes | None]:
        """One set without each fold, and last the one to keep."""
        folds, verbs = self.recipe.head.members, len(self.shape.verbs)
        if not verbs:
            return [None] * (folds + 1)
        seen = [size for items in self.photos for item in items for size in item.sizes]
        found = self.examiner.cases(seen, self.probes)
        if found is None:
            return [self.probes or probing.blank(verbs, self.shape.region_width)] * (folds + 1)
        repeats = (1 + len(self.recipe.other_sizes)) ** 0.5  # another size is not a new photo
        variances = (self.recipe.probe_variance * self.freedom / repeats).tolist()
        return probing.fit_probes(
            self.probes or probing.centred_on(*found, verbs), *found, variances, folds
        )

    def predict_held_out(self, items: list[Item], probes: Sequence[Probes | None]) -> list[Scene]:
        """Each photo as scored by the member and the probes that never saw it."""
        return [self.examiner.scene(item, probes[item.fold], held_out=True) for item in items]

    def _verdict(self, probes: Sequence[Probes | None], learnt: set[int]) -> Verdict:
        """`learnt` are the start's own photos, which no member can hold out."""
        verdict = Verdict(self.examiner.scoring, 0.5, {})
        if self.start:
            line, threshold = self.start.config.calibration, self.start.config.threshold
            verdict = Verdict(
                replace(verdict.calibration, slope=line.slope, shift=line.shift), threshold, {}
            )
        sources, scenes = [], []
        for source, items in zip(self.sources.photos, self.photos, strict=True):
            new = [item for item in items if photo_hash(item.scene.image) not in learnt]
            if len(new) < len(items):
                count = len(items) - len(new)
                log.info(
                    "%s: the start was trained on %d of these photos, so they are not scored",
                    source.path,
                    count,
                )
            if new and self.recipe.head.members > 1:
                sources.append(source._replace(scenes=[item.scene for item in new]))
                scenes.append(self.predict_held_out(new, probes))
        return calibrate(sources, scenes, verdict, self.recipe.precision) if sources else verdict

    def save(self, folder: Path) -> dict[str, Any]:
        start, probes = self.start, self.fit_probes()
        learnt = start.photos() if start else set()
        verdict = self._verdict(probes, learnt)
        learnt |= {photo_hash(item.scene.image) for items in self.photos for item in items}
        write_arrays(folder / PHOTOS, {"photos": np.array(sorted(learnt))})
        if kept := probes[-1]:
            numbers = {name: getattr(kept, name).astype(np.float16) for name in Probes._fields[1:]}
            write_arrays(folder / PROBES, numbers | {"objects": kept.objects})
        write_arrays(folder / WEIGHTS, weights_of(self.network, torch.float16))
        write_arrays(folder / PHRASES, self.vectors)
        counts = self.examples + Counter(x.verb for i in self.items for x in i.scene.interactions)
        config = Config(
            threshold=verdict.threshold,
            vocabulary=self.vocabulary.classes,
            features=replace(self.features, detector=bundled(self.features.detector, folder)),
            shape=self.shape,
            calibration=verdict.calibration,
            inherited=self.inherited.classes,
            samples=self.size + (start.config.samples if start else 0),
            examples=tuple(counts[verb] for verb in self.shape.verbs),
        )
        write_config(folder, config)
        return {
            "start": start.name if start else "scratch",
            "classes": len(self.vocabulary),
            "threshold": verdict.threshold,
            "held_out": verdict.report,
        }
