"""COCO's boxes without interactions: a detector's results, or an instances file."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from hoikit import tables
from hoikit.data import streams
from hoikit.data.origin import Origin
from hoikit.files import PathLike
from hoikit.media import IMAGE_SUFFIXES
from hoikit.scene import Instance
from hoikit.vocabulary import normalise


class _Box(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float | None = None
    category_name: str | None = None  # as SAHI writes
    file_name: str | None = None  # as Ultralytics does
    iscrowd: int = 0


class _Named(msgspec.Struct):
    id: int | str
    name: str = ""
    file_name: str = ""


class _File(msgspec.Struct):
    annotations: list[_Box]
    images: list[_Named] = []
    categories: list[_Named] = []


class CocoBoxes:
    def __init__(self, origin: Origin, content: Any) -> None:
        file = origin.parse(
            {"annotations": content} if isinstance(content, list) else content, _File
        )
        names: dict[Any, str] = {each.id: each.name for each in file.categories} or {
            **tables.coco_objects()
        }
        files = {image.id: image.file_name for image in file.images}
        self._origin, self._listed = origin, bool(files)
        self._boxes: dict[str, list[Instance]] = defaultdict(list)
        self._boxes |= {_key(name): [] for name in files.values()}
        if len(self._boxes) < len(files):
            raise origin.error("two of its images have the same base name")
        for box in file.annotations:
            if not (label := box.category_name or names.get(box.category_id)):
                raise origin.error(
                    f"category_id {box.category_id} has no name; results use COCO's ids, from 1 "
                    "(person) to 90, or give each box a category_name"
                )
            x, y, width, height = box.bbox
            key = _key(files.get(box.image_id) or box.file_name or str(box.image_id))
            if not box.iscrowd:
                corners = x, y, x + width, y + height
                self._boxes[key].append(Instance(corners, normalise(label), box.score))

    def of(self, image: str) -> list[Instance]:
        """Results leave out an image in which nothing was found."""
        key = _key(image)
        by_number = next(iter(self._boxes), "").isdecimal()
        if key not in self._boxes and (
            self._listed or not key or (by_number and not key.isdecimal())
        ):
            raise self._origin.error(
                f"has no image {Path(image).name!r}; an image_id is the photo's name, or the "
                "number that a COCO photo is named by"
            )
        return self._boxes.get(key, [])


def _key(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    stem = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
    number = re.fullmatch(r"(?:COCO_[a-z]+\d+_)?0*([0-9]+)", stem)
    return number[1] if number else stem


def read(path: PathLike) -> CocoBoxes | None:
    """None if the file holds something else."""
    if not Path(path).name.lower().removesuffix(".gz").endswith(".json"):
        return None
    with streams.opened(path) as stream:
        start = stream.read(1 << 16)
    if b'"instances"' in start and b'"interactions"' in start:  # scenes, perhaps one a line
        return None
    content = streams.document(path)
    first = content[0] if isinstance(content, list) and content else content
    is_coco = first == [] or (
        isinstance(first, dict) and ("bbox" in first or {"annotations", "images"} <= first.keys())
    )
    return CocoBoxes(Origin(path), content) if is_coco else None
