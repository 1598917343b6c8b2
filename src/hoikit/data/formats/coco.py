"""COCO's records. Results have only annotations, and may name their image and category."""

import msgspec

from hoikit.data.building import from_corner
from hoikit.scene import Box, Instance
from hoikit.vocabulary import normalise

Id = int | str


class Image(msgspec.Struct):
    id: Id
    file_name: str
    width: int = 0
    height: int = 0


class Category(msgspec.Struct):
    id: Id
    name: str


class Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: Box  # x, y, width, height
    id: Id | None = None
    score: float | None = None
    category_name: str | None = None  # as SAHI writes
    file_name: str | None = None  # as Ultralytics does
    iscrowd: int = 0  # a region of many, which is no instance
    area: float = 1
    ignore: int = 0

    def instance(self, label: str) -> Instance:
        return Instance(from_corner(self.bbox), normalise(label), self.score)


class File(msgspec.Struct):
    annotations: list[Annotation]
    images: list[Image] = []
    categories: list[Category] = []
