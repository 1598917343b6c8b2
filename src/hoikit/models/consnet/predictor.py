"""ConsNet at run time: Eq. 2 and soft-NMS, against templates that were computed once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hoikit import boxes
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.language.consistency import ConsistencyGraph, class_rows, extend_graph, list_nodes
from hoikit.language.words import open_words
from hoikit.media import Photo
from hoikit.models import prediction
from hoikit.models.activations import sigmoid
from hoikit.models.consnet import candidates
from hoikit.models.consnet.candidates import Candidates
from hoikit.models.consnet.config import Config
from hoikit.models.detectors import SATURATED, Detections, ObjectDetector, open_detector
from hoikit.models.folder import find_model, load_weights, read_arrays, read_config, trained_graph
from hoikit.models.prediction import Predict, Prediction
from hoikit.models.soft_nms import NEGLIGIBLE, linear_soft_nms
from hoikit.runtime.buckets import bucket, padded
from hoikit.runtime.graph import Backend, Runner
from hoikit.scene import Box
from hoikit.vocabulary import NO_OBJECT, Class, Vocabulary

GRAPH, SEMANTIC = "graph.safetensors", "semantic.safetensors"


def score(
    network: Runner,
    found: Candidates,
    labels: Sequence[str],
    vocabulary: Vocabulary,
    templates: np.ndarray,
    config: Config,
) -> Prediction:
    """`templates` (C, 4, D) are those of the vocabulary."""
    person, columns = labels.index("person"), candidates.object_columns(vocabulary, labels)
    alone = bool((columns == NO_OBJECT).any())
    pairs = candidates.pair_up(found, person, alone, config.candidates)
    prior = candidates.detector_prior(found.scores, pairs, person, columns)
    classes = np.flatnonzero(prior.max(axis=0, initial=0) >= max(config.scores.least, NEGLIGIBLE))
    scores, xyxy = prior[:, classes], found.boxes[candidates.shown(pairs)]
    if len(classes):
        layout = candidates.spatial_configuration(xyxy, config.visual.layout)
        inputs = *found.appearance[candidates.shown(pairs).T], layout, templates[classes]
        logits, interactive = network(*(padded(rows, bucket(len(rows))) for rows in inputs))
        logits, interactive = logits[: len(pairs), : len(classes)], interactive[: len(pairs)]
        interactiveness = sigmoid(interactive)[:, None]  # Eq. 1
        scores *= sigmoid(logits) * interactiveness  # Eq. 2
        scores *= (interactiveness > config.scores.interactiveness) & (
            scores >= config.scores.least
        )
        scores = linear_soft_nms(scores, boxes.pair_iou(xyxy[:, None], xyxy).astype(np.float32))

    # A box becomes one instance for each label under which it takes part.
    rows, kept = np.nonzero(scores)
    class_ids = np.column_stack([np.full(len(rows), person), columns[classes[kept]]])
    boxed = class_ids != NO_OBJECT
    instances, places = np.unique(
        (pairs[rows] * len(labels) + class_ids)[boxed], return_inverse=True
    )
    box, label = np.divmod(instances, len(labels))
    ends = np.full(class_ids.shape, NO_OBJECT)
    ends[boxed] = places
    verbs = np.array([verb for verb, _ in vocabulary])[classes[kept]]
    names, confidence = np.array(labels)[label], found.scores[box, label]
    limits = config.candidates
    people = ((found.class_ids == person) & (found.scores[:, person] > limits.person_score)).sum()
    note = f"ConsNet scores only the best {limits.people} of these {people} people"
    notes = (note,) if people > limits.people else ()
    return Prediction(found.boxes[box], names, confidence, ends, verbs, scores[rows, kept], notes)


def read_graph(folder: Path, config: Config) -> tuple[ConsistencyGraph, np.ndarray]:
    """A trained model's graph, and each node's template (N, D)."""
    arrays = read_arrays(folder / GRAPH)
    templates = arrays.pop("templates")
    return ConsistencyGraph(list_nodes(Vocabulary(config.vocabulary)), **arrays), templates


def open_graph(folder: Path) -> ConsistencyGraph:
    config = read_config(find_model(folder))
    if not isinstance(config, Config):
        raise HoikitError(f"{folder}: is not a ConsNet, so it has no consistency graph")
    return read_graph(folder, config)[0]


class Predictor(prediction.Predictor):
    detector: ObjectDetector

    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.folder, self.config, self.short_side = folder, config, config.detector.short_side
        self.trained = Vocabulary(config.vocabulary)
        self.graph, self.templates = read_graph(folder, config)
        shape = config.appearance_dim, config.visual
        self.network = backend.load(
            trained_graph("hoikit.models.consnet.visual:load", folder, shape)
        )
        self.detector = open_detector(config.detector, backend, config.maps)
        self.labels = self.detector.labels or ()
        self.fingerprint = self.detector.fingerprint, code_digest(__name__)

    def why_unscorable(self, name: Class) -> str | None:
        if self.config.semantic.kind == "none" and name not in self.trained:
            return "a ConsNet without a semantic network cannot score new classes"
        return None

    def classify(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        """It has no image-text encoder, so its own detector is asked."""
        found = self.detector(photo)
        same = boxes.iou(found.boxes * photo.scale, np.array(box)) > 0.5
        return np.log([found.scores[same & (found.labels == n)].max(initial=0.01) for n in labels])

    def _templates(self, vocabulary: Vocabulary) -> np.ndarray:
        """New classes join the graph, and pass through the trained semantic network."""
        graph, templates, config = self.graph, self.templates, self.config
        if not {*list_nodes(vocabulary)} <= {*graph.nodes}:
            import torch

            from hoikit.models.consnet.semantic import SemanticNetwork

            network = SemanticNetwork(graph.words.shape, config.visual.embed_dim, config.semantic)
            load_weights(network, self.folder, SEMANTIC).eval()
            graph = extend_graph(graph, vocabulary, open_words(config.words), config.graph)
            with torch.inference_mode():
                new = network(torch.from_numpy(graph.words), torch.from_numpy(graph.edges)).numpy()
            # The trained nodes keep theirs, so that asking for more changes no other class's score.
            templates = np.concatenate([templates, new[len(templates) :]])
        return templates[class_rows(vocabulary, graph.nodes)]

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        templates = self._templates(vocabulary)
        labels = list(dict.fromkeys([*self.labels, *vocabulary.objects]))

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            own = self.detector(photo)
            found = given or own
            kept = candidates.gather(found, own, photo, labels, self.config.candidates.object_score)
            scored = score(self.network, kept, labels, vocabulary, templates, self.config)
            return scored._replace(notes=scored.notes + (SATURATED,) * found.saturated)

        return predict
