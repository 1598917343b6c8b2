"""The `Detector`: any model, on any back end, from photo to scene."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.inference.backends import open_backend
from hoikit.inference.own_boxes import BoxSource, box_finder
from hoikit.inference.sources import Sources, expand
from hoikit.language.parsing import parse_phrase
from hoikit.media import ImageSource, read_photo
from hoikit.models.folder import find_model, model_class, read_config
from hoikit.models.prediction import Predict, Predictor
from hoikit.scene import Scene
from hoikit.vocabulary import Class, Vocabulary

log = logging.getLogger(__name__)

VocabularySource = PathLike | Vocabulary | None
Phrases = str | Sequence[str] | None


def load(
    model: PathLike = "duet",
    *,
    device: str = "auto",
    vocabulary: VocabularySource = None,
    phrases: Phrases = None,
    threshold: float | None = None,
    branch: str | None = None,
) -> "Detector":
    """Open the shipped model, or a trained folder.

    `vocabulary` or `phrases`, and `threshold`, replace the model's own as the defaults for every
    call. `branch` chooses which of a PhraseHOI's branches answers: "hoi" or "phrase".
    """
    folder = find_model(model)
    config = read_config(folder)
    if branch is not None:
        if branch not in ("hoi", "phrase") or not hasattr(config, "branch"):
            raise HoikitError(f"{model}: has no branch {branch!r}; a PhraseHOI has hoi and phrase")
        config = replace(config, branch=branch)
    threshold = _checked(config.threshold if threshold is None else threshold)
    build = model_class(config.__struct_config__.tag, "predictor", "Predictor")
    backend = open_backend(device)
    own = Vocabulary(config.vocabulary)
    detector = Detector(build(folder, config, backend), own, threshold, vocabulary, phrases)
    backend.prepare()
    return detector


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise HoikitError(f"the threshold must lie between 0 and 1, not {threshold}")
    return threshold


class Detector:
    """Finds interactions. Each photo is processed alone, so no result depends on another."""

    def __init__(
        self,
        predictor: Predictor,
        own: Vocabulary,
        threshold: float,
        vocabulary: VocabularySource = None,
        phrases: Phrases = None,
    ) -> None:
        self._predictor, self._own = predictor, own
        self._prepared = lru_cache(maxsize=8)(self._prepare)
        self._typed = phrases is not None
        self.vocabulary = self._classes(vocabulary, phrases, own)
        self.threshold = threshold

    def detect(
        self,
        image: ImageSource,
        *,
        vocabulary: VocabularySource = None,
        phrases: Phrases = None,
        threshold: float | None = None,
        boxes: BoxSource | None = None,
    ) -> Scene:
        """The scene in one path, PIL image or RGB array.

        `boxes` replaces the detector's: a list of instances, a scene, or a file that has this
        image.
        """
        describe = self._describer(vocabulary, phrases, threshold, boxes)
        return describe(image)

    def stream(
        self,
        sources: Sources,
        *,
        vocabulary: VocabularySource = None,
        phrases: Phrases = None,
        threshold: float | None = None,
        boxes: BoxSource | None = None,
        on_error: Callable[[HoikitError], object] | None = None,
    ) -> Iterator[Scene]:
        """A scene for each image in the given images, folders and scene files, as it is ready.

        An unreadable image does not stop the others. Its error goes to `on_error`, or without that
        is raised once the rest are done.
        """
        describe = self._describer(vocabulary, phrases, threshold, boxes)
        failures: list[str] = []
        for image in expand(sources):
            try:
                scene = describe(image)
            except HoikitError as error:
                if on_error is None:
                    failures.append(str(error))
                else:
                    on_error(error)
            else:
                yield scene
        if failures:
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            raise HoikitError(failures[0] + more)

    def _classes(
        self, vocabulary: VocabularySource, phrases: Phrases, default: Vocabulary
    ) -> Vocabulary:
        if phrases is None:
            return default if vocabulary is None else Vocabulary.load(vocabulary)
        if vocabulary is not None:
            raise HoikitError("give either phrases or a vocabulary, not both")
        texts, labels = [phrases] if isinstance(phrases, str) else phrases, self._predictor.labels
        return Vocabulary(parse_phrase(text, self._own, labels or ()) for text in texts)

    def _describer(
        self,
        vocabulary: VocabularySource,
        phrases: Phrases,
        threshold: float | None,
        boxes: BoxSource | None,
    ) -> Callable[[ImageSource], Scene]:
        least = _checked(self.threshold if threshold is None else threshold)
        typed = phrases is not None or (vocabulary is None and self._typed)
        classes = self._classes(vocabulary, phrases, self.vocabulary)
        predict = self._prepared(classes, boxes is not None, typed)
        find = None if boxes is None else box_finder(boxes)

        def describe(image: ImageSource) -> Scene:
            path = os.fspath(image) if isinstance(image, str | os.PathLike) else ""
            photo = read_photo(image, self._predictor.short_side)
            prediction = predict(photo, find(path, photo) if find else None)
            scene = prediction.scene(path, photo.width, photo.height, least)
            return scene if path else scene.attach(photo.pixels)

        return describe

    def _prepare(self, vocabulary: Vocabulary, given: bool, typed: bool) -> Predict:
        """A vocabulary is scored as far as it can be, but each typed phrase must be."""
        labels = self._predictor.labels
        if given and labels is None:
            raise HoikitError("this model finds its own boxes, so it cannot be given any")

        def obstacle(name: Class) -> str | None:
            if labels and not given and name[1] not in (None, *labels):
                return (
                    f"the detector cannot find {name[1]!r} (use --boxes or `hoikit train detector`)"
                )
            return self._predictor.obstacle(name)

        obstacles = {name: obstacle(name) for name in vocabulary}
        for name, reason in obstacles.items() if typed else ():
            if reason:
                raise HoikitError(f"cannot score {' '.join(filter(None, name))!r}: {reason}")
        usable = Vocabulary(name for name, reason in obstacles.items() if reason is None)
        reasons = Counter(filter(None, obstacles.values()))
        why = "; ".join(reason for reason, _ in reasons.most_common(3)) or "it is empty"
        if not usable:
            raise HoikitError(f"this model can score no class of the vocabulary: {why}")
        if reasons:
            log.warning("left out %d of %d classes: %s", reasons.total(), len(vocabulary), why)
        return self._predictor.prepare(usable)
