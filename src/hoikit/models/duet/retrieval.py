"""duet in search: the encoder's pass first, the detector and crops later; and teaching it."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hoikit import boxes
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.files import atomic, digest
from hoikit.language.parsing import Phrase
from hoikit.media import Photo
from hoikit.models import retrieval
from hoikit.models.activations import log_odds
from hoikit.models.detectors import Detections
from hoikit.models.duet.answers import Answers, probed
from hoikit.models.duet.config import Config
from hoikit.models.duet.features import Extractor, Features
from hoikit.models.duet.people import CONFIDENT, Framing, People
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.duet.summaries import Summaries
from hoikit.models.folder import CONFIG, DETECTOR, model_files
from hoikit.models.prediction import Arrays, Prediction
from hoikit.models.retrieval import Estimate, Example
from hoikit.vocabulary import Vocabulary, normalise


class Model(Protocol):
    """What it needs of duet's predictor, which imports this module."""

    folder: Path
    config: Config
    extractor: Extractor

    @property
    def person_scorers(self) -> list[PersonScorer]: ...

    def answers(self, phrases: Sequence[Phrase], scorers: Sequence[PersonScorer]) -> Answers: ...

    def embed_whole(self, photo: Photo) -> tuple[np.ndarray, np.ndarray]: ...

    def people(
        self, photo: Photo, given: Detections | None, objects: Sequence[str]
    ) -> tuple[Features, Callable[[PersonScorer], People]]: ...

    def scorer(self, vocabulary: Vocabulary) -> Callable[[Features], Prediction]: ...


def _features(arrays: Mapping[str, Any]) -> Features:
    return Features(**{name: arrays[name] for name in Features._fields if name in arrays})


class Retriever(retrieval.Retriever):
    """A taught copy has other `scorers`, and shares the networks and all that was stored."""

    shortlists = True

    def __init__(
        self, predictor: Model, scorers: Sequence[PersonScorer], lessons: Sequence[str] = ()
    ) -> None:
        self.predictor, self.scorers, self.lessons = predictor, scorers, lessons
        head, extractor = scorers[0].head, predictor.extractor
        self._summaries = Summaries(head)
        frozen = digest(*(a.tobytes() for a in (head.activities, head.parameters.adapter)))
        self.fingerprint = (
            extractor.encoder.image_fingerprint, extractor.backend.fingerprint, frozen,
            code_digest(f"{__package__}.predictor"),
        )  # fmt: skip
        self.features_fingerprint = extractor.fingerprint, len(scorers), self._keeps_queries

    @property
    def _keeps_queries(self) -> bool:
        return self.predictor.config.shape.head.detector_embeddings

    def _people(
        self, arrays: Mapping[str, Any], scorers: Sequence[PersonScorer]
    ) -> Callable[[PersonScorer], People]:
        def people(scorer: PersonScorer) -> People:
            views = arrays[f"views.{scorers.index(scorer)}"].astype(np.float32)
            return People(views, arrays["framings"])

        return people

    def vocabulary(self, phrase: Phrase | None, zero_shot: bool) -> Vocabulary:
        return Vocabulary(phrase.links if phrase and zero_shot else ())

    def warm_up(self) -> None:
        list(self.scorers[0].encoder.encode_texts(["a photo of a person."]))

    def summarise(self, photo: Photo) -> bytes:
        image, present = self.predictor.embed_whole(photo)
        embeddings = image[None].astype(np.float32)
        return self._summaries.pack(embeddings, np.array(Framing.ALONE), present)[0]

    def extract(self, photo: Photo, given: Detections | None, vocabulary: Vocabulary) -> Arrays:
        features, embed = self.predictor.people(photo, given, vocabulary.objects)
        arrays = features._asdict() | ({} if self._keeps_queries else {"detector_embeddings": None})
        for number, scorer in enumerate(self.predictor.person_scorers if features.people else ()):
            views, arrays["framings"] = embed(scorer)
            arrays[f"views.{number}"] = views.astype(np.float16)
        return arrays

    def summaries(self, features: Arrays, vocabulary: Vocabulary) -> list[bytes]:
        if not (count := (found := _features(features)).people):
            return []
        people, present = (
            self._people(features, self.scorers)(self.scorers[0]),
            found.scores[:count],
        )
        rows = (present >= CONFIDENT) | (present == present.max())
        return self._summaries.pack(people.blended()[rows], people.framings[rows], present[rows])

    def estimator(self, phrase: Phrase, vocabulary: Vocabulary) -> Estimate:
        return self._summaries.estimator(self.scorers[0], phrase)

    def scorer(self, phrase: Phrase) -> Callable[[Arrays], Prediction]:
        answers = self.predictor.answers([phrase], self.scorers)
        score = self.predictor.scorer(answers.classes)
        return lambda arrays: answers(self._people(arrays, self.scorers), score(_features(arrays)))

    def taught(
        self, examples: Sequence[Example], variance: float | None = None
    ) -> tuple["Retriever", int]:
        """An example without a box is also a negative, by implication, of the others' phrases."""
        from hoikit.models.duet import teaching  # SciPy's optimiser is slow to import

        phrases, meanings = teaching.columns([example.phrase for example in examples])
        texts = [probed(phrase)[0] for phrase in phrases]
        scorers = [teaching.with_blank_probes(self.scorers[0], texts), *self.scorers[1:]]
        answers, others = self.predictor.answers(phrases, scorers), np.full(len(texts), np.nan)
        for example, (column, value) in zip(examples, meanings, strict=True):
            others[column] = 0 if value and example.box is None else others[column]
        others[[column for column, value in meanings if not value]] = np.nan
        score, rows = self.predictor.scorer(answers.classes), []
        for example, (column, value) in zip(examples, meanings, strict=True):
            features, people = _features(example.features), self._people(example.features, scorers)
            if not features.people:
                continue
            logits = log_odds(answers.chances(people, score(features)))
            person = _person(features, example, logits[:, column] * (2 * value - 1))
            if person is not None:
                targets = others + (0 if example.box is None else np.nan)
                targets[column] = value if example.right else 1 - value
                implied = np.arange(len(texts)) != column
                rows.append(
                    (people(scorers[0]).blended()[person], logits[person], targets, implied)
                )
        if not rows:
            raise HoikitError("there is nothing to learn from: no example shows its person")
        inputs, logits, targets, implied = map(np.array, zip(*rows, strict=True))
        gathered = teaching.Examples(texts, inputs[None], logits[None], targets, implied)
        own = teaching.taught(
            scorers[0], gathered, teaching.VARIANCE if variance is None else variance
        )
        lessons = dict.fromkeys(normalise(example.phrase.text) for example in examples)
        return Retriever(self.predictor, [own, *scorers[1:]], list(lessons)), len(rows)

    def save(self, folder: Path) -> None:
        """Its vocabulary is the taught phrases."""
        if not self.lessons:
            return super().save(folder)
        source = self.predictor.folder
        for path in {*model_files(source), *(source / DETECTOR).glob("*")}:
            with atomic(folder / path.relative_to(source)) as scratch:
                shutil.copyfile(path, scratch)
        self.scorers[0].write(folder)
        # Edited as it lies, since an export must keep its format, and a preset is not to be saved.
        fields = json.loads((source / CONFIG).read_text(encoding="utf-8-sig"))
        fields["vocabulary"] = [[text, None] for text in self.lessons]
        fields |= {"inherited": self.predictor.config.seen.classes, "everyday": False}
        (folder / CONFIG).write_text(json.dumps(fields), encoding="utf-8")


def _person(features: Features, example: Example, logits: np.ndarray) -> int | None:
    """The one in the example's box; or else the likeliest, and photos are mostly of the largest."""
    xyxy, present = features.boxes[: features.people], features.scores[: features.people]
    if example.box is not None:
        ious = boxes.iou(xyxy, np.array(example.box))
        return int(ious.argmax()) if ious.max() >= 0.5 else None
    merits = logits + np.log(boxes.area(xyxy) + 1)
    return int(np.where(present >= min(CONFIDENT, present.max()), merits, -np.inf).argmax())
