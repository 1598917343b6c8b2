"""What a model saw in each of a folder's photos, kept so that a phrase needs no image pass.

The model's own classes are scored once, and looked up. A model with a `Retriever` also keeps each
photo's features: for a new phrase, a quick pass makes a shortlist, which the model then scores.
"""

import logging
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from hoikit.apps.search.store import Entry, Store, Summary
from hoikit.cache import code_digest
from hoikit.data.validity import is_utf8
from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, digest, file_digest, stamp
from hoikit.inference.detector import Detector, tell
from hoikit.inference.panoramas import Window, views
from hoikit.media import Photo, find_images, read_photo
from hoikit.models.activations import log_odds
from hoikit.models.folder import pack_arrays, unpack_arrays
from hoikit.models.prediction import Arrays, Prediction
from hoikit.outputs import is_our_picture
from hoikit.progress import track
from hoikit.runtime.streams import in_streams
from hoikit.scene import Instance, Interaction, Scene
from hoikit.vocabulary import Class, Vocabulary

log = logging.getLogger(__name__)

SHORTLIST, MAX_TOP = 100, 10_000
SIMILARITY = 2.0  # log-odds that one standard deviation of similarity to the phrase is worth


class Index:
    """One folder as one model sees it, opened to find one class. It lies in the cache."""

    def __init__(self, folder: PathLike, detector: Detector, name: Class) -> None:
        self.folder, self._detector, self.name, model = Path(folder), detector, name, detector.model
        self._retriever = model.predictor.retriever
        self._vocabulary = Vocabulary(model.config.vocabulary)
        if model.predictor.detector and not detector.labels:  # it finds only what it is asked for
            self._vocabulary = Vocabulary(
                [*(c for c in self._vocabulary if c[1] == name[1])] or [name]
            )
        self._verbs: dict[str | None, list[str]] = {}
        for verb, obj in self._vocabulary:
            self._verbs.setdefault(obj, []).append(verb)
        other, files = detector.other and detector.other.fingerprint, detector.choices.files()
        made_by = model.predictor.fingerprint, other, model.backend.fingerprint, model.config
        content = code_digest(__name__), list(map(file_digest, files)), self._vocabulary.classes
        key = digest(os.fsencode(self.folder.resolve()), made_by, content)
        self.store = Store(f"{key}.sqlite")

    def check_query(self, top: int) -> None:
        if not 1 <= top <= MAX_TOP:
            raise HoikitError(f"top must lie between 1 and {MAX_TOP}, not {top}")
        if self.name not in self._vocabulary and self._retriever is None:
            phrase = " ".join(filter(None, self.name))
            raise HoikitError(f"cannot search for {phrase!r}: this model takes no new phrase")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def update(self, on_error: Callable[[HoikitError], object] | None = None) -> int:
        """Follow added, changed and deleted photos. Returns how many had to be looked at."""
        report = (lambda error: log.warning("%s", error)) if on_error is None else on_error
        stamps, known = {}, self.store.stamps()
        cut = len(str(self.folder / "_")) - 1  # relative_to would cost more than the stat does
        for path in find_images(self.folder):
            try:
                stamps[str(path)[cut:]] = stamp(path)
            except OSError as error:
                report(HoikitError(f"{path}: {first_line(error)}"))
        if not stamps:  # an unmounted drive must not empty its index
            raise HoikitError(f"{self.folder}: holds no images")
        self.store.forget(name for name in known if stamps.get(name) != known[name])
        if not (waiting := [name for name in stamps if known.get(name) != stamps[name]]):
            return 0
        predict = self._predict

        def entries(name: str) -> tuple[str, str, list[Entry]]:
            if not is_utf8(str(path := self.folder / name)):
                raise HoikitError(f"{path}: a scene file can hold only UTF-8 names")
            if is_our_picture(path):
                return name, stamps[name], [Entry(0, 0, (0, 0, 0, 0), {}, None)]
            photo = read_photo(path, self._detector.short_side)
            seen = [(window, *predict(view)) for window, view in views(photo)]
            tell(str(path), photo, {note for _, found, _ in seen for note in found.notes})
            return name, stamps[name], [self._entry(photo, *each) for each in seen]

        results = in_streams(entries, waiting, self._detector.model.backend)
        for result in track(results, "Indexing", len(waiting)):
            try:
                row = result()
            except HoikitError as error:
                report(error)
            else:
                self.store.put([row])
        return len(waiting)

    @cached_property
    def _predict(self) -> Callable[[Photo], tuple[Prediction, Arrays | None]]:
        detector, vocabulary, retriever = self._detector, self._vocabulary, self._retriever
        if retriever is None:
            predict = detector.model.predictor.prepare(vocabulary)
            return lambda photo: (predict(photo, detector.other_boxes(photo, vocabulary)), None)
        score = retriever.scorer(vocabulary)

        def both(photo: Photo) -> tuple[Prediction, Arrays]:
            features = retriever.extract(
                photo, detector.other_boxes(photo, vocabulary), vocabulary.objects
            )
            return score(features), features

        return both

    def _entry(
        self, photo: Photo, window: Window, found: Prediction, features: Arrays | None
    ) -> Entry:
        objects, summaries = np.array([*found.labels.tolist(), None])[found.pairs[:, 1]], {}
        # A new phrase may name an object that no class has.
        embeddings = (
            self._retriever.pair_embeddings(features, found) if self._retriever and features else {}
        )
        for obj in {*objects, *embeddings}:
            verbs, rows = self._verbs.get(obj, []), np.flatnonzero(objects == obj)
            scores, pairs = np.zeros(len(verbs), "f4"), np.zeros((len(verbs), 2, 4), "f4")
            for row in rows[np.argsort(found.scores[rows], kind="stable")]:  # the best comes last
                column = verbs.index(found.verbs[row])
                scores[column], pairs[column] = found.scores[row], found.boxes[found.pairs[row]]
            mean = embeddings.get(obj, np.zeros(0))
            packed = (mean * 20 * len(mean) ** 0.5).round().clip(-127, 127).astype(np.int8)
            summaries[obj] = Summary(scores.tobytes(), packed.tobytes(), pairs.tobytes())
        arrays = pack_arrays(features) if features and summaries else None
        return Entry(photo.width, photo.height, window, summaries, arrays)

    def query(self, top: int = 20, threshold: float = 0.0) -> list[Scene]:
        best: dict[str, Scene] = {}
        with self.store.snapshot():
            known = self.name in self._vocabulary
            ranked = self._known() if known else sorted(self._new(top), key=lambda row: -row[0])
            for score, photo, pair in ranked:
                if len(best) == top or score < threshold or not score:
                    break
                scene = self._scene(photo, pair, score)
                best.setdefault(scene.image, scene)  # a panorama has several entries
        return list(best.values())

    def _rows(self, embeddings: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The photos (N,) that show the object, their scores (N, verbs) and embeddings (N, E)."""
        rows = self.store.showing(self.name[1], embeddings)
        verbs = self._verbs.get(self.name[1], ())
        scores, seen = b"".join([row[1] for row in rows]), b"".join([row[2] for row in rows])
        return (
            np.array([row[0] for row in rows]),
            np.frombuffer(scores, np.float32).reshape(len(rows), len(verbs)),
            np.frombuffer(seen, np.int8).reshape(len(rows), len(seen) // max(len(rows), 1)),
        )

    def _known(self) -> Iterator[tuple[float, int, np.ndarray]]:
        """Each entry's score, number and pair of boxes, best first."""
        (photos, scores, _), (verb, obj) = self._rows(False), self.name
        column = self._verbs[obj].index(verb)
        for row in np.argsort(-scores[:, column], kind="stable"):
            pairs = np.frombuffer(self.store.pairs(int(photos[row]), obj), np.float32)
            yield float(scores[row, column]), int(photos[row]), pairs.reshape(-1, 2, 4)[column]

    def _new(self, top: int) -> Iterator[tuple[float, int, np.ndarray]]:
        assert self._retriever
        score = self._retriever.scorer(Vocabulary([self.name]))
        photos, scores, embeddings = self._rows(True)
        if len(photos) > (count := max(SHORTLIST, 3 * top)):
            text = self._retriever.class_embedding(self.name)
            similarity = np.einsum("ne,e->n", embeddings, text, dtype=np.float32)
            promise = SIMILARITY * similarity / (similarity.std() + 1e-9)
            promise += log_odds(scores.max(1, initial=1e-4))  # that the pair interacts at all
            photos = photos[np.argsort(-promise, kind="stable")[:count]]
        for photo in photos.tolist():
            found = score(unpack_arrays(self.store.features(photo)))
            yield float(found.scores.max()), photo, found.boxes[found.pairs[found.scores.argmax()]]

    def _scene(self, photo: int, pair: np.ndarray, score: float) -> Scene:
        (path, width, height, window), (verb, obj) = self.store.photo(photo), self.name
        ends = zip(
            (pair.astype(float) + window[:2] * 2).round(2).tolist(), ("person", obj), strict=True
        )
        instances = [Instance(tuple(box), label) for box, label in ends if label]
        link = Interaction(0, verb, 1 if obj else None, float(f"{score:.6g}"))
        return Scene(str(self.folder / path), width, height, instances, [link])
