"""What a model saw in each of a folder's photos, kept so that a phrase needs no image pass.

Every model's own classes are scored once, and looked up. duet also keeps each photo's embeddings:
for a new phrase, a quick pass over all photos makes a shortlist, which its head then scores.
"""

import logging
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from hoikit.data.validity import is_utf8
from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, digest, file_digest, stamp
from hoikit.inference.detector import Detector, tell
from hoikit.inference.opening import model_files
from hoikit.inference.panoramas import Window, views
from hoikit.inference.search.store import Entry, Store, Summary
from hoikit.media import Photo, find_images, read_photo
from hoikit.models.activations import log_odds
from hoikit.models.duet import predictor as duet
from hoikit.models.duet.features import Features
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.probes import views_of
from hoikit.models.folder import pack_arrays, unpack_arrays
from hoikit.models.prediction import Prediction
from hoikit.outputs import is_our_picture
from hoikit.overlap import overlap
from hoikit.progress import track
from hoikit.scene import Instance, Interaction, Scene
from hoikit.vocabulary import Class, Vocabulary

log = logging.getLogger(__name__)

REVISION = 3  # raise this when the same model and photo give another entry
SHORTLIST, MAX_TOP = 100, 10_000
LIKENESS = 2.0  # log-odds that one standard deviation of likeness to the phrase is worth


class Index:
    """One folder as one model sees it. It lies in the cache, and never in the folder."""

    def __init__(self, folder: PathLike, detector: Detector) -> None:
        self.check(folder)
        if detector.finder:
            raise HoikitError("search uses the model's own detector, and no other")
        self.folder, self._detector, model = Path(folder), detector, detector.model
        self._predictor = predictor = model.predictor
        self._duet = predictor if isinstance(predictor, duet.Predictor) else None
        self._vocabulary = Vocabulary(model.config.vocabulary)
        self._verbs: dict[str, list[str]] = {}  # of each object; "" stands for none
        for verb, thing in self._vocabulary:
            self._verbs.setdefault(thing or "", []).append(verb)
        files = model_files(model.folder)
        made_by = REVISION, model.config, model.backend.precision
        key = digest(os.fsencode(self.folder.resolve()), made_by, list(map(file_digest, files)))
        self.store = Store(f"{key}.sqlite")

    @staticmethod
    def check(folder: PathLike) -> None:
        if not Path(folder).is_dir():
            raise HoikitError(f"{folder}: is not a folder; give the phrase, and then the folder")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def update(self, on_error: Callable[[HoikitError], object] | None = None) -> int:
        """Follow added, changed and deleted photos. Returns how many had to be looked at."""
        report = on_error or (lambda error: log.warning("%s", error))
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
        waiting = [name for name in stamps if known.get(name) != stamps[name]]
        if not waiting:
            return 0
        look = self.look

        def entry(name: str) -> tuple[str, str, list[Entry]]:
            if not is_utf8(str(path := self.folder / name)):
                raise HoikitError(f"{path}: a scene file can hold only UTF-8 names")
            if is_our_picture(path):
                return name, stamps[name], [Entry(0, 0, (0, 0, 0, 0), {}, None)]
            photo = read_photo(path, self._predictor.short_side)
            seen = [(window, *look(view)) for window, view in views(photo)]
            tell(str(path), photo, {note for _, found, _ in seen for note in found.notes})
            return name, stamps[name], [self._entry(photo, *each) for each in seen]

        for result in track(
            overlap(entry, waiting, self._detector.width), "Indexing", len(waiting)
        ):
            try:
                row = result()
            except HoikitError as error:
                report(error)
            else:
                self.store.put([row])
        return len(waiting)

    @cached_property
    def look(self) -> Callable[[Photo], tuple[Prediction, Features | None]]:
        """The networks load only once there is a photo to index."""
        self._detector.model.backend.prepare()
        if (model := self._duet) is None:
            predict = self._predictor.prepare(self._vocabulary)
            return lambda photo: (predict(photo, None), None)
        _, score = model.scorer(self._vocabulary)

        def look(photo: Photo) -> tuple[Prediction, Features]:
            features = model.extract(photo)
            if not model.config.shape.head.embeddings:
                features = features._replace(embeddings=None)
            return score(Sample(features, (photo.width, photo.height))), features

        return look

    def _entry(
        self, photo: Photo, window: Window, found: Prediction, features: Features | None
    ) -> Entry:
        things = np.append(found.labels, "")[found.pairs[:, 1]]
        present = {*things.tolist()}
        if features is not None:  # a new phrase may name an object that no class has
            present |= {*features.labels[features.pairs[:, 1]].tolist()}
        summaries = {}
        for thing in present:
            verbs = self._verbs.get(thing, [])
            scores, pairs = (
                np.zeros(len(verbs), np.float32),
                np.zeros((len(verbs), 2, 4), np.float32),
            )
            rows = np.flatnonzero(things == thing)
            for row in rows[np.argsort(found.scores[rows], kind="stable")]:  # the best comes last
                column = verbs.index(found.verbs[row])
                scores[column], pairs[column] = found.scores[row], found.boxes[found.pairs[row]]
            look = b""
            if features is not None:
                best = found.pairs[rows[found.scores[rows].argmax()]] if len(rows) else None
                look = _look(features, thing, best)
            summaries[thing] = Summary(scores.tobytes(), look, pairs.tobytes())
        arrays = pack_arrays(features._asdict()) if features and summaries else None
        return Entry(photo.width, photo.height, window, summaries, arrays)

    def understand(self, phrase: str, top: int) -> Class:
        """The class to search for, or the reason why this query cannot be answered."""
        if not 1 <= top <= MAX_TOP:
            raise HoikitError(f"top must lie between 1 and {MAX_TOP}, not {top}")
        name = self._detector.parse(phrase)
        if name not in self._vocabulary and self._duet is None:
            raise HoikitError(f"cannot search for {phrase!r}: only duet takes a new phrase")
        return name

    def query(self, phrase: str, top: int = 20, threshold: float = 0.0) -> list[Scene]:
        name = self.understand(phrase, top)
        with self.store.snapshot():
            found = self._known(name, top) if name in self._vocabulary else self._new(name, top)
            ranked = sorted(found, key=lambda scene: -(scene.interactions[0].score or 0))
        best: dict[str, Scene] = {}
        for scene in ranked:
            best.setdefault(scene.image, scene)
        return [s for s in list(best.values())[:top] if (s.interactions[0].score or 0) >= threshold]

    def _rows(self, thing: str, looks: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The photos (N,) that show this object, their scores (N, verbs) and their looks (N, E)."""
        rows = self.store.showing(thing, looks)
        scores, seen = b"".join([row[1] for row in rows]), b"".join([row[2] for row in rows])
        return (
            np.array([row[0] for row in rows]),
            np.frombuffer(scores, np.float32).reshape(len(rows), len(self._verbs.get(thing, ()))),
            np.frombuffer(seen, np.int8).reshape(len(rows), len(seen) // max(len(rows), 1)),
        )

    def _known(self, name: Class, top: int) -> Iterator[Scene]:
        verb, thing = name[0], name[1] or ""
        (photos, scores, _), column = self._rows(thing, False), self._verbs[thing].index(verb)
        images = set[str]()
        for row in np.argsort(-scores[:, column], kind="stable"):
            if len(images) == top or not (score := float(scores[row, column])):
                return
            pairs = np.frombuffer(self.store.pairs(int(photos[row]), thing), np.float32)
            scene = self._scene(int(photos[row]), name, pairs.reshape(-1, 2, 4)[column], score)
            images.add(scene.image)
            yield scene

    def _new(self, name: Class, top: int) -> Iterator[Scene]:
        assert self._duet and name[1]
        _, score = self._duet.scorer(Vocabulary([name]))
        photos, scores, looks = self._rows(name[1], True)
        if len(photos) > (count := max(SHORTLIST, 3 * top)):
            likeness = np.einsum("ne,e->n", looks, self._duet.direction(name), dtype=np.float32)
            promise = LIKENESS * likeness / (likeness.std() + 1e-9)
            promise += log_odds(scores.max(1, initial=1e-4))  # that the pair interacts at all
            photos = photos[np.argsort(-promise, kind="stable")[:count]]
        for photo in photos.tolist():
            features = Features(**unpack_arrays(self.store.features(photo)))
            x1, y1, x2, y2 = self.store.photo(photo)[3]
            found = score(Sample(features, (x2 - x1, y2 - y1)))
            best = found.scores.argmax()
            yield self._scene(
                photo, name, found.boxes[found.pairs[best]], float(found.scores[best])
            )

    def _scene(self, photo: int, name: Class, pair: np.ndarray, score: float) -> Scene:
        path, width, height, window = self.store.photo(photo)
        ends = zip(
            (pair.astype(float) + window[:2] * 2).round(2).tolist(),
            ("person", name[1]),
            strict=True,
        )
        instances = [Instance(tuple(box), label) for box, label in ends if label]
        link = Interaction(0, name[0], 1 if name[1] else None, float(f"{score:.6g}"))
        return Scene(str(self.folder / path), width, height, instances, [link])


def _look(features: Features, thing: str, best: np.ndarray | None) -> bytes:
    """The mean of one pair's views and the image's, as bytes: the pair `best`, or else the
    surest.
    """
    fitting = features.labels[features.pairs[:, 1]] == thing
    merit = (
        features.scores[features.pairs].prod(1) if best is None else (features.pairs == best).all(1)
    )
    views = views_of(features, np.argmax(merit * fitting, keepdims=True))[0]
    assert features.regions is not None
    mean = np.concatenate([views, features.regions[:1]]).mean(0, dtype=np.float32)
    return (mean * 20 * len(mean) ** 0.5).round().clip(-127, 127).astype(np.int8).tobytes()
