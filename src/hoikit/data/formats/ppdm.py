"""The JSON of PPDM, QPIC and HOI-A, for labels and for predictions.

One layout serves three datasets, each with its own ids and box convention. A file that we write
says which in an extra `dataset` key; for other files the image names tell.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hoikit import tables
from hoikit.data.building import CONTINUOUS, FROM_ONE, FROM_ZERO, continuous, native
from hoikit.data.origin import Origin
from hoikit.data.target import Target, json_array
from hoikit.files import PathLike
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import normalise

log = logging.getLogger(__name__)

DATASETS = ("hico-det", "v-coco", "hoi-a")
_IMAGE_NAMES = {"hico-det": "^HICO_", "v-coco": "^COCO_", "hoi-a": r"^(trainval|test)_\d{6}\."}
_FILE_NAMES = {"hico-det": "hico", "v-coco": "v.?coco", "hoi-a": "hoi.?a(?![a-z])"}
# These downloads have a few dangling indices, which their own loaders skip.
_PUBLISHED = re.compile(r"(trainval|train|test)_(hico|hoia|vcoco|2019)\.json")


class _Box(msgspec.Struct, omit_defaults=True):
    bbox: Box
    category_id: int
    score: float | None = None
    category: str | None = None  # only in a custom dataset


class _Link(msgspec.Struct, omit_defaults=True):
    subject_id: int
    object_id: int
    category_id: int
    hoi_category_id: int | None = None
    score: float | None = None
    category: str | None = None


class _Image(msgspec.Struct, omit_defaults=True):
    file_name: str
    img_id: int | None = None
    dataset: str | None = None
    width: int = 0
    height: int = 0
    annotations: list[_Box] | None = None
    hoi_annotation: list[_Link] | None = None
    predictions: list[_Box] | None = None
    hoi_prediction: list[_Link] | None = None

    @property
    def boxes(self) -> list[_Box]:
        return self.predictions or self.annotations or []

    @property
    def links(self) -> list[_Link]:
        return (self.hoi_annotation if self.hoi_prediction is None else self.hoi_prediction) or []


class _Ids(NamedTuple):
    objects: dict[int, str]
    verbs: dict[int, str]


@cache
def _ids(dataset: str) -> _Ids:
    if dataset == "hico-det":
        return _Ids(tables.coco_objects(), dict(enumerate(tables.hico_verbs(), 1)))
    if dataset == "v-coco":
        return _Ids(tables.coco_objects(), dict(enumerate(tables.vcoco_verbs())))
    if dataset == "hoi-a":
        return _Ids(*(dict(enumerate(tables.hoia_names(kind), 1)) for kind in _Ids._fields))
    return _Ids({}, {})


def _offset(dataset: str, name: str, predictions: bool) -> Box:
    if dataset != "hico-det":
        return CONTINUOUS
    # PPDM renumbered the training boxes from 0, but left the test labels as published.
    return FROM_ONE if "test2015" in Path(name).name and not predictions else FROM_ZERO


def _owner(path: PathLike, signs: dict[str, str]) -> str | None:
    name = Path(path).name
    return next((dataset for dataset, sign in signs.items() if re.search(sign, name, re.I)), None)


def _recognise(origin: Origin, images: list[_Image]) -> str:
    shown = _owner(images[0].file_name, _IMAGE_NAMES) or _owner(origin.path, _FILE_NAMES)
    if dataset := images[0].dataset or shown or origin.dataset:
        return dataset
    objects = {box.category_id for image in images for box in image.boxes}
    links = [link for image in images for link in image.links]
    verbs = {link.category_id for link in links}
    fitting = [d for d in DATASETS if objects <= {*_ids(d).objects} and verbs <= {*_ids(d).verbs}]
    if any(link.hoi_category_id for link in links):
        return "hico-det"
    if len(fitting) != 1:
        raise origin.error(
            "does not show whose category ids it uses; give its first record "
            '"dataset": "hico-det", "v-coco" or "hoi-a", or put that in the file\'s name'
        )
    log.warning(
        "%s", origin.say(f"does not name its dataset; reading it with the ids of {fitting[0]}")
    )
    return fitting[0]


def read(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    images = [origin.parse(record, _Image, "file_name") for record in records]
    records.clear()  # the parsed copy is a fraction of the size
    dataset = _recognise(origin, images)
    if dataset not in (*DATASETS, "custom"):
        raise origin.error(f"dataset: {dataset!r} is not one of {', '.join(DATASETS)} or custom")
    ids, skipped = _ids(dataset), []
    lenient = _PUBLISHED.fullmatch(Path(origin.path).name) and origin.on_fault is None

    def name_for(item: _Box | _Link, names: dict[int, str], image: _Image) -> str:
        if not (name := names.get(item.category_id) if names else item.category):
            kind = "an object" if isinstance(item, _Box) else "a verb"
            cause = f"category_id: {item.category_id} is not {kind} of {dataset}"
            origin.fault(f"image {image.file_name!r}: {cause}")
        return name or "unknown"

    for image in images:
        offset = _offset(dataset, image.file_name, image.hoi_prediction is not None)
        instances = [
            Instance(continuous(box.bbox, offset), name_for(box, ids.objects, image), box.score)
            for box in image.boxes
        ]
        links = []
        for link in image.links:
            if 0 <= link.subject_id < len(instances) > link.object_id >= -1:
                verb = name_for(link, ids.verbs, image)
                obj = None if link.object_id == -1 else link.object_id
                links.append(Interaction(link.subject_id, verb, obj, link.score))
                continue
            cause = (
                f"image {image.file_name!r}: subject_id {link.subject_id} or object_id "
                f"{link.object_id} is not an index into the {len(instances)} boxes"
            )
            if lenient:
                skipped.append(cause)
            else:
                origin.fault(cause)
        yield Scene(origin.find(image.file_name), image.width, image.height, instances, links)
    if skipped:
        log.warning("%s", origin.say(f"skipped {len(skipped)} pairs, such as {skipped[0]}"))


def write(scenes: Iterable[Scene], target: Target, predictions: bool = False) -> Iterator[bytes]:
    """With the ids of the first dataset that has every name, or else with ids of their own."""
    scenes = list(scenes)
    labels = {normalise(instance.label) for scene in scenes for instance in scene.instances}
    verbs = {normalise(link.verb) for scene in scenes for link in scene.interactions}
    likely = _owner(scenes[0].image, _IMAGE_NAMES) if scenes else None
    for dataset in (likely or "", *DATASETS):
        ids = _ids(dataset)
        if dataset and labels <= {*ids.objects.values()} and verbs <= {*ids.verbs.values()}:
            break
    else:
        dataset, people_first = "custom", sorted(labels, key=lambda x: (x != "person", x))
        ids = _Ids(dict(enumerate(people_first, 1)), dict(enumerate(sorted(verbs), 1)))
        log.warning("no benchmark has all these names, so the file has ids of its own, with names")
    object_ids, verb_ids = ({name: n for n, name in names.items()} for names in ids)
    classes = tables.hico_classes() if dataset == "hico-det" and not predictions else ()
    class_ids: dict[Any, int] = {name: n for n, name in enumerate(classes, 1)}

    def record(number: int, scene: Scene) -> _Image:
        offset, custom = _offset(dataset, scene.image, predictions), dataset == "custom"
        boxes, links = [], []
        for instance in scene.instances:
            label, xyxy = normalise(instance.label), native(instance.box, offset)
            boxes.append(_Box(xyxy, object_ids[label], instance.score, label if custom else None))
        for link, triplet in zip(scene.interactions, scene.resolved(), strict=True):
            verb, obj = normalise(link.verb), -1 if link.object is None else link.object
            kind = class_ids.get((verb, triplet.object and normalise(triplet.object.label)))
            score = 1.0 if predictions and link.score is None else link.score
            links.append(
                _Link(link.person, obj, verb_ids[verb], kind, score, verb if custom else None)
            )
        # A benchmark's programs look its images up by bare name.
        name = Path(scene.image).name
        public = _owner(name, _IMAGE_NAMES)
        digits = re.search(r"_(\d{1,15})\.\w+$", name) if public else None
        stored = name if public else target.store(scene.image)
        image = _Image(
            stored, int(digits[1]) if digits else number, dataset, scene.width, scene.height
        )
        if predictions:
            return msgspec.structs.replace(image, predictions=boxes, hoi_prediction=links)
        return msgspec.structs.replace(image, annotations=boxes, hoi_annotation=links)

    return json_array(record(number, scene) for number, scene in enumerate(scenes, 1))
