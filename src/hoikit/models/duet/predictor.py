"""duet at run time: features, the head's answers, and calibrated scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit.language.text_tower import embed_sentences
from hoikit.media import Photo
from hoikit.models.activations import sigmoid
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import Phrasebook, Sample, assemble, sentences
from hoikit.models.folder import read_arrays, trained_graph
from hoikit.models.graph import Backend, Runner
from hoikit.models.prediction import Predict, Prediction
from hoikit.models.vision.detector import given_boxes
from hoikit.scene import Instance
from hoikit.vocabulary import Class, Vocabulary

PHRASES = "phrases.safetensors"


class Answers(NamedTuple):
    pairs: np.ndarray  # (Q, 2)
    verbs: np.ndarray  # (Q,)
    logits: np.ndarray  # (M, Q)


def ask(head: Runner, sample: Sample, book: Phrasebook, shape: Shape) -> Answers:
    inputs, classes = assemble([sample], book, shape)
    logits = head(*inputs)[0] if len(classes) else np.zeros((shape.head.members, 0))
    return Answers(inputs.pairs[inputs.questions[:, 0]], book.verbs[classes], logits)


def log_odds(probability: np.ndarray) -> np.ndarray:
    probability = probability.astype(np.float64).clip(1e-30, 1 - 1e-9)
    return np.log(probability) - np.log1p(-probability)


def decode(features: Features, answers: Answers, calibration: Calibration) -> Prediction:
    """Average the members, weigh in both boxes' scores, and calibrate."""
    confidence = features.scores[answers.pairs].prod(1) ** calibration.power
    raw = sigmoid(answers.logits.mean(0, dtype=np.float64)) * confidence
    scores = sigmoid(calibration.slope * log_odds(raw) + calibration.shift)
    return Prediction(
        features.boxes, features.labels, features.scores, answers.pairs, answers.verbs, scores
    )


def obstacle(name: Class) -> str | None:
    return "duet scores only actions that have an object" if name[1] is None else None


class Predictor:
    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.config = config
        self.short_side = config.features.detector.short_side
        self.vectors = read_arrays(folder / PHRASES)
        self.head = backend.load(
            trained_graph("hoikit.models.duet.network:load", folder, config.shape, exact=True)
        )
        self.extract = Extractor(config.features, backend)
        self.labels = self.extract.detector.labels

    def obstacle(self, name: Class) -> str | None:
        if name[0] == "no interaction" and name not in self.config.vocabulary:
            return "'no interaction' is not a verb that this model was trained on"
        return obstacle(name)

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        config = self.config
        new = [text for text in sentences(vocabulary, self.labels) if text not in self.vectors]
        vectors = self.vectors | embed_sentences(config.features.encoder, new)
        book = Phrasebook(vocabulary, self.labels, vectors)

        def predict(photo: Photo, boxes: Sequence[Instance] | None) -> Prediction:
            if boxes is None:
                features = self.extract(photo)
            else:
                found = given_boxes(boxes, list(book.row), photo)
                features = self.extract.describe(photo, found, list(book.row), given=True)
            sample = Sample(features, (photo.width, photo.height))
            return decode(features, ask(self.head, sample, book, config.shape), config.calibration)

        return predict
