"""The label files of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.data import Unseen, labelled_vocabulary, read_scenes
from hoikit.data.unseen import hold_out
from hoikit.errors import HoikitError
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike, digest
from hoikit.media import image_size
from hoikit.scene import Scene
from hoikit.training.class_folders import read_class_folders
from hoikit.video import is_video
from hoikit.vocabulary import Class, Vocabulary


class Source(NamedTuple):
    """One file. It gives negatives only inside its own vocabulary."""

    path: Path
    scenes: list[Scene]
    vocabulary: Vocabulary
    hidden: list[np.ndarray]  # for each scene, pairs (K, 2, 4) that a zero-shot filter removed
    is_folder: bool = False  # of class folders, which do not say who in a photo is meant

    @property
    def has_pairs(self) -> bool:
        return any(link.object is not None for s in self.scenes for link in s.interactions)


class Sources(NamedTuple):
    photos: list[Source]
    boxes_only: list[Source]
    val: Source | None
    vocabulary: Vocabulary  # of the training files, with their unseen classes

    @property
    def photo_count(self) -> int:
        return sum(len(source.scenes) for source in self.photos)

    def without(self, unseen: Unseen) -> "Sources":
        """Remove the unseen classes' labels, before they can train a model or pick its epoch."""
        if unseen == Unseen():
            return self
        scenes = (scene for source in self.photos + self.boxes_only for scene in source.scenes)
        classes = unseen.among(self.vocabulary | Vocabulary.from_scenes(scenes))
        photos, bare = (
            [_without(source, classes, unseen.whole_pairs) for source in sources]
            for sources in (self.photos, self.boxes_only)
        )
        val = self.val and _without(self.val, classes, whole_pairs=False)
        return self._replace(photos=photos, boxes_only=bare, val=val)

    def require_interactions(self) -> None:
        if not any(scene.interactions for source in self.photos for scene in source.scenes):
            path = self.photos[0].path
            raise HoikitError(f"{path}: labels no interaction, so there is nothing to learn")
        if self.val and not self.val.has_pairs:
            raise HoikitError(f"{self.val.path}: has no labelled pair to validate on")

    def refuse_boxes_only(self, model: str) -> None:
        if self.boxes_only:
            raise HoikitError(f"{model} learns from pixels, so it cannot use --boxes-only")

    def fingerprint(self) -> str:
        """Changes with the labels, but not with where the files lie."""

        def labels(sources: list[Source]) -> list[object]:
            scenes = (scene for source in sources for scene in source.scenes)
            return [digest(Path(s.image).name, s.instances, s.interactions) for s in scenes]

        return digest(*map(labels, (self.photos, self.boxes_only, [self.val] if self.val else [])))


def read_sources(
    data: Sequence[PathLike], boxes_only: Sequence[PathLike] = (), val: PathLike | None = None
) -> Sources:
    if not data:
        raise HoikitError("training needs at least one file of labelled photos")
    photos = [_read(path, "train", pixels=True) for path in data]
    bare = [_read(path, "train", pixels=False) for path in boxes_only]
    held_out = None if val is None else _read(val, "test", pixels=True)
    vocabulary = Vocabulary(name for source in photos + bare for name in source.vocabulary)
    return Sources(photos, bare, held_out, vocabulary)


def _without(source: Source, unseen: set[Class], whole_pairs: bool) -> Source:
    scenes, hidden = zip(*(hold_out(s, unseen, whole_pairs) for s in source.scenes), strict=True)
    seen = Vocabulary(name for name in source.vocabulary if name not in unseen)
    return source._replace(scenes=list(scenes), vocabulary=seen, hidden=list(hidden))


def _read(path: PathLike, part: str, pixels: bool) -> Source:
    if Path(path).is_dir():
        scenes = read_class_folders(Path(path))
        hidden = [np.zeros((0, 2, 4))] * len(scenes)
        return Source(Path(path), scenes, Vocabulary.from_scenes(scenes), hidden, is_folder=True)
    scenes = list(read_scenes(path, part=part))
    if not scenes:
        raise HoikitError(f"{path}: holds no scenes")
    if pixels:
        ImageIndex(scenes, str(path), str)  # refuses an image that is listed twice
    paired = any(any(scene.triplets()) for scene in scenes)
    for scene in scenes:
        size = stated = scene.width, scene.height
        if pixels and not Path(scene.image).is_file():
            raise HoikitError(
                f"{path}: the image {scene.image} is missing; "
                "pass labels that have no photos as --boxes-only"
            )
        if pixels and scene.time is not None and is_video(scene.image):
            if part != "train" or paired:
                raise HoikitError(f"{path}: {scene.image}: only phrases are learnt from video")
        elif pixels and (size := image_size(scene.image)) != stated and any(stated):
            raise HoikitError(
                f"{path}: {scene.image} is {size[0]} x {size[1]} when upright, "
                f"but is labelled as {scene.width} x {scene.height}"
            )
        if not all(size):
            raise HoikitError(f"{path}: {scene.image}: labels without photos need width and height")
        scene.width, scene.height = size
    hidden = [np.zeros((0, 2, 4))] * len(scenes)
    return Source(Path(path), scenes, labelled_vocabulary(path, scenes), hidden)


def ignore_mask(
    pairs: np.ndarray, scene: Scene, hidden: np.ndarray, iou: float = 0.5
) -> np.ndarray:
    """Which candidate pairs (P, 2, 4) the labels are silent on, and so are no negatives.

    `iou` is the model's own, below which a pair counts as another than a labelled one.
    """
    strangers = boxes_of(scene)[[instance.unlabelled for instance in scene.instances]]
    unlabelled = (boxes.iou(pairs[:, :1], strangers) >= iou).any(1)
    return np.logical_or(unlabelled, (boxes.pair_iou(pairs[:, None], hidden) >= iou).any(1))


def boxes_of(scene: Scene) -> np.ndarray:
    """(N, 4)"""
    return np.array([instance.box for instance in scene.instances], np.float32).reshape(-1, 4)


def pairs_of(scene: Scene) -> tuple[np.ndarray, list[str]]:
    """The interactions that have an object: instance indices (T, 2), and their verbs."""
    links = [link for link in scene.interactions if link.object is not None]
    pairs = np.array([(link.person, link.object) for link in links], np.int64).reshape(-1, 2)
    return pairs, [link.verb for link in links]
