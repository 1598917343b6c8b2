"""The `Detector`: any model, on any back end, from photo to scene."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from functools import lru_cache
from pathlib import Path
from typing import Self

from hoikit import cores, pretrained
from hoikit.errors import HoikitError
from hoikit.files import PathLike, file_digest, stamp
from hoikit.inference.box_files import BoxFile, BoxSource, box_finder
from hoikit.inference.opening import Choices, OpenModel, Phrases, open_model, phrase_list
from hoikit.inference.panoramas import tiled
from hoikit.inference.queries import Queries
from hoikit.inference.sources import Source, Sources, expand
from hoikit.inference.tracking import Tracker
from hoikit.inference.watching import predictions, tracked
from hoikit.language.parsing import Phrase
from hoikit.media import ImageSource, Photo, read_photo
from hoikit.models.detectors import Detections, DetectorSettings, open_detector
from hoikit.models.detectors.given import as_given, coco_name
from hoikit.models.folder import model_files, read_manifest
from hoikit.models.prediction import Prediction
from hoikit.models.retrieval import Retriever
from hoikit.runtime import open_backend
from hoikit.runtime.graph import Backend
from hoikit.runtime.streams import in_streams
from hoikit.scene import Scene
from hoikit.video import Sampling, Video
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

VocabularySource = PathLike | Vocabulary | None
Boxes = BoxSource | None
Scorer = Callable[[Photo, str, int | None], Prediction]  # a photo, its path and its frame number


def load(
    model: PathLike = "duet",
    *,
    device: str = "auto",
    vocabulary: VocabularySource = None,
    phrases: Phrases = None,
    threshold: float | None = None,
    branch: str | None = None,
    detector: PathLike | None = None,
    preset: str = "default",
    threads: int | None = None,
) -> "Detector":
    """Open the shipped model, or a trained or exported folder.

    `vocabulary` or `phrases`, and `threshold`, replace the model's own as the defaults for every
    call. `phrases` is a text, several, or the `Path` of a file with one on each line.
    `branch` chooses which of a PhraseHOI's branches answers: "hoi" or "phrase". `detector`
    names another object detector, and `preset` is "fast", "default" or "accurate". `threads`
    is how many cores it may keep busy; by default, all that the machine or its container allows.
    """
    choices = Choices(
        model, device, vocabulary, phrases, threshold, branch, detector, preset, threads
    )
    return Detector(choices).compiled()


def _own_backend(model: OpenModel, device: str) -> Backend:
    """The model's, so that they share their streams; but an export's runs only its own files."""
    return open_backend(device) if read_manifest(model.folder) else model.backend


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise HoikitError(f"the threshold must lie between 0 and 1, not {threshold}")
    return threshold


def tell(path: str, photo: Photo, notes: Iterable[str]) -> None:
    """Say what of this photo was not looked at."""
    for note in [*notes, *["only its first page or frame was looked at"] * photo.more_pages]:
        log.warning("%s: %s", path or "image", note)


class Detector:
    """Finds interactions. Photos are never padded to one size, so no result depends on another."""

    def __init__(self, choices: Choices) -> None:
        if choices.threshold is not None:
            _checked(choices.threshold)
        texts = choices.texts()
        with cores.limited(choices.threads):
            self.choices, self.model, other = choices, open_model(choices), None
            self._predictor, model = self.model.predictor, self.model
            if choices.detector is not None:
                self._refuse_boxes()
                settings = DetectorSettings(pretrained.pin(os.fspath(choices.detector)), 800, 1333)
                other = open_detector(settings, _own_backend(model, choices.device))
        self.other = other
        boxer = other or model.predictor.detector
        self.labels = boxer.labels if boxer else None  # None if it finds whatever a class names
        if other and other.labels:
            self.labels = tuple(map(coco_name, other.labels))
        self.short_side = (other or model.predictor).short_side
        self._queries = Queries(model.predictor, model.config, self.labels)
        self._box_file = lru_cache(maxsize=1)(self._read_box_file)  # for a loop over `detect`
        self.query = self._queries.read(choices.vocabulary, texts, self._queries.default)
        self.vocabulary = Vocabulary(self.query.classes)
        self.threshold = model.config.threshold if choices.threshold is None else choices.threshold

    def compiled(self) -> Self:
        """Finish loading now, unless the model's own detector may never be needed."""
        if self.other is None:
            self.model.backend.prepare()
        return self

    def detect(
        self,
        image: ImageSource,
        *,
        vocabulary: VocabularySource = None,
        phrases: Phrases = None,
        threshold: float | None = None,
        boxes: Boxes = None,
        class_ids: str | None = None,
    ) -> Scene:
        """The scene in one path, PIL image or RGB array.

        `boxes` replaces the detector's: a list of instances, a scene, `supervision.Detections`, or
        a file that has this image. `class_ids` is how COCO results number their objects: "1-90",
        "1-80" or "0-79".
        """
        least = _checked(self.threshold if threshold is None else threshold)
        return self._describe(image, self._scorer(vocabulary, phrases, boxes, class_ids), least)

    def stream(
        self,
        sources: Sources,
        *,
        vocabulary: VocabularySource = None,
        phrases: Phrases = None,
        threshold: float | None = None,
        boxes: Boxes = None,
        class_ids: str | None = None,
        stride: int = 1,
        rate: float | None = None,
        on_error: Callable[[HoikitError], object] | None = None,
    ) -> Generator[Scene, None, None]:
        """A scene for each image, and for every `stride`th frame of each video, as it is ready.

        `rate` samples a video by time instead, at so many looks a second.
        An unreadable source does not stop the others. Its error goes to `on_error`, or without that
        is raised once the rest are done.
        """
        least = _checked(self.threshold if threshold is None else threshold)
        sampling = Sampling(stride, rate).checked()
        failures: list[str] = []
        report = (lambda error: failures.append(str(error))) if on_error is None else on_error
        # An iterator may wait for its next photo, or fill one array again, so it is not read ahead.
        finite, expanded = isinstance(sources, Sized | os.PathLike), expand(sources, report)
        if finite and isinstance(boxes, str | os.PathLike):
            expanded = iter(listed := list(expanded))
            boxes, class_ids = self.open_boxes(boxes, class_ids, listed), None
        score = self._scorer(vocabulary, phrases, boxes, class_ids)

        def look(source: Source) -> Iterable[Scene]:
            if isinstance(source, Video):
                return self._watch(source, score, least, sampling, Tracker())
            return [self._describe(source, score, least)]

        for scenes in in_streams(look, expanded, self.model.backend if finite else None):
            try:
                yield from scenes()
            except HoikitError as error:
                report(error)
        if failures:
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            raise HoikitError(failures[0] + more)

    def watch(
        self,
        video: Video,
        sampling: Sampling,
        least: float,
        boxes: BoxFile | None,
        tracker: Tracker,
        done: int,
    ) -> Iterator[Scene]:
        """A video's scenes from frame `done` on, with a tracker that has seen those before."""
        return self._watch(
            video, self._scorer(None, None, boxes, None), least, sampling, tracker, done
        )

    def open_boxes(
        self, path: PathLike, class_ids: str | None, sources: Sequence[object]
    ) -> BoxFile:
        """A file of boxes that is known to fit these photos."""
        self._refuse_boxes()
        file = self._read_box_file(path, class_ids)
        file.check([os.fspath(s) for s in sources if isinstance(s, str | os.PathLike)])
        return file

    def _read_box_file(self, path: PathLike, class_ids: str | None, _: object = None) -> BoxFile:
        return BoxFile(path, class_ids, self._predictor.classify)

    def parse(self, phrase: str) -> Phrase:
        """How this model reads a phrase. It raises if it cannot score it."""
        return self._queries.answerable(phrase)

    def retriever(self) -> Retriever:
        if special := self._predictor.retriever():
            return special
        model, own = self.model, self._queries.prepare(self._queries.default, False)[0]
        content = model.config, list(map(file_digest, model_files(model.folder)))
        fingerprint = self._predictor.fingerprint, model.backend.fingerprint, content
        return Retriever(self._predictor, own, fingerprint)

    def _describe(self, image: ImageSource, score: Scorer, least: float) -> Scene:
        path = os.fspath(image) if isinstance(image, str | os.PathLike) else ""
        photo = read_photo(image, self.short_side)
        found = score(photo, path, None)
        tell(path, photo, found.notes)
        scene = found.scene(path, photo.width, photo.height, least)
        return scene if path else scene.attach(photo.pixels)

    def _watch(
        self,
        video: Video,
        score: Scorer,
        least: float,
        sampling: Sampling,
        tracker: Tracker,
        done: int = 0,
    ) -> Iterator[Scene]:
        def look(photo: Photo, number: int) -> Prediction:
            return score(photo, video.name, number)

        told: set[str] = set()
        for frame, found in predictions(video, sampling, self.short_side, look, self.model.backend):
            if frame.photo and found:
                tell(video.name, frame.photo, {*found.notes} - told)
                told.update(found.notes)
            if frame.number >= done:
                yield tracked(video, frame, found, tracker, least)

    def _scorer(
        self, vocabulary: VocabularySource, phrases: Phrases, boxes: Boxes, ids: str | None
    ) -> Scorer:
        if boxes is not None and self.other:
            raise HoikitError("give either boxes or a detector, not both")
        if boxes is not None:
            self._refuse_boxes()
        texts = None if phrases is None else phrase_list(phrases)
        query = self._queries.read(vocabulary, texts, self.query)
        usable, predict = self._queries.prepare(query, boxes is not None)
        if isinstance(boxes, str | os.PathLike):
            boxes = self._box_file(os.fspath(boxes), ids, Path(boxes).is_file() and stamp(boxes))
        elif ids is not None:
            raise HoikitError("--class-ids applies only to a file of --boxes")
        if boxes is not None:
            find = boxes if isinstance(boxes, BoxFile) else box_finder(boxes)
            known = self._known_labels(usable)
            return lambda photo, path, frame: predict(photo, find(path, frame, photo)(photo, known))
        return lambda photo, *_: tiled(lambda v: predict(v, self.other_boxes(v, usable)), photo)

    def other_boxes(self, photo: Photo, vocabulary: Vocabulary) -> Detections | None:
        """What the other detector finds, if there is one."""
        found = self.other(photo, vocabulary.objects) if self.other else None
        return found and as_given(found, photo, self._known_labels(vocabulary))

    def _known_labels(self, vocabulary: Vocabulary) -> list[str]:
        assert self._predictor.detector
        return [*(self._predictor.detector.labels or ()), *vocabulary.objects]

    def _refuse_boxes(self) -> None:
        if self._predictor.detector is None:
            raise HoikitError("this model finds its own boxes, so it cannot be given any")
