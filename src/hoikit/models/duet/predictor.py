"""duet at run time."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hoikit.cache import code_digest
from hoikit.language.phrases import caption
from hoikit.media import Photo
from hoikit.models import migration, pixels, prediction
from hoikit.models.detectors import Detections, ObjectDetector
from hoikit.models.duet.classes import Classes, prompts
from hoikit.models.duet.config import Config
from hoikit.models.duet.decoding import decode, run_head
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.probes import Probes
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import read_arrays, read_manifest, trained_graph
from hoikit.models.prediction import Arrays, Predict, Prediction
from hoikit.runtime.graph import Backend
from hoikit.scene import Box
from hoikit.vocabulary import Class, Vocabulary

TEXTS = "phrases.safetensors"
LOGIT_SCALE = 100.0  # about that of contrastive encoders


class Predictor(prediction.Predictor):
    """It is its own `Retriever`."""

    detector: ObjectDetector

    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.config, self.texts, self.retriever = config, read_arrays(folder / TEXTS), self
        self.probes = Probes.read(folder) if config.shape.verbs else None
        graph = trained_graph(f"{__package__}.network:load", folder, config.shape, exact=True)
        self.head = backend.load(graph)
        if config.format == 1 and read_manifest(folder):
            self.head = migration.exported_duet(self.head)
        self.extractor = Extractor(config.features, backend)
        self.detector, self.encoder = self.extractor.detector, self.extractor.encoder
        self.short_side = self.detector.short_side
        self.fingerprint = self.extractor.fingerprint, graph.fingerprint, code_digest(__name__)

    def why_unscorable(self, name: Class) -> str | None:
        if name[0] == "no interaction" and name not in self.config.vocabulary:
            return "'no interaction' is not a verb that this model was trained on"
        return "duet scores only actions that have an object" if name[1] is None else None

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        score, objects = self.scorer(vocabulary), vocabulary.objects

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            found = given or self.detector(photo, objects)
            return score(self.extractor(photo, found, objects)._asdict())

        return predict

    def scorer(self, vocabulary: Vocabulary) -> Callable[[Mapping[str, Any]], Prediction]:
        config, labels = self.config, self.detector.labels or ()
        texts = embed_texts(self.encoder, prompts(vocabulary, labels), self.texts)
        classes = Classes(vocabulary, labels, texts, config.shape, config.seen)

        def score(arrays: Mapping[str, Any]) -> Prediction:
            features = Features(**arrays)
            candidates = run_head(self.head, self.probes, Sample(features), classes, config.shape)
            return decode(features, candidates, classes, config.calibration)

        return score

    def extract(self, photo: Photo, given: Detections | None, objects: Sequence[str]) -> Arrays:
        features = self.extractor(photo, given or self.detector(photo, objects))
        unused = {} if self.config.shape.head.detector_embeddings else {"detector_embeddings": None}
        return features._asdict() | unused

    def pair_embeddings(
        self, features: Mapping[str, Any], found: Prediction
    ) -> dict[str, np.ndarray]:
        """The mean over the image and the regions of the top-scoring pair."""
        cached, embeddings = Features(**features), {}
        objects = cached.labels[cached.pairs[:, 1]]
        for name in np.unique(objects).tolist():
            pair_scores = cached.scores[cached.pairs].prod(1) * (objects == name)
            if (scored := found.labels[found.pairs[:, 1]] == name).any():
                best = found.pairs[scored][found.scores[scored].argmax()]
                pair_scores = (cached.pairs == best).all(1)
            (regions,) = cached.pair_embeddings(pair_scores.argmax(keepdims=True))
            embeddings[name] = np.array([*regions, cached.image_embedding], np.float32).mean(0)
        return embeddings

    def class_embedding(self, name: Class) -> np.ndarray:
        """What its verb adds to its object."""
        phrase, obj = self._embed([caption(*name), caption(None, name[1])])
        return phrase - obj

    def classify(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        crop = pixels.crop(photo.pixels, np.array(box) / photo.scale, margin=0.1)
        image, _ = self.encoder.encode_image(crop, np.zeros((0, 4)))
        return LOGIT_SCALE * self._embed([caption(None, label) for label in labels]) @ image

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        embeddings = embed_texts(self.encoder, texts, self.texts)
        return np.array([embeddings[text] for text in texts], np.float32)
