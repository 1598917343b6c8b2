"""duet's part in the one trainer."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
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
from hoikit.inference.backends.pytorch import runner
from hoikit.language.composition import Composer
from hoikit.language.phrases import caption
from hoikit.language.text_tower import embed_sentences
from hoikit.language.words import open_words
from hoikit.models.activations import sigmoid
from hoikit.models.duet import loss, network
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import Sample, assemble
from hoikit.models.duet.phrasebook import Phrasebook, sentences
from hoikit.models.duet.predictor import (
    PHRASES,
    PROBES,
    Answers,
    ask,
    decode,
    obstacle,
    read_probes,
)
from hoikit.models.duet.probes import VIEWS, Probes, views_of
from hoikit.models.folder import WEIGHTS, read_arrays, write_arrays, write_config
from hoikit.scene import Scene
from hoikit.training.cache import View, cached
from hoikit.training.job import Job, bundled, pinned, warn_of_unfound, weights_of
from hoikit.training.jobs.duet import probing
from hoikit.training.jobs.duet.held_out import Verdict, calibrate
from hoikit.training.jobs.duet.recipe import EARLIER, DuetRecipe, choose_start, open_start
from hoikit.training.jobs.duet.samples import Item, augment
from hoikit.training.sources import Source, Sources
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

HALF_SETTLED = 10  # earlier examples that halve how far a verb may move
UNLIKELY = 0.01  # a wrong answer that is less likely than this has nothing to teach a probe
PROBED_PHOTOS = 10_000  # bounds the memory that probes are fitted in


class DuetJob(Job):
    recipe: DuetRecipe
    network: network.PairHead
    earlier = EARLIER

    @classmethod
    def defaults(cls, device: str, photos: int) -> DuetRecipe:
        """A few photos get more epochs and smaller batches, so that there are steps to learn in."""
        epochs = int(np.clip(1500 // photos, 12, 60))
        schedule = replace(
            DuetRecipe().schedule,
            epochs=epochs,
            batch_size=48 if photos > 300 else 16,
            validate_every=epochs // 12,
            checkpoint_every=epochs // 12,
        )
        return DuetRecipe(schedule=schedule)

    @classmethod
    def inherit(cls, defaults: DuetRecipe, keys: Mapping[str, Any]) -> DuetRecipe:
        if (name := str(keys.get("start", "auto"))) in ("auto", "scratch"):
            return defaults
        config = open_start(name).config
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
        self.book = Phrasebook(self.vocabulary, labels, self.vectors, self.shape, self.vocabulary)
        self._centre_inputs()
        self.composer, self.swapped = None, dict[str, np.ndarray]()
        if recipe.composition.similarity < 1:
            self.composer = Composer(self.vocabulary, open_words(recipe.words), recipe.composition)
            verbs = {verb for name in self.vocabulary for verb, _ in self.composer.variants(name)}
            self.swapped = embed_sentences(encoder, [caption(verb, None) for verb in sorted(verbs)])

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

    def _build(self, box_width: int) -> None:
        """The head and the probes, with what the start has learnt. New verbs come after its own."""
        known = self.start.config.shape.verbs if self.start else ()
        files = self.sources.photos + self.sources.boxes_only
        asked = {verb for file in files for verb, thing in file.vocabulary if thing}
        verbs = (*known, *sorted(asked - {*known})) if self.recipe.own_variance else ()
        added, text = len(verbs) - len(known), len(next(iter(self.vectors.values())))
        self.shape = Shape(self.recipe.head, box_width, text, verbs)
        self.examples, self.probes = np.zeros(len(verbs), int), None
        if self.start is None:
            self.network = network.PairHead(self.shape)
        else:
            folder, config = self.start
            if self.recipe.head.embeddings and box_width != config.shape.box_width:
                raise HoikitError(f"start: {folder} reads another detector's embeddings")
            self.shape = replace(config.shape, verbs=verbs)
            self.network = network.PairHead(self.shape)
            weights = network.load(folder, config.shape).state_dict()
            for name, own in self.network.state_dict().items():
                if name.endswith(".own"):
                    weights[name] = torch.cat([weights.get(name, own[:0]), own[len(known) :]])
            self.network.load_state_dict(weights)
            self.examples[: len(known)] = config.examples
            if probes := read_probes(folder, config.shape):
                self.probes = probes._replace(weights=np.pad(probes.weights, ((0, added), (0, 0))))
        # A verb may move away from the start as far as the examples behind that allow.
        self.freedom = 1 / (1 + self.examples / HALF_SETTLED)
        self.anchors = [
            m.get_parameter("own").detach().clone() for m in self.network.members if verbs
        ]

    def _centre_inputs(self) -> None:
        """Frozen embeddings share a large common part, which says nothing about a pair."""
        paths = [item.features for item in self.items if item.features]
        found = [Features(**read_arrays(path)) for path in paths[:: len(paths) // 1000 + 1]]
        regions = [f.regions[: 1 + len(f.boxes)] for f in found if f.regions is not None]
        if not regions:
            raise HoikitError("the detector finds no person beside anything in the training photos")
        embeddings = [
            f.embeddings for f in found if f.embeddings is not None and self.recipe.head.embeddings
        ]
        boxed = np.concatenate([*embeddings, np.zeros((1, self.shape.box_width))])
        statistics = {
            "text_centre": self.book.classes.mean(0),
            "region_centre": np.concatenate(regions, dtype=np.float32).mean(0),
            "box_centre": boxed.mean(0),
            "box_scale": 1 / (boxed.std(0) + 0.1),
        }
        for name, value in statistics.items() if self.start is None else ():
            self.network.get_buffer(name).copy_(torch.from_numpy(value))

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        items = [self.items[index] for index in indices]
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
        members = [
            loss.losses(
                answer,
                inputs.questions,
                confidence,
                loss.Targets(truth, weights),
                phrases,
                self.recipe.loss,
            )
            for answer, weights in zip(self.network.answers(*inputs), counted, strict=True)
        ]
        variances = truth.new_tensor(self.recipe.own_variance * self.freedom)[:, None]
        for terms, member, anchor in zip(members, self.network.members, self.anchors, strict=False):
            moved = member.get_parameter("own") - anchor.to(truth.device)
            terms["prior"] = (moved.square() / variances).sum() / (2 * self.size)
        return {name: torch.stack([terms[name] for terms in members]).mean() for name in members[0]}

    def parameter_groups(self) -> list[dict[str, Any]]:
        def named(pattern: str) -> list[Tensor]:
            weights = self.network.named_parameters()
            return [weight for name, weight in weights if re.search(pattern, name)]

        # The weights that all verbs share move by these labels' share of all that they have seen.
        before = self.start.config.samples if self.start else 0
        rate = self.recipe.schedule.rate
        shared = rate * self.size / (self.size + before)
        groups = [
            {"params": named(r"^(?!.*\.(look|text|own))"), "lr": shared},
            {
                "params": named(r"\.look"),
                "lr": shared,
                "weight_decay": self.recipe.appearance_decay,
            },
            # Adam moves a layer's output in proportion to its inputs, and these have hundreds.
            {"params": named(r"\.text"), "lr": 0.3 * shared},
            {"params": named(r"\.own"), "lr": rate * (20 if before else 3), "weight_decay": 0},
        ]
        return [group for group in groups if group["params"]]

    def _answers(self, item: Item, probes: Probes | None, held_out: bool) -> tuple[Sample, Answers]:
        sample = item.sample(self.book)
        answers = ask(runner(self.network), probes, sample, self.book, self.shape)
        return sample, answers._replace(logits=answers.logits[[item.fold]]) if held_out else answers

    def _scene(self, item: Item, probes: Probes | None, held_out: bool) -> Scene:
        sample, answers = self._answers(item, probes, held_out)
        raw = Calibration(self.recipe.power, soft_nms=self.recipe.soft_nms)
        prediction = decode(sample.features, answers, self.book, raw)
        return prediction.scene(item.scene.image, *sample.size, 1e-6 if held_out else 0)

    def predict_val(self) -> Iterator[Scene]:
        return (self._scene(item, self.probes, held_out=False) for item in self.val)

    def fit_probes(self) -> list[Probes | None]:
        """One set without each fold, and last the one to keep."""
        folds, verbs = self.recipe.head.members, self.vocabulary.verbs
        if not self.shape.verbs:
            return [None] * (folds + 1)
        items = [item for items in self.photos for item in items]
        views, objects, cases, count = [], [], [], 0
        for item in items[:: len(items) // PROBED_PHOTOS + 1]:
            (features, *_), (pairs, classes, (logits,)) = self._answers(item, self.probes, True)
            right, judged = item.answers(features, verbs)
            truth = right[pairs, np.searchsorted(verbs, self.book.verbs[classes])]
            confidence = features.scores[features.pairs[pairs]].prod(1)
            kept = judged[pairs] & ((truth > 0) | (sigmoid(logits) * confidence > UNLIKELY))
            if kept.any():
                used, rows = np.unique(pairs[kept], return_inverse=True)
                views.append(views_of(features, used))
                objects.append(features.labels[features.pairs[used, 1]])
                columns = (
                    self.book.own[classes],
                    np.full(len(pairs), item.fold),
                    logits,
                    confidence,
                    truth,
                )
                cases.append((rows + count, *(column[kept] for column in columns)))
                count += len(used)
        if not cases:
            width = self.shape.region_width
            blank = (
                np.zeros((1, VIEWS, width)),
                np.zeros((1 + len(self.shape.verbs), VIEWS * width)),
            )
            return [self.probes or Probes(np.array([], str), *blank)] * (folds + 1)
        seen = np.concatenate(views), np.concatenate(objects)
        joined = probing.Cases(*map(np.concatenate, zip(*cases, strict=True)))
        start = self.probes or probing.centred_on(*seen, joined, len(self.shape.verbs))
        variances = self.recipe.probe_variance * self.freedom
        return [*probing.fit_probes(start, *seen, joined, variances.tolist(), folds)]

    def predict_held_out(self, probes: list[Probes | None]) -> list[list[Scene]]:
        """Each file's photos, as scored by the member and the probes that never saw them."""
        return [[self._scene(i, probes[i.fold], True) for i in items] for items in self.photos]

    def save(self, folder: Path) -> dict[str, Any]:
        recipe, before, probes = self.recipe, self.start and self.start.config, self.fit_probes()
        line = before.calibration if before else Calibration()
        line = replace(line, power=recipe.power, soft_nms=recipe.soft_nms)
        verdict = Verdict(line, before.threshold if before else 0.5, {})
        if recipe.head.members > 1:
            found = self.predict_held_out(probes)
            verdict = calibrate(self.sources.photos, found, verdict, recipe.precision)
        if kept := probes[-1]:
            numbers = {name: getattr(kept, name).astype(np.float16) for name in Probes._fields[1:]}
            write_arrays(folder / PROBES, numbers | {"objects": kept.objects})
        write_arrays(folder / WEIGHTS, weights_of(self.network, torch.float16))
        write_arrays(folder / PHRASES, self.vectors)
        counts = Counter(link.verb for item in self.items for link in item.scene.interactions)
        config = Config(
            threshold=verdict.threshold,
            vocabulary=self.vocabulary.classes,
            features=replace(self.features, detector=bundled(self.features.detector, folder)),
            shape=self.shape,
            calibration=verdict.calibration,
            samples=self.size + (before.samples if before else 0),
            examples=tuple(
                int(n) + counts[v] for v, n in zip(self.shape.verbs, self.examples, strict=True)
            ),
        )
        write_config(folder, config)
        return {
            "start": "scratch"
            if before is None
            else "duet"
            if recipe.start == "auto"
            else recipe.start,
            "classes": len(self.vocabulary),
            "threshold": verdict.threshold,
            "held_out": verdict.report,
        }
