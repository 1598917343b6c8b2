"""The user's own boxes, in place of the detector's."""

import os
from collections.abc import Callable, Sequence

from hoikit.data import read_scenes
from hoikit.data.validity import find_fault
from hoikit.errors import HoikitError
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike
from hoikit.media import Photo
from hoikit.scene import Instance, Scene

BoxSource = PathLike | Scene | Sequence[Instance]


def box_finder(boxes: BoxSource) -> Callable[[str, Photo], Sequence[Instance]]:
    """A function from an image's path and photo to the boxes in it."""
    if not isinstance(boxes, str | os.PathLike):
        scene = boxes if isinstance(boxes, Scene) else Scene("", 0, 0, list(boxes), [])
        return lambda _, photo: _checked(scene, photo, "boxes")
    source, scenes = os.fspath(boxes), list(read_scenes(boxes, part="test"))
    index = ImageIndex(scenes, source, str)

    def find(path: str, photo: Photo) -> Sequence[Instance]:
        place = index.position(Scene(path, 0, 0, [], []), path or "an image with no file")
        return _checked(scenes[place], photo, source)

    return find


def _checked(scene: Scene, photo: Photo, source: str) -> Sequence[Instance]:
    fault = find_fault(scene)
    if (scene.width, scene.height) not in ((0, 0), (photo.width, photo.height)):
        fault = (
            f"image {scene.image!r}: the boxes are for {scene.width} x {scene.height} pixels, "
            f"but the upright photo has {photo.width} x {photo.height}"
        )
    elif odd := [i.score for i in scene.instances if i.score is not None and not 0 <= i.score <= 1]:
        fault = f"image {scene.image!r}: a box's score must lie between 0 and 1, not {odd[0]}"
    if fault:
        raise HoikitError(f"{source}: {fault}")
    return scene.instances
