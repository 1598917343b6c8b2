"""The JSON of PPDM, QPIC and HOI-A, for labels and for predictions.

One layout serves three benchmarks and people's own datasets, each with its own ids and box
convention. A file that we write says which in an extra `dataset` key. Ids are never guessed.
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
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.tables.delimited import read_rows
from hoikit.vocabulary import normalise

log = logging.getLogger(__name__)

DATASETS = ("hico-det", "v-coco", "hoi-a")
NAMES = "ids.csv"  # beside a file that has ids of its own
_IMAGE_NAMES = {
    "hico-det": r"^HICO_(train|test)2015_",
    "v-coco": "^COCO_",
    "hoi-a": r"^(trainval|test)_\d{6}\.",
}
# Other datasets use COCO's photos and HOI-A's kind of name, so there the file's name must agree.
_FILE_NAMES = {"hico-det": "", "v-coco": "v.?coco", "hoi-a": "hoi.?a(?![a-z])|_20(19|21)"}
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


def _own_ids(path: Path) -> _Ids:
    ids = _Ids({}, {})
    for line, cells in read_rows(path, ("kind", "id", "name")):
        names = {"object": ids.objects, "verb": ids.verbs}.get(cells["kind"].lower().rstrip("s"))
        number, name = cells["id"].removesuffix(".0"), normalise(cells["name"])
        if names is None or not number.isdecimal() or not name:
            raise HoikitError(f"{path}: line {line}: a row is like object,2,drill or verb,1,hold")
        if names.setdefault(int(number), name) != name:
            raise HoikitError(f"{path}: line {line}: {cells['kind']} {number} has two names")
    return ids


def _recognise(origin: Origin, image: _Image) -> tuple[str, _Ids]:
    """The dataset, or the file that names the ids; and those."""
    if (
        not image.dataset
        and not origin.dataset
        and (own := Path(origin.path).with_name(NAMES)).exists()
    ):
        return NAMES, _own_ids(own)
    shown = _owner(image.file_name, _IMAGE_NAMES)
    if shown and not re.search(_FILE_NAMES[shown], Path(origin.path).name, re.I):
        shown = None
    if not (dataset := image.dataset or shown or origin.dataset):
        raise origin.error(
            f"its category ids are unknown. Name them in {NAMES} beside it, with the columns kind "
            "(object or verb), id and name. If they are a benchmark's, give its first record "
            '"dataset": "hico-det", "v-coco" or "hoi-a", or convert it with --dataset'
        )
    if dataset not in (*DATASETS, "custom"):
        raise origin.error(f"dataset: {dataset!r} is not one of {', '.join(DATASETS)} or custom")
    return dataset, _ids(dataset)


def _stripped(record: Any) -> Any:
    """Some ids are text with a line end, such as "4\\n"."""
    for key in ("annotations", "hoi_annotation", "predictions", "hoi_prediction"):
        items = record.get(key) if isinstance(record, dict) else None
        for item in items if isinstance(items, list) else ():
            if isinstance(item, dict):
                item |= {k: v.strip() for k, v in item.items() if isinstance(v, str)}
    return record


def read(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    images = [origin.parse(_stripped(record), _Image, "file_name") for record in records]
    records.clear()  # the parsed copy is a fraction of the size
    (dataset, ids), skipped = _recognise(origin, images[0]), []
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
            if dataset == "hoi-a" and link.category_id not in ids.verbs:  # as its own script does
                skipped.append(f"image {image.file_name!r}: {link.category_id} is no verb of hoi-a")
                continue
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
