"""From files or scenes to the checked, aligned arrays that every protocol starts with."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hoikit.data import read_scenes
from hoikit.data.validity import find_fault, name_of
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs, flatten
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Class

Scenes = PathLike | Iterable[Scene]


@dataclass(frozen=True)
class Truth:
    scenes: list[Scene]
    source: str  # how messages refer to it
    path: PathLike | None


@dataclass(frozen=True)
class Predictions:
    pairs: Pairs
    source: str
    images: int  # that have a scene, even an empty one

    def known(self, truth: Truth, is_known: Callable[[Class], bool]) -> Pairs:
        """Those in the protocol's classes. A file with none is for another benchmark."""
        known = self.pairs.map_classes(is_known, bool)
        if len(known) and not known.any():
            verb, obj = self.pairs.classes[self.pairs.class_ids[0]]
            raise HoikitError(
                f"{self.source}: {name_of(truth.scenes[self.pairs.images[0]])}: verb and label: "
                f"{verb!r} with {obj!r} is not a class of this protocol, nor is any other"
            )
        return self.pairs.where(np.asarray(known))


def read_truth(given: Scenes, **options: Any) -> Truth:
    source, scenes = _open(given, "the truth", options)
    truth = Truth(list(scenes), source, given if isinstance(given, str | os.PathLike) else None)
    if not truth.scenes:
        raise HoikitError(f"{source}: has no scenes")
    return truth


def read_predictions(
    given: Scenes,
    truth: Truth,
    essence: Callable[[str], str] = str,
    restate: Callable[[Scene], Scene] = lambda scene: scene,
    **options: Any,
) -> Predictions:
    index = ImageIndex(truth.scenes, truth.source, essence)
    source, scenes = _open(given, "the predictions", options)
    return Predictions(
        flatten(index.locate(_ranked(map(restate, scenes), source), source)),
        source,
        len(index.paired),
    )


def _ranked(scenes: Iterable[Scene], source: str) -> Iterator[Scene]:
    """Many programs write NaN as a missing value, which must not pass as a certain prediction."""
    scored, unscored = False, ""
    for scene in scenes:
        scores = [link.score for link in scene.interactions]
        missing = scores.count(None)
        if missing and not unscored:
            unscored = f"{name_of(scene)}: interactions[{scores.index(None)}].score"
        scored |= missing < len(scores)
        if scored and unscored:
            raise HoikitError(
                f"{source}: {unscored}: is missing, though other predictions have one"
            )
        yield scene


def _open(given: Scenes, role: str, options: dict[str, Any]) -> tuple[str, Iterator[Scene]]:
    """A name for messages, and the scenes. Those from memory get the checks that files get."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given), read_scenes(given, part="test", **options)
    return role, _checked(given, role)


def _checked(scenes: Iterable[Scene], role: str) -> Iterator[Scene]:
    for scene in scenes:
        if fault := find_fault(scene):
            raise HoikitError(f"{role}: {fault}")
        yield scene
