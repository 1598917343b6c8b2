"""The label files of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit.data import labelled_vocabulary, read_scenes
from hoikit.errors import HoikitError
from hoikit.files import PathLike, digest
from hoikit.media import image_size
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary


class Source(NamedTuple):
    """One file. It gives negatives only inside its own vocabulary."""

    path: Path
    scenes: list[Scene]
    vocabulary: Vocabulary


class Sources(NamedTuple):
    photos: list[Source]
    boxes_only: list[Source]
    val: Source | None

    @property
    def vocabulary(self) -> Vocabulary:
        training = self.photos + self.boxes_only
        return Vocabulary(name for source in training for name in source.vocabulary)

    def fingerprint(self) -> str:
        """Changes with the labels, but not with where the files lie."""

        def labels(sources: list[Source]) -> list[object]:
            scenes = (scene for source in sources for scene in source.scenes)
            return [digest(Path(s.image).name, s.instances, s.interactions) for s in scenes]

        return digest(*map(labels, (self.photos, self.boxes_only, [self.val] if self.val else [])))


def read_sources(
    data: Sequence[PathLike], boxes_only: Sequence[PathLike], val: PathLike | None
) -> Sources:
    if not data:
        raise HoikitError("training needs at least one file of labelled photos")
    sources = Sources(
        [_read(path, pixels=True) for path in data],
        [_read(path, pixels=False) for path in boxes_only],
        None if val is None else _read(val, pixels=True),
    )
    if not any(scene.interactions for source in sources.photos for scene in source.scenes):
        raise HoikitError(f"{data[0]}: labels no interaction, so there is nothing to learn")
    return sources


def _read(path: PathLike, pixels: bool) -> Source:
    scenes = list(read_scenes(path))
    if not scenes:
        raise HoikitError(f"{path}: holds no scenes")
    for scene in scenes if pixels else ():
        if not Path(scene.image).is_file():
            raise HoikitError(
                f"{path}: the image {scene.image} is missing; "
                "pass labels that have no photos as --boxes-only"
            )
        if (size := image_size(scene.image)) != (scene.width, scene.height):
            raise HoikitError(
                f"{path}: {scene.image} is {size[0]} x {size[1]} when upright, "
                f"but is labelled as {scene.width} x {scene.height}"
            )
    return Source(Path(path), scenes, labelled_vocabulary(path, scenes))


def boxes_of(scene: Scene) -> np.ndarray:
    """(N, 4)"""
    return np.array([instance.box for instance in scene.instances], np.float32).reshape(-1, 4)


def links_of(scene: Scene) -> tuple[np.ndarray, list[str]]:
    """The interactions that have an object: instance indices (T, 2), and their verbs."""
    links = [link for link in scene.interactions if link.object is not None]
    pairs = np.array([(link.person, link.object) for link in links], np.int64).reshape(-1, 2)
    return pairs, [link.verb for link in links]
