"""V-COCO's labels with their COCO instances, and the official detection layout.

A role is an interaction under its plain verb ('cut_instr' is 'cut with'), with no object where the
role has no box. The layout also scores each action apart from its roles; a scene holds that score
under a verb such as 'cut agent'.
"""

import codecs
import logging
import math
import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from hoikit import tables
from hoikit.data.building import FROM_ZERO, SceneBuilder, continuous, native
from hoikit.data.formats.coco import Annotation, File, Image
from hoikit.data.origin import Origin
from hoikit.data.streams import whole
from hoikit.data.target import Target, json_array
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import normalise

log = logging.getLogger(__name__)

NO_BOX = [math.nan] * 4
ABSENT_BOX = [0, 0, 0.1, 0.1]  # with a score of 0, what UPT's records give for a key that they lack
_KEYS = {f"{a}_{role}" for a, roles in tables.vcoco_actions().items() for role in ("agent", *roles)}


def agent_verb(action: str) -> str:
    return normalise(f"{action} agent" if tables.vcoco_actions()[action] else action)


def image_id(image: str) -> int | None:
    """The COCO id that a file name ends with."""
    digits = re.search(r"(?:^|_)(\d{1,15})$", Path(image).stem)
    return int(digits[1]) if digits else None


class _Action(msgspec.Struct):
    action_name: str
    role_name: list[str]
    image_id: list[int]
    ann_id: list[int]
    label: list[int]
    role_object_id: list[int]


def instance_files(labels: PathLike) -> Iterator[Path]:
    """The COCO instances that lie where the V-COCO download puts them."""
    folder, year = Path(labels).parent, "val" if "test" in Path(labels).name else "train"
    names = ["instances_vcoco_all_2014.json", "instances.json"]
    names += [f"{home}annotations/instances_{year}2014.json" for home in ("", "coco/")]
    return filter(
        Path.is_file, (folder / up / name for up in ("", "..", "../..") for name in names)
    )


def _coco(origin: Origin) -> File:
    path = origin.coco or next(instance_files(origin.path), None)
    if path is None:
        raise origin.error("V-COCO's boxes are in a COCO instances file: pass it as --coco")
    try:  # typed decoding skips the outlines, which are most of the file
        return msgspec.json.decode(
            whole(path).removeprefix(codecs.BOM_UTF8), type=File, strict=False
        )
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HoikitError(f"{path}: is not a COCO instances file: {error}") from None


def _box(annotation: Annotation, image: Image) -> Box | None:
    """As the official script reads it: inclusive, clipped, and dropped if that leaves nothing."""
    x, y, width, height = annotation.bbox
    xyxy = x, y, x + max(0, width - 1), y + max(0, height - 1)
    limits = (image.width - 1, image.height - 1) * 2
    x1, y1, x2, y2 = (min(max(v, 0), limit) for v, limit in zip(xyxy, limits, strict=True))
    if annotation.ignore or annotation.area <= 0 or x2 <= x1 or y2 <= y1:
        return None
    return continuous((x1, y1, x2, y2), FROM_ZERO)


def read_labels(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    actions, known = origin.parse(records, list[_Action]), tables.vcoco_actions()
    deeds: dict[Any, list[tuple[str, int]]] = {}  # a labelled person -> (verb, object id or 0)
    for action in actions:
        name, roles, count = action.action_name, action.role_name[1:], len(action.ann_id)
        if name not in known or not {*roles} <= {*known[name]}:
            raise origin.error(f"action_name: {name!r} with roles {roles} is not V-COCO's")
        if (len(action.label), len(action.role_object_id)) != (count, count * (len(roles) + 1)):
            raise origin.error(f"action {name!r}: its lists differ in length")
        for row, (person, label) in enumerate(zip(action.ann_id, action.label, strict=True)):
            done = deeds.setdefault(person, [])
            if label == 1:
                objs = action.role_object_id[count + row :: count]
                verbs = [known[name][role] for role in roles]
                done += list(zip(verbs, objs, strict=True)) or [(name, 0)]

    coco, labels = _coco(origin), tables.coco_objects()
    images = {image.id: image for image in coco.images}
    annotations: dict[Any, list[Annotation]] = {
        number: [] for number in sorted({n for action in actions for n in action.image_id})
    }
    for annotation in coco.annotations:
        if annotation.image_id in annotations:
            annotations[annotation.image_id].append(annotation)
    if absent := annotations.keys() - images.keys():
        raise origin.error(f"image_id: {min(absent)} is not in the COCO instances file")
    listed = {annotation.id for found in annotations.values() for annotation in found}
    used = {obj for done in deeds.values() for _, obj in done if obj}
    for number in sorted(({*deeds} | used) - listed):
        origin.fault(f"annotation id {number} is not in the COCO instances file")

    for number, found in annotations.items():
        image, rows = images[number], {}
        instances: list[Instance] = []
        for annotation in found:
            if box := _box(annotation, image):
                rows[annotation.id] = len(instances)
                name = labels.get(origin.parse(annotation.category_id, int), "object")
                unlabelled = name == "person" and annotation.id not in deeds
                instances.append(Instance(box, name, unlabelled=unlabelled))
        links = [
            Interaction(row, verb, rows.get(obj))
            for person, row in rows.items()
            for verb, obj in deeds.get(person, ())
        ]
        yield Scene(origin.find(image.file_name), image.width, image.height, instances, links)


def _detected_box(xyxy: list[float]) -> Box:
    """An inverted box overlaps nothing in the official script, and neither does an empty one."""
    x1, y1, x2, y2 = continuous(xyxy, FROM_ZERO)
    return x1, y1, max(x2, x1), max(y2, y1)


def read_detections(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    def numbers(record: dict[str, Any], key: str, count: int) -> list[float]:
        try:
            given = record[key].tolist() if hasattr(record[key], "tolist") else record[key]
            given = given if isinstance(given, list | tuple) else [given]
            values = [math.nan if value is None else float(value) for value in given]
        except (KeyError, TypeError, ValueError, OverflowError):
            values = []
        if len(values) != count:
            place = f"image {record.get('image_id')!r}"
            raise origin.error(f"{place}: {key}: is missing, or is not {count} number(s)")
        return values

    by_image = defaultdict(list)
    for record in records:
        if not isinstance(record, dict):
            raise origin.error("a detection is not a mapping")
        if not _KEYS & record.keys():
            raise origin.error(f"image {record.get('image_id')!r}: no key is like ride_agent")
        by_image[numbers(record, "image_id", 1)[0]].append(record)
    agents = {action: agent_verb(action) for action in tables.vcoco_actions()}
    for number, found in by_image.items():
        instances, links, absent = list[Instance](), list[Interaction](), None
        for record in found:
            person = len(instances)
            instances.append(Instance(_detected_box(numbers(record, "person_box", 4)), "person"))
            for action, roles in tables.vcoco_actions().items():
                (score,) = (
                    numbers(record, key, 1) if (key := f"{action}_agent") in record else [0.0]
                )
                if not math.isnan(score):  # which is how this layout says "no prediction"
                    links.append(Interaction(person, agents[action], None, score))
                for role, verb in roles.items():
                    if (key := f"{action}_{role}") not in record:
                        if absent is None:
                            absent = len(instances)
                            instances.append(Instance(_detected_box(ABSENT_BOX), "object"))
                        links.append(Interaction(person, verb, absent, 0.0))
                        continue
                    *xyxy, score = numbers(record, key, 5)
                    if math.isnan(score):
                        continue
                    boxed = any(xyxy) and not all(map(math.isnan, xyxy))
                    links.append(
                        Interaction(person, verb, len(instances) if boxed else None, score)
                    )
                    if boxed:
                        instances.append(Instance(_detected_box(xyxy), "object"))
        yield Scene(origin.exact(f"{number:012.0f}.jpg"), 0, 0, instances, links)


class _Pairs(msgspec.Struct):
    file_name: str
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


class _PairFile(msgspec.Struct):
    annotations: list[_Pairs]
    classes: list[str]  # such as "ride instr"
    objects: list[str]


def read_pairs(origin: Origin, content: Any) -> Iterator[Scene]:
    """The files of fredzzhang/vcoco, which keep only the roles that have a box."""
    file, known = origin.parse(content, _PairFile), tables.vcoco_actions()
    roles = {normalise(f"{a} {role}"): verb for a in known for role, verb in known[a].items()}
    verbs = {n: roles.get(normalise(name), name) for n, name in enumerate(file.classes)}
    objects = dict(enumerate(file.objects))
    for image in file.annotations:
        builder = SceneBuilder(Scene(origin.find(image.file_name), 0, 0, [], []))
        columns = msgspec.structs.astuple(image)[1:]
        if len(set(map(len, columns))) > 1:
            raise origin.error(f"image {image.file_name!r}: its lists differ in length")
        for person, thing, verb, obj in zip(*columns, strict=True):
            if verb in verbs and obj in objects:
                builder.add(
                    Instance(person, "person"), verbs[verb], Instance(thing, objects[obj]), None
                )
            else:
                origin.fault(
                    f"image {image.file_name!r}: action {verb} or object {obj} is not listed"
                )
        yield builder.scene


def _records(scenes: Iterable[Scene], target: Target) -> Iterator[dict[str, Any]]:
    """A record holds one object for each role, so a person with more candidates recurs."""
    actions, dropped = tables.vcoco_actions(), 0
    agents = {action: agent_verb(action) for action in actions}
    known = {*tables.vcoco_verbs(), *agents.values()}
    scenes = list(scenes)
    verbs = {normalise(link.verb) for scene in scenes for link in scene.interactions}
    explicit = any(agents[action] in verbs for action, roles in actions.items() if roles)
    for scene in scenes:
        if (number := image_id(scene.image)) is None:
            raise target.error("its name does not end with a COCO image id", scene)
        people: dict[int, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
        for link, (_, verb, obj, score) in zip(scene.interactions, scene.resolved(), strict=True):
            if normalise(verb) in known:
                xyxy = native(obj.box, FROM_ZERO) if obj else NO_BOX
                row = [*xyxy, 1.0 if score is None else float(score)]
                people[link.person][normalise(verb)].append(row)
            else:
                dropped += 1
        for person, rows in people.items():
            for action, roles in () if explicit else actions.items():
                if found := [row for verb in roles.values() or [action] for row in rows[verb]]:
                    rows[agents[action]] = [max(found, key=lambda row: row[4])]
            box, blank = native(scene.instances[person].box, FROM_ZERO), [*NO_BOX, math.nan]
            for turn in range(max(map(len, rows.values()))):
                now = {verb: found[turn] for verb, found in rows.items() if turn < len(found)}
                record: dict[str, Any] = {"image_id": number, "person_box": list(box)}
                for action, roles in actions.items():
                    record[f"{action}_agent"] = now.get(agents[action], blank)[4]
                    record |= {f"{action}_{role}": now.get(v, blank) for role, v in roles.items()}
                yield record
    if dropped:
        log.warning("left out %d interactions whose verbs are not V-COCO's", dropped)


def write_detections(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    records = _records(scenes, target)
    if str(target.path).lower().removesuffix(".gz").endswith((".pkl", ".pickle")):
        # Protocol 2 and plain lists, so that the official script opens it under Python 2.
        yield pickle.dumps(list(records), protocol=2)
    else:
        yield from json_array(records)
