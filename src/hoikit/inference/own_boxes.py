"""The user's own boxes, in place of the detector's."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Union

from hoikit.data import read_scenes
from hoikit.data.formats import coco_boxes
from hoikit.data.validity import find_fault, name_of
from hoikit.errors import HoikitError
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike
from hoikit.media import Photo
from hoikit.scene import Instance, Scene

if TYPE_CHECKING:
    from supervision import Detections

BoxSource = Union[PathLike, Scene, Sequence[Instance], "Detections"]
Finder = Callable[[str, int | None, Photo], Sequence[Instance]]


def box_finder(boxes: BoxSource) -> Finder:
    """A function from an image's path, frame number and photo to the boxes in it."""
    if not isinstance(boxes, str | os.PathLike):
        if hasattr(boxes, "xyxy"):
            boxes = Scene.from_supervision(boxes)
        scene = boxes if isinstance(boxes, Scene) else Scene("", 0, 0, list(boxes), [])
        return lambda path, frame, photo: _checked(scene, photo, "boxes")
    source = os.fspath(boxes)
    if coco := coco_boxes.read(source):
        return lambda path, _, photo: _checked(Scene(path, 0, 0, coco.of(path), []), photo, source)
    scenes = list(read_scenes(boxes, part="test"))
    index = ImageIndex(scenes, source, str)

    def find(path: str, frame: int | None, photo: Photo) -> Sequence[Instance]:
        wanted = Scene(path, 0, 0, [], [], frame)
        place = (path if frame is None else name_of(wanted)) or "an image with no file"
        return _checked(scenes[index.position(wanted, place)], photo, source)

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
