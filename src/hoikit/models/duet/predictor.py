"""duet at run time."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from hoikit import pretrained
from hoikit.cache import code_digest
from hoikit.language.parsing import Parser, Phrase
from hoikit.language.phrases import caption
from hoikit.media import Photo
from hoikit.models import migration, pixels, prediction
from hoikit.models.activations import sigmoid
from hoikit.models.detectors import Detections, ObjectDetector
from hoikit.models.duet.answers import Answers
from hoikit.models.duet.classes import Classes, prompts
from hoikit.models.duet.config import Config
from hoikit.models.duet.decoding import decode, no_pairs, run_head
from hoikit.models.duet.everyday import Everyday
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.inputs import Sample, in_buckets
from hoikit.models.duet.people import CONFIDENT, People, cropped, uncropped
from hoikit.models.duet.person_head import LOGIT_SCALE
from hoikit.models.duet.person_scorer import TEXTS, PersonScorer
from hoikit.models.duet.probes import Probes
from hoikit.models.duet.retrieval import Retriever
from hoikit.models.encoders import open_encoder
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import read_arrays, read_manifest, trained_graph
from hoikit.models.prediction import Predict, Prediction
from hoikit.runtime.graph import Backend
from hoikit.scene import Box
from hoikit.vocabulary import Class, Vocabulary

CLOSE_UP_PRIOR = -2.2  # log-odds: one in ten of the images in which the detector finds nobody


class Predictor(prediction.Predictor):
    detector: ObjectDetector

    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        self.folder, self.config = folder, config
        self.texts = read_arrays(folder / TEXTS)
        self.probes = Probes.read(folder) if config.shape.verbs else None
        graph = trained_graph(f"{__package__}.network:load", folder, config.shape)
        self.head = backend.load(graph)
        if config.format == 1 and read_manifest(folder):
            self.head = migration.exported_duet(self.head)
        self.head = in_buckets(self.head)
        self.extractor = Extractor(config.features, backend)
        self.detector, self.encoder = self.extractor.detector, self.extractor.encoder
        self.short_side = self.detector.short_side
        self.fingerprint = self.extractor.fingerprint, graph.fingerprint, code_digest(__name__)

    @cached_property
    def person_scorer(self) -> PersonScorer:
        return PersonScorer.open(
            self.folder, self.encoder, self.config.features.encoder, self.texts
        )

    @cached_property
    def person_scorers(self) -> list[PersonScorer]:
        if not self.config.large_encoder:
            return [self.person_scorer]
        encoder = open_encoder(pretrained.SIGLIP_LARGE, self.extractor.backend)
        return [self.person_scorer, PersonScorer.open(None, encoder, pretrained.SIGLIP_LARGE, {})]

    def why_unscorable(self, name: Class) -> str | None:
        if name[0] == "no interaction" and name not in self.config.vocabulary:
            return "'no interaction' is not a verb that this model was trained on"
        return "this model was trained on no pair" if name[1] and not self.config.samples else None

    def why_unanswerable(self, phrase: Phrase, findable: bool) -> str | None:
        unseen = phrase.name and phrase.name[0] == "no interaction"
        return self.why_unscorable(phrase.name) if phrase.name and unseen else None

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        """A class without an object is scored as a phrase."""
        paired = Vocabulary(name for name in vocabulary if name[1])
        score, objects = self.scorer(paired), paired.objects
        if len(paired) == len(vocabulary):
            return lambda photo, given: score(
                self.extractor(photo, given or self.detector(photo, objects), objects)
            )
        parse = Parser(self.config.seen, self.detector.labels or ())
        answers = self.answers([parse(verb) for verb, obj in vocabulary if obj is None])
        linked = self.scorer(answers.classes)

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            features, people = self.people(photo, given, objects)
            return score(features).extended(answers(people, linked(features), boxed=False))

        return predict

    def prepare_default(self, vocabulary: Vocabulary) -> Predict:
        if not self.config.everyday:
            return self.prepare(vocabulary)
        score, scorer = self.scorer(vocabulary), self.person_scorer
        everyday = Everyday(scorer, self.config.threshold)

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            features = self.extractor(photo, given or self.detector(photo, vocabulary.objects))
            pairs = score(features)
            if not (count := features.people):
                return pairs
            xyxy, present = features.boxes[:count] / photo.scale, features.scores[:count]
            people = uncropped(features.person_embeddings(), xyxy, present)
            verified = scorer.head.verified(people, present)
            return pairs.extended(everyday(people, verified, pairs, photo.width * photo.height))

        return predict

    def prepare_phrases(self, phrases: Sequence[Phrase]) -> Predict:
        answers = self.answers(phrases)
        score = self.scorer(answers.classes)

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            features, people = self.people(photo, given, answers.classes.objects)
            return answers(people, score(features))

        return predict

    def answers(self, phrases: Sequence[Phrase], scorers: Sequence[PersonScorer] = ()) -> Answers:
        seen = self.config.seen if self.config.samples else None
        return Answers(phrases, scorers or self.person_scorers, seen)

    def retriever(self) -> Retriever:
        return Retriever(self, self.person_scorers)

    def embed_whole(self, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
        """The image's embedding (E,), and the probability that anybody shows."""
        image, _ = self.encoder.encode_image(photo.pixels, np.zeros((0, 4)))
        return image, sigmoid(self.person_scorer.head.presence_logits(image) + CLOSE_UP_PRIOR)

    def people(
        self, photo: Photo, given: Detections | None, objects: Sequence[str]
    ) -> tuple[Features, Callable[[PersonScorer], People]]:
        """The encoder checks its own detector, which misses close-ups and has false positives."""
        found = given or self._with_close_up(photo, self.detector(photo, objects))
        features = self.extractor(photo, found)
        count = features.people
        xyxy, present = features.boxes[:count] / photo.scale, features.scores[:count]

        @cache
        def embed(scorer: PersonScorer) -> People:
            encoder, own = scorer.encoder, scorer is self.person_scorer
            first = (
                features.person_embeddings() if own else encoder.encode_image(photo.pixels, xyxy)
            )
            people = uncropped(first, xyxy, present)
            return cropped(people, encoder, photo, xyxy, present >= CONFIDENT)

        if given or not count:
            return features, embed
        verified = self.person_scorer.head.verified(embed(self.person_scorer), present)
        scores = np.append(verified, features.scores[count:]).astype(np.float32)
        return features._replace(scores=scores), embed

    def _with_close_up(self, photo: Photo, found: Detections) -> Detections:
        """Where the detector finds nobody but the encoder does, the frame is their box."""
        if (found.scores[found.labels == "person"] >= CONFIDENT).any():
            return found
        if (presence := self.embed_whole(photo)[1]) < CONFIDENT:
            return found
        kept = found.nms(self.config.features.nms_iou)
        xyxy = np.vstack([[0, 0, 1, 1], found.boxes[kept]]).astype(np.float32)
        scores = np.append(presence, found.scores[kept]).astype(np.float32)
        return Detections(xyxy, np.append("person", found.labels[kept]), scores)

    def scorer(self, vocabulary: Vocabulary) -> Callable[[Features], Prediction]:
        config, labels = self.config, self.detector.labels or ()
        if not (vocabulary := Vocabulary(name for name in vocabulary if name[1])):
            return no_pairs
        texts = embed_texts(self.encoder, prompts(vocabulary, labels), self.texts)
        classes = Classes(vocabulary, labels, texts, config.shape, config.seen)

        def score(features: Features) -> Prediction:
            candidates = run_head(self.head, self.probes, Sample(features), classes, config.shape)
            return decode(features, candidates, classes, config.calibration)

        return score

    def classify(self, photo: Photo, box: Box, labels: Sequence[str]) -> np.ndarray:
        crop = pixels.crop(photo.pixels, np.array(box) / photo.scale, margin=0.1)
        image, _ = self.encoder.encode_image(crop, np.zeros((0, 4)))
        return LOGIT_SCALE * self._embed([caption(None, label) for label in labels]) @ image

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        embeddings = embed_texts(self.encoder, texts, self.texts)
        return np.array([embeddings[text] for text in texts], np.float32)
