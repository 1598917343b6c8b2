"""From files or scenes to the checked, aligned arrays that every protocol starts with."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hoikit.data import labelled_vocabulary, read_scenes
from hoikit.data.validity import find_fault
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs, flatten
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary


@dataclass(frozen=True)
class Inputs:
    truth: Pairs
    predictions: Pairs
    vocabulary: Vocabulary  # the classes that the truth labels exhaustively
    source: str  # how messages refer to the truth
    images: int
    images_without_predictions: int  # those with no scene at all, not those with an empty one


def read_inputs(
    truth: PathLike | Iterable[Scene],
    predictions: PathLike | Iterable[Scene],
    vocabulary: PathLike | Vocabulary | None,
) -> Inputs:
    source, scenes = _open(truth, "the truth")
    labelled = list(scenes)
    if not labelled:
        raise HoikitError(f"{source}: has no scenes")
    if vocabulary is None:
        path = truth if isinstance(truth, str | os.PathLike) else None
        vocabulary = labelled_vocabulary(path, labelled)
    classes = Vocabulary.load(vocabulary)
    index = ImageIndex(labelled, source)
    predicted_source, scenes = _open(predictions, "the predictions")
    predicted = flatten(index.locate(scenes, predicted_source))
    return Inputs(
        truth=flatten(enumerate(labelled)),
        predictions=predicted,
        vocabulary=classes,
        source=source,
        images=len(labelled),
        images_without_predictions=len(labelled) - len(index.paired),
    )


def _open(given: PathLike | Iterable[Scene], role: str) -> tuple[str, Iterator[Scene]]:
    """A name for messages, and the scenes. Those from memory get the checks that files get."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given), read_scenes(given)
    return role, _checked(given, role)


def _checked(scenes: Iterable[Scene], role: str) -> Iterator[Scene]:
    for scene in scenes:
        if fault := find_fault(scene):
            raise HoikitError(f"{role}: {fault}")
        yield scene
