"""COCO's boxes without interactions: a detector's results, or an instances file."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from hoikit import tables
from hoikit.data import streams
from hoikit.data.formats import coco
from hoikit.data.origin import Origin
from hoikit.files import PathLike
from hoikit.media import IMAGE_SUFFIXES
from hoikit.scene import Instance


def numberings() -> dict[str, dict[Any, str]]:
    """The ways in which programs number COCO's objects. The first is COCO's own."""
    names: dict[Any, str] = tables.coco_objects()
    return {"1-90": names} | {f"{n}-{n + 79}": dict(enumerate(names.values(), n)) for n in (1, 0)}


class CocoBoxes:
    """`doubtful` has the boxes whose labels rest on the default numbering, with each one's label
    under all the numberings that have this file's ids.
    """

    def __init__(self, origin: Origin, content: Any, class_ids: str | None) -> None:
        file = origin.parse(
            {"annotations": content} if isinstance(content, list) else content, coco.File
        )
        for box in () if file.categories else file.annotations:  # some programs quote numbers
            box.category_id = origin.parse(box.category_id, int)
        self._origin, self._listed = origin, bool(file.images)
        names, rivals = self._names(file, class_ids)
        files = {image.id: image.file_name for image in file.images}
        self._boxes: dict[str, list[Instance]] = {_key(name): [] for name in files.values()}
        if len(self._boxes) < len(files):
            raise origin.error("two of its images have the same base name")
        self.doubtful: dict[str, list[tuple[Instance, dict[str, str]]]] = defaultdict(list)
        owners: dict[str, str] = {}
        for box in file.annotations:
            if not (label := box.category_name or names.get(box.category_id)):
                raise origin.error(f"category_id {box.category_id} is not among its categories")
            name = files.get(box.image_id) or box.file_name or str(box.image_id)
            if owners.setdefault(key := _key(name), name) != name:
                raise origin.error(
                    f"its images {owners[key]!r} and {name!r} have the same base name"
                )
            if not box.iscrowd:
                instance = box.instance(label)
                self._boxes.setdefault(key, []).append(instance)
                if rivals and not box.category_name:
                    labels = {numbering: ids[box.category_id] for numbering, ids in rivals.items()}
                    if {*labels.values()} != {label}:
                        self.doubtful[key].append((instance, labels))

    def _names(
        self, file: coco.File, class_ids: str | None
    ) -> tuple[dict[Any, str], dict[str, dict[Any, str]]]:
        """Each id's name, and the other numberings that the ids leave possible."""
        if file.categories:
            return {each.id: each.name for each in file.categories}, {}
        used = {box.category_id for box in file.annotations if not box.category_name}
        known, chosen = numberings(), class_ids or "1-90"
        rivals = {name: ids for name, ids in known.items() if name != chosen and used <= ids.keys()}
        if odd := used - known[chosen].keys():
            advice = " or ".join(f"--class-ids {name}" for name in rivals)
            raise self._origin.error(
                f"category_id {min(odd, key=str)} has no name in the numbering {chosen}; "
                + (f"pass {advice}" if rivals else "no --class-ids fits, so add category_name")
            )
        return known[chosen], {} if class_ids else rivals

    def key(self, image: str) -> str | None:
        """Which of its images this photo is, if any."""
        return key if (key := _key(image)) in self._boxes else None

    def of(self, image: str) -> list[Instance]:
        """Results leave out an image in which nothing was found."""
        if (key := _key(image)) not in self._boxes and (self._listed or not key):
            raise self._origin.error(f"has no image {Path(image).name!r}")
        return self._boxes.get(key, [])


def _key(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    stem = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
    number = re.fullmatch(r"(?:COCO_[a-z]+\d+_)?0*([0-9]+)", stem)
    return number[1] if number else stem


def read(path: PathLike, class_ids: str | None = None) -> CocoBoxes | None:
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
    return CocoBoxes(Origin(path), content, class_ids) if is_coco else None
