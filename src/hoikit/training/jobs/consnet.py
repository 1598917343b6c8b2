"""Training ConsNet on cached appearance features."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from hoikit import launch
from hoikit.cache import cache_folder, code_digest
from hoikit.errors import HoikitError
from hoikit.language.consistency import (
    GraphSettings,
    build_graph,
    class_rows,
    embed_nodes,
    list_nodes,
)
from hoikit.language.words import WordSettings, open_words
from hoikit.media import read_photo
from hoikit.models.consnet import candidates
from hoikit.models.consnet.candidates import Candidates
from hoikit.models.consnet.config import (
    CandidateSettings,
    Config,
    Maps,
    ScoreSettings,
    SemanticSettings,
    VisualSettings,
)
from hoikit.models.consnet.loss import classification_loss, interactiveness_loss
from hoikit.models.consnet.predictor import GRAPH, SEMANTIC, score
from hoikit.models.consnet.samples import NEGATIVE_IOU, Annotations, choose_samples
from hoikit.models.consnet.semantic import SemanticNetwork
from hoikit.models.consnet.visual import VisualNetwork
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.models.folder import WEIGHTS, read_arrays, write_arrays, write_config
from hoikit.runtime import open_backend
from hoikit.runtime.pytorch import runner
from hoikit.scene import Scene
from hoikit.settings import Share, Weight, Whole
from hoikit.training.cache import View, cached
from hoikit.training.job import (
    Job,
    bundled,
    pinned,
    warn_of_unfound,
    weights_of,
    with_enough_epochs,
)
from hoikit.training.recipe import Recipe, Schedule
from hoikit.training.sources import Sources, boxes_of, ignore_mask
from hoikit.vocabulary import NO_OBJECT


class ConsNetRecipe(Recipe, frozen=True, kw_only=True, tag="consnet"):
    """The defaults suit some hundreds of photos on a CPU. `consnet/hico-det` has the paper's."""

    schedule: Schedule = Schedule(
        epochs=6, batch_size=128, rate=1e-3, weight_decay=0.05, warmup_steps=50
    )
    detector: DetectorSettings = DetectorSettings()
    maps: Maps = ("memory",)  # the feature maps that boxes are pooled from
    candidates: CandidateSettings = CandidateSettings()
    visual: VisualSettings = VisualSettings(embed_dim=256, layout="sides", dropout=0.5)
    semantic: SemanticSettings = SemanticSettings(hidden_dim=256)
    words: WordSettings = WordSettings()
    graph: GraphSettings = GraphSettings()
    scores: ScoreSettings = ScoreSettings()
    eta: Weight = 80.0  # the weight of the classification loss
    positive_share: Share = 0.25  # of each batch
    negatives_each: Whole = 50  # at most this many negatives in an image for each positive
    threshold: Share = 0.95  # 1:3 sampling makes every score run high
    part_keys: ClassVar = ("detector.source", "words.source")


class Pool(NamedTuple):
    """Every training pair. Positives come first, and only they have targets."""

    appearance: np.ndarray  # (N, A) on disk, so that the system may page it out
    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N, K)
    pairs: np.ndarray  # (positives + negatives, 2)
    targets: np.ndarray  # (positives, C / 8) packed bits
    files: np.ndarray  # (positives,) which source labelled it


class ConsNet(nn.Module):
    words: Tensor
    edges: Tensor
    rows: Tensor

    def __init__(self, config: Config, **graph: np.ndarray) -> None:
        super().__init__()
        self.visual = VisualNetwork(config.appearance_dim, config.visual)
        self.semantic = SemanticNetwork(
            graph["words"].shape, config.visual.embed_dim, config.semantic
        )
        for name, array in graph.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def templates(self) -> Tensor:
        """(N, D) for every node."""
        return self.semantic(self.words, self.edges)


class ConsNetJob(Job):
    recipe: ConsNetRecipe
    network: ConsNet

    @classmethod
    def defaults(cls, photos: int) -> ConsNetRecipe:
        return with_enough_epochs(ConsNetRecipe(), photos, 1500)

    def __init__(self, recipe: ConsNetRecipe, sources: Sources, device: str) -> None:
        sources.refuse_boxes_only("ConsNet")
        sources.require_interactions()
        if recipe.schedule.batch_size < 2 * recipe.schedule.accumulate * launch.processes():
            raise HoikitError("schedule.batch_size: ConsNet's BatchNorm needs two pairs at a time")
        self.recipe, self.sources, self.vocabulary = recipe, sources, sources.vocabulary
        with torch.device("meta"):  # a missing extra should fail in seconds
            SemanticNetwork((1, 1), 1, recipe.semantic)
        words = open_words(recipe.words)
        embed_nodes(list_nodes(self.vocabulary), words)  # a missing word should fail in seconds
        self.backend, self.settings = open_backend(device), pinned(recipe.detector)
        self.detector = open_detector(self.settings, self.backend, recipe.maps)
        warn_of_unfound(self.vocabulary, self.detector.labels)
        self.labels = list(
            dict.fromkeys([*(self.detector.labels or ["person"]), *self.vocabulary.objects])
        )
        self.columns = candidates.object_columns(self.vocabulary, self.labels)
        self.asked = np.array(
            [[c in s.vocabulary for c in self.vocabulary] for s in sources.photos]
        )
        self.pool, sums, counts = self._gather()
        self.size = len(self.pool.pairs)
        self.val = self.features(sources.val.scenes, labelled=False) if sources.val else []

        self.graph = build_graph(self.vocabulary, words, sums, counts, recipe.graph)
        names = "maps", "candidates", "visual", "semantic", "graph", "scores", "threshold"
        self.config = Config(
            vocabulary=self.vocabulary.classes,
            detector=self.settings,
            appearance_dim=sums.shape[2],
            words=recipe.words.pinned(),
            **{name: getattr(recipe, name) for name in names},
        )
        rows = class_rows(self.vocabulary, self.graph.nodes)
        self.network = ConsNet(
            self.config, words=self.graph.words, edges=self.graph.edges, rows=rows
        )

    def features(self, scenes: list[Scene], labelled: bool) -> list[Path]:
        """Each photo's detections and, for training, the appearance of its labelled boxes."""

        def extract(view: View) -> dict[str, np.ndarray]:
            photo = read_photo(view.image, self.detector.short_side)
            if (found := self.detector(photo)).roi_features is None:
                raise HoikitError(
                    f"{self.settings.source}: has no feature maps for ConsNet to pool"
                )
            kept = candidates.gather(found, found, photo, self.labels, least)
            given = (np.array(view.given, np.float32).reshape(-1, 4) / photo.scale).clip(0, 1)
            return kept._asdict() | {"labelled": found.roi_features(given).astype(np.float16)}

        views = [View(s.image, [i.box for i in s.instances] if labelled else []) for s in scenes]
        least, code = self.recipe.candidates.object_score, code_digest(__name__)
        fingerprint = self.detector.fingerprint, self.backend.fingerprint, self.labels, least, code
        return cached(views, fingerprint, extract, self.backend)

    def _annotations(self, scene: Scene, appearance: np.ndarray, asked: np.ndarray) -> Annotations:
        columns = {label: column for column, label in enumerate(self.labels)}
        class_ids = np.array(
            [columns.get(instance.label, 0) for instance in scene.instances], np.int64
        )
        one_hot = (class_ids[:, None] == np.arange(len(columns))).astype(np.float32)
        rows = [
            (link.person, NO_OBJECT if link.object is None else link.object, number)
            for link, triplet in zip(scene.interactions, scene.resolved(), strict=True)
            if (number := self.vocabulary.index.get(triplet.name)) is not None and asked[number]
        ]
        table = np.array(rows, np.int64).reshape(-1, 3)
        labelled = Candidates(boxes_of(scene), class_ids, one_hot, appearance)
        return Annotations(labelled, table[:, :2], table[:, 2])

    def _gather(self) -> tuple[Pool, np.ndarray, np.ndarray]:
        """The pool, and for the graph each class's summed appearance (C, 2, A) and count (C,)."""
        classes, alone = len(self.vocabulary), bool((self.columns == NO_OBJECT).any())
        xyxy, scores, positives, negatives, targets, files = [], [], [], [], [], []
        sums, counts, offset = None, np.zeros(classes), 0
        # The usual place for temporary files may be in memory.
        with tempfile.TemporaryFile(dir=cache_folder("features")) as store:
            for file, source in enumerate(self.sources.photos):
                paths = self.features(source.scenes, labelled=True)
                # An object that only the other files label may be in use here, unrecorded.
                elsewhere = np.setdiff1d(
                    self.columns[self.asked.any(0)], self.columns[self.asked[file]]
                )
                for scene, hidden, path in zip(source.scenes, source.hidden, paths, strict=True):
                    arrays = read_arrays(path)
                    labelled = self._annotations(scene, arrays.pop("labelled"), self.asked[file])
                    silent = partial(ignore_mask, scene=scene, hidden=hidden, iou=NEGATIVE_IOU)
                    samples = choose_samples(
                        Candidates(**arrays), labelled, self.labels, classes, alone,
                        self.recipe.negatives_each, silent,
                    )  # fmt: skip
                    objects = samples.boxes.class_ids[candidates.shown(samples.negatives)[:, 1]]
                    unrecorded = np.isin(objects, elsewhere)
                    samples = samples._replace(negatives=samples.negatives[~unrecorded])
                    features = labelled.boxes.appearance[candidates.shown(labelled.pairs)].astype(
                        np.float32
                    )
                    if sums is None:
                        sums = np.zeros((classes, *features.shape[1:]), np.float32)
                    np.add.at(sums, labelled.classes, features)
                    np.add.at(counts, labelled.classes, 1)

                    used = np.setdiff1d(np.union1d(samples.positives, samples.negatives), NO_OBJECT)
                    store.write(samples.boxes.appearance[used].tobytes())
                    xyxy.append(samples.boxes.boxes[used])
                    scores.append(samples.boxes.scores[used].astype(np.float16))
                    rows = np.full(len(samples.boxes.boxes) + 1, NO_OBJECT)
                    rows[used] = offset + np.arange(len(used))
                    positives.append(rows[samples.positives])
                    negatives.append(rows[samples.negatives])
                    targets.append(np.packbits(samples.targets, axis=1))
                    files += [file] * len(samples.targets)
                    offset += len(used)
            if sums is None or not files:
                raise HoikitError(f"{source.path}: labels no class of its vocabulary.csv")
            store.flush()
            appearance = np.memmap(store, np.float16, "r", shape=(offset, sums.shape[2]))
        columns = xyxy, scores, positives + negatives, targets, [files]
        return Pool(appearance, *map(np.concatenate, columns)), sums, counts

    def plan(self, random: np.random.Generator) -> list[np.ndarray]:
        """One pass over the positives. Negatives fill each batch, drawn from the whole set."""
        size, positives = self.recipe.schedule.batch_size, len(self.pool.targets)
        each = max(round(size * self.recipe.positive_share), 1) if self.size > positives else size
        steps = -(-positives // each)
        chosen = np.resize(random.permutation(positives), (steps, each))
        fillers = np.resize(random.permutation(self.size - positives), (steps, size - each))
        return list(np.hstack([chosen, positives + fillers]))

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        pool, positive = self.pool, indices < len(self.pool.targets)
        pairs, chosen = pool.pairs[indices], indices[positive]
        shown = candidates.shown(pairs)
        layout = candidates.spatial_configuration(pool.boxes[shown], self.recipe.visual.layout)
        person = self.labels.index("person")
        weights = candidates.detector_prior(pool.scores, pairs[positive], person, self.columns)
        targets = np.unpackbits(pool.targets[chosen], axis=1, count=len(self.vocabulary))
        inputs = *np.array(pool.appearance[shown.T]), layout
        weights *= self.asked[pool.files[chosen]]
        return inputs, positive, targets.astype(np.float32), weights

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs, positive, targets, weights = batch
        network = self.network
        logits, interactive = network.visual(*inputs, network.templates()[network.rows])
        return {  # Eq. 13
            "interactiveness": interactiveness_loss(interactive, positive),
            "classes": self.recipe.eta * classification_loss(logits[positive], targets, weights),
        }

    def _templates(self) -> np.ndarray:
        with torch.inference_mode():
            return self.network.templates().float().cpu().numpy()

    def predict_val(self) -> Iterator[Scene]:
        assert self.sources.val
        templates = self._templates()[self.network.rows.cpu().numpy()]
        network, labels = runner(self.network.visual), self.labels
        for scene, path in launch.share(zip(self.sources.val.scenes, self.val, strict=True)):
            arrays = read_arrays(path)
            found = Candidates(*(arrays[name] for name in Candidates._fields))
            prediction = score(network, found, labels, self.vocabulary, templates, self.config)
            yield prediction.scene(scene.image, scene.width, scene.height)

    def save(self, folder: Path) -> dict[str, Any]:
        graph = {name: getattr(self.graph, name) for name in ("words", "prototypes", "edges")}
        write_arrays(folder / GRAPH, graph | {"templates": self._templates()})
        write_arrays(folder / SEMANTIC, weights_of(self.network.semantic))
        write_arrays(folder / WEIGHTS, weights_of(self.network.visual))
        write_config(folder, replace(self.config, detector=bundled(self.config.detector, folder)))
        positives = len(self.pool.targets)
        counts = {"positives": positives, "negatives": self.size - positives}
        return {"classes": len(self.vocabulary)} | counts


JOB = ConsNetJob
