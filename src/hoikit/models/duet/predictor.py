"""duet at run time: features, the head's answers, and calibrated scores."""

from collections.abc import Callable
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
from hoikit.models.prediction import Prediction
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


def obstacle(name: Class, labels: tuple[str, ...]) -> str | None:
    if name[1] is None:
        return "duet scores only actions that have an object"
    if name[1] not in labels:
        return f"the detector cannot find {name[1]!r}"
    return None


class Predictor:
    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.config = config
        self.short_side = config.features.detector.short_side
        self.vectors = read_arrays(folder / PHRASES)
        self.head = backend.load(
            trained_graph("hoikit.models.duet.network:load", folder, config.shape, exact=True)
        )
        self.extract = Extractor(config.features, backend)

    def obstacle(self, name: Class) -> str | None:
        if name[0] == "no interaction" and name not in self.config.vocabulary:
            return "'no interaction' is not a verb that this model was trained on"
        return obstacle(name, self.extract.detector.labels)

    def prepare(self, vocabulary: Vocabulary) -> Callable[[Photo], Prediction]:
        config, labels = self.config, self.extract.detector.labels
        new = [text for text in sentences(vocabulary, labels) if text not in self.vectors]
        vectors = self.vectors | embed_sentences(config.features.encoder, new)
        book = Phrasebook(vocabulary, labels, vectors)

        def predict(photo: Photo) -> Prediction:
            features = self.extract(photo)
            sample = Sample(features, (photo.width, photo.height))
            return decode(features, ask(self.head, sample, book, config.shape), config.calibration)

        return predict
