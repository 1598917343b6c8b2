"""The user's own boxes, in place of the detector's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Union

import numpy as np

from hoikit.data import read_scenes
from hoikit.data.formats import coco_boxes
from hoikit.data.validity import find_fault, name_of
from hoikit.errors import HoikitError
from hoikit.evaluation.images import ImageIndex
from hoikit.files import PathLike, real
from hoikit.media import IMAGE_SUFFIXES, Photo, read_photo
from hoikit.models.detectors.given import GivenBoxes
from hoikit.scene import Box, Instance, Scene

if TYPE_CHECKING:
    from supervision import Detections

BoxSource = Union[PathLike, Scene, Sequence[Instance], "Detections", "BoxFile"]
Finder = Callable[[str, int | None, Photo], GivenBoxes]
Classify = Callable[[Photo, Box, Sequence[str]], np.ndarray]

SAMPLE = 24  # boxes that the model looks at, to check a numbering
MOST_A_BOX, CLEAR, SETTLED = 4.0, 3.0, 12.0  # in logits, for one numbering over another


def box_finder(boxes: Union[Scene, Sequence[Instance], "Detections"]) -> Finder:
    """A function from an image's path, frame number and photo to the boxes in it."""
    if hasattr(boxes, "xyxy"):
        boxes = Scene.from_supervision(boxes)
    scene = boxes if isinstance(boxes, Scene) else Scene("", 0, 0, list(boxes), [])
    return lambda path, frame, photo: _checked(scene, photo, "boxes")


class BoxFile:
    """A `Finder` for a label file, COCO results or COCO instances."""

    def __init__(self, path: PathLike, class_ids: str | None, classify: Classify) -> None:
        if class_ids is not None and class_ids not in (known := coco_boxes.numberings()):
            raise HoikitError(f"unknown --class-ids {class_ids!r}; choose from {', '.join(known)}")
        self._source, self._classify = os.fspath(path), classify
        self._coco = coco_boxes.read(path, class_ids)
        self._scenes = [] if self._coco else list(read_scenes(path, part="test"))
        self._index = ImageIndex(self._scenes, self._source, str)
        self._owners: dict[object, Path] = {}  # the photo that took each entry
        self._fits = False

    def __call__(self, path: str, frame: int | None, photo: Photo) -> GivenBoxes:
        if not self._coco:
            position = self._position(path, frame)
            self._claim(position, path)
            return _checked(self._scenes[position], photo, self._source)
        instances = self._coco.of(path)
        if not self._fits:  # results omit empty photos, so one says little without its neighbours
            beside = (p for p in Path(path).parent.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)
            self._check_fit([path, *sorted(map(str, beside))])
        self._claim(self._coco.key(path), path)
        return _checked(Scene(path, 0, 0, instances, []), photo, self._source)

    def check(self, photos: Sequence[str]) -> None:
        """Refuse a file that does not fit these photos, before any of them is scored."""
        self._owners.clear()
        for path in photos:
            self._claim(self._entry(path), path)
        if photos:
            self._check_fit(photos)

    def _position(self, path: str, frame: int | None) -> int:
        wanted = Scene(path, 0, 0, [], [], frame)
        place = (path if frame is None else name_of(wanted)) or "an image with no file"
        return self._index.position(wanted, place)

    def _entry(self, path: str) -> object:
        with suppress(HoikitError):  # which that photo's turn reports
            return self._coco.key(path) if self._coco else self._position(path, None)
        return None

    def _claim(self, entry: object, path: str) -> None:
        if entry is None or (owner := self._owners.setdefault(entry, real(path))) == real(path):
            return
        # Where a label file's own photo is at hand, both were found to be copies of it.
        if not isinstance(entry, int) or not Path(self._scenes[entry].image).is_file():
            raise HoikitError(
                f"{self._source}: one base name matches several photos, {owner} and {path}"
            )

    def _check_fit(self, photos: Sequence[str]) -> None:
        if all(self._entry(path) is None for path in photos):
            if not self._coco:
                self._position(photos[0], None)  # which says why
            raise HoikitError(
                f"{self._source}: matches none of the photos, such as {Path(photos[0]).name!r}; an "
                "image_id is the photo's name, or the number that a COCO photo is named by"
            )
        if self._coco:
            self._check_numbering(self._coco, dict.fromkeys(photos))
        self._fits = True

    def _check_numbering(self, coco: coco_boxes.CocoBoxes, photos: Iterable[str]) -> None:
        """Ask the model what is in the clearest boxes whose label depends on the numbering."""

        def clearest(path: str) -> list[tuple[str, Instance, dict[str, str]]]:
            found = [(path, *each) for each in coco.doubtful.get(coco.key(path) or "", ())]
            return sorted(found, key=lambda each: -_clarity(each[1]))

        ranked = list(islice(filter(None, map(clearest, photos)), SAMPLE))
        leads = defaultdict[str, float](float)
        for path, box, rivals in islice(filter(None, chain(*zip_longest(*ranked))), SAMPLE):
            with suppress(HoikitError):  # which that photo's turn reports
                photo = read_photo(path, 512)
                _checked(Scene(path, 0, 0, [box], []), photo, self._source)
                ours, *theirs = self._classify(photo, box.box, [box.label, *rivals.values()])
                for name, logit in zip(rivals, theirs, strict=True):
                    leads[name] += float(np.clip(logit - ours, -MOST_A_BOX, MOST_A_BOX))
            if max(leads.values(), default=0) < -SETTLED:
                return
        if leads and leads[best := max(leads, key=leads.__getitem__)] > CLEAR:
            raise HoikitError(
                f"{self._source}: going by what its boxes show, its objects are numbered {best}, "
                f"not 1-90 as COCO's are; pass --class-ids {best}, or --class-ids 1-90 to insist"
            )


def _clarity(instance: Instance) -> float:
    x1, y1, x2, y2 = instance.box
    return min(x2 - x1, y2 - y1) * (1 if instance.score is None else instance.score) ** 2


def _checked(scene: Scene, photo: Photo, source: str) -> GivenBoxes:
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
    return GivenBoxes(scene.instances)
