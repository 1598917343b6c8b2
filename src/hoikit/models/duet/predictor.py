"""duet at run time: features, the head's answers, and calibrated scores."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.language.phrases import caption
from hoikit.language.text_tower import embed_sentences
from hoikit.media import Photo
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import Sample, assemble
from hoikit.models.duet.phrasebook import Phrasebook, sentences
from hoikit.models.duet.probes import Probes
from hoikit.models.folder import read_arrays, trained_graph
from hoikit.models.graph import Backend, Runner
from hoikit.models.prediction import Predict, Prediction
from hoikit.models.vision.detector import SATURATED, given_boxes
from hoikit.scene import Box, Instance
from hoikit.vocabulary import Class, Vocabulary

PHRASES, PROBES = "phrases.safetensors", "probes.safetensors"
LOGIT_SCALE = 100.0  # about SigLIP's own


class Answers(NamedTuple):
    pairs: np.ndarray  # (Q,) into the image's pairs
    classes: np.ndarray  # (Q,) into the phrasebook
    logits: np.ndarray  # (M, Q)


def read_probes(folder: Path, shape: Shape) -> Probes | None:
    if not shape.verbs:
        return None
    arrays = read_arrays(folder / PROBES)
    return Probes(arrays["objects"], *(arrays[n].astype(np.float32) for n in Probes._fields[1:]))


def ask(
    head: Runner, probes: Probes | None, sample: Sample, book: Phrasebook, shape: Shape
) -> Answers:
    inputs, classes = assemble([sample], book, shape)
    logits = head(*inputs)[0] if len(classes) else np.zeros((shape.head.members, 0))
    pairs = inputs.questions[:, 0]
    if probes:
        logits = logits + probes(sample.features, pairs, book.own[classes])
    return Answers(pairs, classes, logits)


def decode(
    features: Features, answers: Answers, book: Phrasebook, calibration: Calibration
) -> Prediction:
    """Average the members, weigh in both boxes' scores, and calibrate."""
    pairs, verbs = features.pairs[answers.pairs], book.verbs[answers.classes]
    confidence = features.scores[pairs].prod(1) ** calibration.power
    raw = sigmoid(answers.logits.mean(0, dtype=np.float64)) * confidence
    if calibration.soft_nms:
        raw *= 1 - _overshadowed(features, answers.pairs, answers.classes, raw)
    scores = sigmoid(calibration.slope * log_odds(raw) + calibration.shift)
    notes = (SATURATED,) if features.saturated else ()
    return Prediction(features.boxes, features.labels, features.scores, pairs, verbs, scores, notes)


def _overshadowed(
    features: Features, pairs: np.ndarray, classes: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Each question's greatest overlap with a better pair of the same class: (Q,)."""
    people, things = features.pairs.T
    names, columns = np.unique(classes, return_inverse=True)
    table, greatest = np.zeros((len(people), len(names))), np.zeros(len(scores))
    table[pairs, columns] = scores
    corners, askers = features.boxes, people[pairs]
    for person in np.unique(askers):  # only the pairs of people who overlap can overlap
        by_person = boxes.iou(corners[person], corners)[people]
        own, near = np.flatnonzero(askers == person), np.flatnonzero(by_person)
        targets, rows = np.unique(things[pairs[own]], return_inverse=True)
        by_object = boxes.iou(corners[targets, None], corners[things[near]])
        better = scores[own, None] < table[np.ix_(near, columns[own])].T
        greatest[own] = (np.minimum(by_person[near], by_object)[rows] * better).max(1, initial=0)
    return greatest


def obstacle(name: Class) -> str | None:
    return "duet scores only actions that have an object" if name[1] is None else None


class Predictor:
    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.config = config
        self.short_side = config.features.detector.short_side
        self.vectors, self.probes = read_arrays(folder / PHRASES), read_probes(folder, config.shape)
        self.head = backend.load(
            trained_graph("hoikit.models.duet.network:load", folder, config.shape, exact=True)
        )
        self.extract = Extractor(config.features, backend)
        self.labels = self.extract.detector.labels

    def obstacle(self, name: Class) -> str | None:
        if name[0] == "no interaction" and name not in self.config.vocabulary:
            return "'no interaction' is not a verb that this model was trained on"
        return obstacle(name)

    def direction(self, name: Class) -> np.ndarray:
        """What a class's verb adds to its object, among image embeddings: (E,)."""
        texts = caption(*name), caption(None, name[1])
        vectors = self._embedded(texts)
        return vectors[texts[0]].astype(np.float32) - vectors[texts[1]]

    def _embedded(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        new = [text for text in texts if text not in self.vectors]
        return self.vectors | embed_sentences(self.config.features.encoder, new)

    def recognise(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        texts = [caption(None, label) for label in labels]
        vectors, corners = self._embedded(texts), np.array(box) / photo.scale
        margin = 0.1 * np.tile(boxes.size(corners), 2) * [-1, -1, 1, 1]
        x1, y1, x2, y2 = ((corners + margin).clip(0, 1) * (photo.pixels.size * 2)).tolist()
        crop = photo.pixels.crop((int(x1), int(y1), int(x2) + 1, int(y2) + 1))
        (seen,) = self.extract.embed(crop, np.array([[0, 0, 1, 1]]))
        return LOGIT_SCALE * np.array([vectors[text] for text in texts], np.float32) @ seen

    def scorer(self, vocabulary: Vocabulary) -> tuple[list[str], Callable[[Sample], Prediction]]:
        """The labels that boxes may have, and a function that scores features that are at hand."""
        config, vectors = self.config, self._embedded(sentences(vocabulary, self.labels))
        book = Phrasebook(vocabulary, self.labels, vectors, config.shape, config.taught)

        def score(sample: Sample) -> Prediction:
            answers = ask(self.head, self.probes, sample, book, config.shape)
            return decode(sample.features, answers, book, config.calibration)

        return list(book.row), score

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        labels, score = self.scorer(vocabulary)

        def predict(photo: Photo, given: Sequence[Instance] | None) -> Prediction:
            if given is None:
                features = self.extract(photo, vocabulary.objects)
            else:
                found = given_boxes(given, labels, photo)
                features = self.extract.describe(
                    photo, found, labels, vocabulary.objects, given=True
                )
            return score(Sample(features, (photo.width, photo.height)))

        return predict
