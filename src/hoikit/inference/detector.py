"""The `Detector`: any model, on any back end, from photo to scene."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.inference.backends import open_backend
from hoikit.inference.own_boxes import BoxSource, box_finder
from hoikit.inference.sources import Sources, expand
from hoikit.media import ImageSource, read_photo
from hoikit.models.folder import find_model, model_class, read_config
from hoikit.models.prediction import Predict, Predictor
from hoikit.scene import Scene
from hoikit.vocabulary import Class, Vocabulary

log = logging.getLogger(__name__)

VocabularySource = PathLike | Vocabulary | None


def load(
    model: PathLike = "duet",
    *,
    device: str = "auto",
    vocabulary: VocabularySource = None,
    threshold: float | None = None,
    branch: str | None = None,
) -> "Detector":
    """Open the shipped model, or a trained folder.

    `vocabulary` and `threshold` replace the model's own as the defaults for every call. `branch`
    chooses which of a PhraseHOI's branches answers: "hoi" or "phrase".
    """
    folder = find_model(model)
    config = read_config(folder)
    if branch is not None:
        if branch not in ("hoi", "phrase") or not hasattr(config, "branch"):
            raise HoikitError(f"{model}: has no branch {branch!r}; a PhraseHOI has hoi and phrase")
        config = replace(config, branch=branch)
    classes = Vocabulary(config.vocabulary) if vocabulary is None else Vocabulary.load(vocabulary)
    threshold = _checked(config.threshold if threshold is None else threshold)
    build = model_class(config.__struct_config__.tag, "predictor", "Predictor")
    backend = open_backend(device)
    predictor = build(folder, config, backend)
    backend.prepare()
    return Detector(predictor, classes, threshold)


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise HoikitError(f"the threshold must lie between 0 and 1, not {threshold}")
    return threshold


class Detector:
    """Finds interactions. Each photo is processed alone, so no result depends on another."""

    def __init__(self, predictor: Predictor, vocabulary: Vocabulary, threshold: float) -> None:
        self._predictor = predictor
        self._prepared = lru_cache(maxsize=8)(self._prepare)
        self.vocabulary = vocabulary
        self.threshold = threshold

    def detect(
        self,
        image: ImageSource,
        *,
        vocabulary: VocabularySource = None,
        threshold: float | None = None,
        boxes: BoxSource | None = None,
    ) -> Scene:
        """The scene in one path, PIL image or RGB array.

        `boxes` replaces the detector's: a list of instances, a scene, or a file that has this
        image.
        """
        describe = self._describer(vocabulary, threshold, boxes)
        return describe(image)

    def stream(
        self,
        sources: Sources,
        *,
        vocabulary: VocabularySource = None,
        threshold: float | None = None,
        boxes: BoxSource | None = None,
        on_error: Callable[[HoikitError], object] | None = None,
    ) -> Iterator[Scene]:
        """A scene for each image in the given images, folders and scene files, as it is ready.

        An unreadable image does not stop the others. Its error goes to `on_error`, or without that
        is raised once the rest are done.
        """
        describe = self._describer(vocabulary, threshold, boxes)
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

    def _describer(
        self, vocabulary: VocabularySource, threshold: float | None, boxes: BoxSource | None
    ) -> Callable[[ImageSource], Scene]:
        least = _checked(self.threshold if threshold is None else threshold)
        classes = self.vocabulary if vocabulary is None else Vocabulary.load(vocabulary)
        predict = self._prepared(classes, boxes is not None)
        find = None if boxes is None else box_finder(boxes)

        def describe(image: ImageSource) -> Scene:
            path = os.fspath(image) if isinstance(image, str | os.PathLike) else ""
            photo = read_photo(image, self._predictor.short_side)
            prediction = predict(photo, find(path, photo) if find else None)
            scene = prediction.scene(path, photo.width, photo.height, least)
            return scene if path else scene.attach(photo.pixels)

        return describe

    def _prepare(self, vocabulary: Vocabulary, given: bool) -> Predict:
        labels = self._predictor.labels
        if given and labels is None:
            raise HoikitError("this model finds its own boxes, so it cannot be given any")

        def obstacle(name: Class) -> str | None:
            if labels and not given and name[1] not in (None, *labels):
                return f"it cannot find {name[1]!r} (pass --boxes, or see `hoikit train detector`)"
            return self._predictor.obstacle(name)

        obstacles = {name: obstacle(name) for name in vocabulary}
        usable = Vocabulary(name for name, reason in obstacles.items() if reason is None)
        reasons = Counter(filter(None, obstacles.values()))
        why = "; ".join(reason for reason, _ in reasons.most_common(3)) or "it is empty"
        if not usable:
            raise HoikitError(f"this model can score no class of the vocabulary: {why}")
        if reasons:
            log.warning("left out %d of %d classes: %s", reasons.total(), len(vocabulary), why)
        return self._predictor.prepare(usable)
