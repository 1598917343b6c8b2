"""PhraseHOI at run time: Eq. 4 from either branch, then the same triplet NMS."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.language.phrase_vectors import PhraseEncoder
from hoikit.media import Photo
from hoikit.models import prediction
from hoikit.models.activations import sigmoid, softmax
from hoikit.models.detectors import Detections
from hoikit.models.detectors.detr import detr_inputs, sample_inputs
from hoikit.models.folder import read_arrays, trained_graph
from hoikit.models.phrasehoi.config import Config
from hoikit.models.prediction import Predict, Prediction
from hoikit.runtime.graph import Backend
from hoikit.vocabulary import NO_OBJECT, Class, Vocabulary

TABLE = "table.safetensors"


class Entries(NamedTuple):
    queries: np.ndarray  # (E,)
    classes: np.ndarray  # (E,) into the vocabulary
    scores: np.ndarray  # (E,) before the human's
    object_scores: np.ndarray  # (Q,)


class Decoder:
    """The look-up `table` (C, W) has the vocabulary's phrases first, and then any others."""

    def __init__(self, config: Config, vocabulary: Vocabulary, table: np.ndarray) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.table = table / np.linalg.norm(table, axis=1, keepdims=True)
        self.verbs = np.array([verb for verb, _ in vocabulary])
        self.objects = np.array([obj for _, obj in vocabulary], object)
        index, shape = vocabulary.index, config.shape
        self.grid = np.array(  # (objects + 1, verbs) the class of each combination, or -1
            [[index.get((verb, obj), -1) for verb in shape.verbs] for obj in (*shape.objects, None)]
        )

    def _from_hoi_branch(self, object_logits: np.ndarray, verb_logits: np.ndarray) -> Entries:
        """Each query names one object, and any number of verbs, but never the background."""
        objects, verbs = softmax(object_logits)[:, :-1], softmax(verb_logits)[:, :-1]
        classes, confidence = self.grid[objects.argmax(1)], objects.max(1)
        queries, columns = np.nonzero(classes >= 0)
        top = np.argsort(-verbs[queries, columns], kind="stable")[: self.config.decode.top]
        queries, columns = queries[top], columns[top]
        scores = verbs[queries, columns] * confidence[queries]
        return Entries(queries, classes[queries, columns], scores, confidence)

    def _from_phrase_branch(self, phrases: np.ndarray) -> Entries:
        """Each query names its nearest phrase, and is dropped if that was not asked for."""
        cosines = phrases @ self.table.T / np.linalg.norm(phrases, axis=1, keepdims=True)
        classes, scores = cosines.argmax(1), cosines.max(1).clip(0, 1)
        queries = np.flatnonzero(classes < len(self.vocabulary))
        return Entries(queries, classes[queries], scores[queries], scores)

    def _snapped(self, xyxy: np.ndarray, object_logits: np.ndarray, least: float) -> np.ndarray:
        """Each query's human box (Q, 4), replaced by the nearest person among the object boxes.

        A few hundred photos teach a query who acts long before they teach it where that person's
        edges are, and DETR's own heads know the edges already.
        """
        humans, objs = xyxy[:, 0], xyxy[:, 1]
        person = softmax(object_logits[:, :-1])[:, self.config.shape.objects.index("person")]
        ious = boxes.iou(humans[:, None], objs)
        fit = ious * person * ((ious > least) & (person > 0.5))
        return np.where(fit.any(1, keepdims=True), objs[fit.argmax(1)], humans)

    def __call__(self, outputs: Sequence[np.ndarray], width: int, height: int) -> Prediction:
        human, human_box, object_box, *branch = outputs
        read = self._from_hoi_branch if self.config.branch == "hoi" else self._from_phrase_branch
        queries, classes, scores, object_scores = read(*branch)
        people = softmax(human)[:, 0]
        scores, boxed = scores * people[queries], self.objects[classes].astype(bool)
        xyxy = boxes.from_centre(sigmoid(np.stack([human_box, object_box], axis=1))).clip(0, 1)
        if self.config.branch == "hoi" and self.config.decode.snap is not None:
            xyxy[:, 0] = self._snapped(xyxy, branch[0], self.config.decode.snap)

        pairs = xyxy[queries]
        ious = boxes.iou(pairs[:, None], pairs) > self.config.decode.nms_iou  # (E, E, 2)
        twins = (classes[:, None] == classes) & ious[..., 0] & (ious[..., 1] | ~boxed)
        kept = boxes.suppress(twins, scores)
        queries, classes = queries[kept], classes[kept]

        labels = np.full((len(xyxy), 2), "person", object)
        labels[queries[boxed[kept]], 1] = self.objects[classes[boxed[kept]]]
        ends = np.column_stack([2 * queries, np.where(boxed[kept], 2 * queries + 1, NO_OBJECT)])
        return Prediction(
            xyxy.reshape(-1, 4) * (width, height, width, height),
            labels.ravel(),
            np.column_stack([people, object_scores]).ravel(),
            ends,
            self.verbs[classes],
            scores[kept],
        )


class Predictor(prediction.Predictor):
    def __init__(self, folder: Path, config: Config, backend: Backend) -> None:
        if config.shape.branches not in ("both", config.branch):
            raise HoikitError(f"{folder}: has only its {config.shape.branches} branch")
        self.config, self.short_side = config, config.short_side
        self.trained = Vocabulary(config.vocabulary)
        self.table = read_arrays(folder / TABLE)["table"]
        self.fingerprint = code_digest(__name__, f"{__package__}.network")
        builder, settings = "hoikit.models.phrasehoi.network:load", (config.shape, config.branch)
        sample = partial(sample_inputs, config.shape.detr["d_model"])
        self.network = backend.load(trained_graph(builder, folder, settings, sample))

    def why_unscorable(self, name: Class) -> str | None:
        shape = self.config.shape
        known = name[0] in shape.verbs and name[1] in (None, *shape.objects)
        if self.config.branch == "hoi" and not known:
            phrase = " ".join(filter(None, name))
            return f"the HOI branch has no output for {phrase!r} (try --branch phrase)"
        return None

    def prepare(self, vocabulary: Vocabulary) -> Predict:
        config, rows = self.config, dict(zip(self.trained, self.table, strict=True))
        if config.branch == "phrase" and (new := [name for name in vocabulary if name not in rows]):
            rows |= zip(new, PhraseEncoder(config.words, config.phrases)(new), strict=True)
        known = [name for name in vocabulary | self.trained if name in rows]
        decode = Decoder(config, vocabulary, np.array([rows[name] for name in known]))

        def predict(photo: Photo, given: Detections | None) -> Prediction:
            sides = config.short_side, config.long_side
            inputs = detr_inputs(photo, sides, config.shape.detr["d_model"])
            return decode(self.network(*inputs), photo.width, photo.height)

        return predict
