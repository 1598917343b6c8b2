"""The `Detector`: any model, on any back end, from photo to scene."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.inference.backends import open_backend
from hoikit.inference.sources import Sources, expand
from hoikit.media import ImageSource, Photo, read_photo
from hoikit.models.folder import find_model, model_class, read_config
from hoikit.models.prediction import Prediction, Predictor
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

VocabularySource = PathLike | Vocabulary | None


def load(
    model: PathLike = "duet",
    *,
    device: str = "auto",
    vocabulary: VocabularySource = None,
    threshold: float | None = None,
) -> "Detector":
    """Open the shipped model, or a trained folder.

    `vocabulary` and `threshold` replace the model's own as the defaults for every call.
    """
    folder = find_model(model)
    config = read_config(folder)
    classes = Vocabulary(config.vocabulary) if vocabulary is None else Vocabulary.load(vocabulary)
    threshold = _checked(config.threshold if threshold is None else threshold)
    build = model_class(config.__struct_config__.tag, "predictor", "Predictor")
    backend = open_backend(device)
    detector = Detector(build(folder, config, backend), classes, threshold)
    backend.prepare()
    return detector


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
        self._prepared(vocabulary)

    def detect(
        self,
        image: ImageSource,
        *,
        vocabulary: VocabularySource = None,
        threshold: float | None = None,
    ) -> Scene:
        """The scene in one path, PIL image or RGB array."""
        describe = self._describer(vocabulary, threshold)
        return describe(image, read_photo(image, self._predictor.short_side))

    def stream(
        self,
        sources: Sources,
        *,
        vocabulary: VocabularySource = None,
        threshold: float | None = None,
        on_error: Callable[[HoikitError], object] | None = None,
    ) -> Iterator[Scene]:
        """A scene for each image in the given images, folders and scene files, as it is ready.

        An unreadable image does not stop the others. Its error goes to `on_error`, or without that
        is raised once the rest are done.
        """
        describe = self._describer(vocabulary, threshold)
        failures: list[str] = []
        for image in expand(sources):
            try:
                photo = read_photo(image, self._predictor.short_side)
            except HoikitError as error:
                if on_error is None:
                    failures.append(str(error))
                else:
                    on_error(error)
            else:
                yield describe(image, photo)
        if failures:
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            raise HoikitError(failures[0] + more)

    def _describer(
        self, vocabulary: VocabularySource, threshold: float | None
    ) -> Callable[[ImageSource, Photo], Scene]:
        least = _checked(self.threshold if threshold is None else threshold)
        predict = self._prepared(
            self.vocabulary if vocabulary is None else Vocabulary.load(vocabulary)
        )

        def describe(image: ImageSource, photo: Photo) -> Scene:
            path = os.fspath(image) if isinstance(image, str | os.PathLike) else ""
            scene = predict(photo).scene(path, photo.width, photo.height, least)
            return scene if path else scene.attach(photo.pixels)

        return describe

    def _prepare(self, vocabulary: Vocabulary) -> Callable[[Photo], Prediction]:
        obstacles = {name: self._predictor.obstacle(name) for name in vocabulary}
        usable = Vocabulary(name for name, obstacle in obstacles.items() if obstacle is None)
        reasons = Counter(filter(None, obstacles.values()))
        why = "; ".join(reason for reason, _ in reasons.most_common(3)) or "it is empty"
        if not usable:
            raise HoikitError(f"this model can score no class of the vocabulary: {why}")
        if reasons:
            log.warning("left out %d of %d classes: %s", reasons.total(), len(vocabulary), why)
        return self._predictor.prepare(usable)
