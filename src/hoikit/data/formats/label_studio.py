"""Label Studio tasks: rectangles, relations whose labels are verbs, and for an action without an
object a choice on the person's rectangle.
"""

import logging
import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import msgspec

from hoikit.data.building import sized
from hoikit.data.origin import Origin
from hoikit.data.target import Target, json_array
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import normalise

log = logging.getLogger(__name__)

LOCAL_FILES = "/data/local-files/?d="
NOT_IN_BROWSERS = ".tif", ".tiff", ".heic", ".heif", ".hif"


class _Value(msgspec.Struct):
    x: float = 0  # in percent of the image
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0  # degrees clockwise about the corner (x, y)
    rectanglelabels: list[str] = []
    labels: list[str] = []
    choices: list[str] = []


class _Result(msgspec.Struct):
    type: str
    id: str | int = ""
    value: _Value = msgspec.field(default_factory=_Value)
    original_width: int = 0
    original_height: int = 0
    score: float | None = None
    from_id: str | int = ""
    to_id: str | int = ""
    direction: str = "right"
    labels: list[str] | None = None


class _Attempt(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str = ""


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Attempt] = []
    predictions: list[_Attempt | int] = []  # an export may list only their ids


def read(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    tasks = [origin.parse(record, _Task) for record in records]
    reviewed, skipped = any(task.annotations for task in tasks), 0
    owners, uploads = dict[str, dict[str, Any]](), _uploads(origin)
    for task in tasks:
        # Once people have labelled some tasks, the drafts of the others must not pass as labels.
        attempts = task.annotations if reviewed else task.predictions
        done = [a for a in attempts if isinstance(a, _Attempt) and not a.was_cancelled]
        if done:
            best = max(reversed(done), key=lambda a: (a.ground_truth, a.updated_at))
            scene = _scene(
                origin, _image(origin, task.data, uploads), task, best.result, not reviewed
            )
            if owners.setdefault(scene.image, task.data) != task.data:
                origin.fault(
                    f"two tasks lead to the photo {scene.image!r}; pass their folder as --images"
                )
            yield scene
        else:
            skipped += 1
    if skipped:
        log.warning("%s", origin.say(f"left out {skipped} tasks that are skipped or not yet done"))


def read_stored(origin: Origin, records: Iterable[Any]) -> Iterator[Scene]:
    """Target storage has a file for each annotation, with its task inside; or one for each task."""
    tasks: dict[str, Any] = {}
    for record in records:
        if isinstance(record, dict) and isinstance(task := record.get("task"), dict):
            stored = tasks.setdefault(
                f"task {task.get('id', len(tasks))}", task | {"annotations": []}
            )
            stored["annotations"].append(record)
        else:
            tasks[str(len(tasks))] = record
    return read(origin, list(tasks.values()))


def is_minimal(record: dict[str, Any]) -> bool:
    """Of a JSON-MIN export."""
    regions = (value[0] for value in record.values() if isinstance(value, list) and value)
    boxed = any(isinstance(region, dict) and "rectanglelabels" in region for region in regions)
    return boxed or not record.keys().isdisjoint(("annotation_id", "annotator"))


def _uploaded_name(name: str) -> str:
    """As Django stores it: "my photo (1).jpg" becomes "my_photo_1.jpg"."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).strip().replace(" ", "_"))


def _uploads(origin: Origin) -> Callable[[str], str]:
    """From an upload's stored name, which starts with eight random digits, to the photo."""

    @cache
    def originals() -> dict[str, list[Path]]:
        found = defaultdict(list)
        for folder in filter(lambda folder: os.access(folder, os.R_OK), origin.folders()):
            for path in sorted(filter(Path.is_file, folder.iterdir())):
                found[_uploaded_name(path.name)].append(path)
        return found

    def find(stored: str) -> str:
        plain = re.sub(r"^[0-9a-f]{8}-", "", stored)
        paths = originals().get(stored) or originals().get(plain, [])
        # A path over 100 characters is cut, and gets seven random ones before its suffix.
        if not paths and (cut := re.fullmatch(r"(.{40,})_[a-zA-Z0-9]{7}(\.\w+)", plain)):
            fitting = (n for n in originals() if n.startswith(cut[1]) and n.endswith(cut[2]))
            paths = [path for name in fitting for path in originals()[name]]
        if len(paths := [path for path in paths if path.parent == paths[0].parent]) > 1:
            origin.fault(f"the upload {stored!r} could be {paths[0].name!r} or {paths[1].name!r}")
        return str(paths[0]) if paths else origin.exact(plain)

    return find


def _image(origin: Origin, data: dict[str, Any], uploads: Callable[[str], str]) -> str:
    address = data.get("image") or next((v for v in data.values() if isinstance(v, str)), None)
    if not isinstance(address, str):
        raise origin.error("a task's data names no image")
    if "/data/local-files/" in address:
        return origin.find_tail(parse_qs(urlsplit(address).query).get("d", [""])[0])
    if upload := re.search(
        r"(?:/data/upload/(?:\d+/)?|(?:^|[/=])upload/\d+/)([^/?]+)", unquote(address)
    ):
        return uploads(upload[1])
    if "://" in address:
        return origin.find_tail(unquote(urlsplit(address).path))
    return origin.find(address)


def _box(value: _Value, width: int, height: int) -> Box:
    """The upright box around a rectangle that may be turned."""
    x, y = value.x * width / 100, value.y * height / 100
    across, down = value.width * width / 100, value.height * height / 100
    cos, sin = math.cos(math.radians(value.rotation)), math.sin(math.radians(value.rotation))
    xs = [round(x + a * cos - d * sin, 6) for a in (0, across) for d in (0, down)]
    ys = [round(y + a * sin + d * cos, 6) for a in (0, across) for d in (0, down)]
    return min(xs), min(ys), max(xs), max(ys)


def _scene(origin: Origin, image: str, task: _Task, results: list[_Result], scored: bool) -> Scene:
    rectangles = [r for r in results if r.type in ("rectanglelabels", "rectangle")]
    size = task.data.get("width", 0), task.data.get("height", 0)
    if rectangles and rectangles[0].original_width:
        size = rectangles[0].original_width, rectangles[0].original_height
    scene = Scene(image, *origin.parse(size, tuple[int, int]), [], [])
    scene = sized(scene) if rectangles else scene
    names = {r.id: r.value.labels for r in results if r.type == "labels"}
    for region in rectangles:
        label = [*region.value.rectanglelabels, *names.get(region.id, ()), ""][0]
        box = _box(region.value, scene.width, scene.height)
        scene.instances.append(Instance(box, normalise(label), region.score if scored else None))
    rows = {region.id: row for row, region in enumerate(rectangles)}

    for result in results:
        if result.type == "choices" and result.id in rows:
            scene.interactions += [
                Interaction(rows[result.id], v, None) for v in result.value.choices
            ]
        if result.type != "relation":
            continue
        place = f"image {image!r}: the relation from {result.from_id!r} to {result.to_id!r}"
        if result.from_id not in rows or result.to_id not in rows:
            origin.fault(f"{place} names a region that is not there")
            continue
        if not result.labels:
            origin.fault(f"{place} has no label; choose its verb in Label Studio")
        forth = rows[result.from_id], rows[result.to_id]
        ways = {"left": [forth[::-1]], "bi": [forth, forth[::-1]]}.get(result.direction, [forth])
        # Only a person acts, so an arrow drawn from an object to one has a single meaning.
        acting = [way for way in ways if scene.instances[way[0]].label == "person"]
        if not acting and scene.instances[ways[0][1]].label == "person":
            acting = [ways[0][::-1]]
        for person, obj in acting or ways:
            scene.interactions += [Interaction(person, verb, obj) for verb in result.labels or ()]
    return scene


def write(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    """Scenes with scores become predictions to correct, and scenes without become annotations."""
    scenes = list(scenes)
    drafts = any(link.score is not None for scene in scenes for link in scene.interactions)
    drafts |= not any(scene.interactions for scene in scenes)
    if any(target.store(scene.image).startswith("../") for scene in scenes):
        log.warning("Label Studio serves photos from one folder: write this file above the photos")
    if unseen := [s.image for s in scenes if Path(s.image).suffix.lower() in NOT_IN_BROWSERS]:
        log.warning("browsers show no TIFF or HEIC: convert %d such photos to JPEG", len(unseen))
    return json_array(_task(sized(scene), target, drafts) for scene in scenes)


def _task(scene: Scene, target: Target, draft: bool) -> dict[str, Any]:
    width, height = scene.width, scene.height
    verbs = defaultdict(list)
    for link in scene.interactions:
        verbs[link.person, link.object].append(link.verb)
    results: list[dict[str, Any]] = []
    for row, instance in enumerate(scene.instances):
        x1, y1, x2, y2 = instance.box
        place = {"x": 100 * x1 / width, "y": 100 * y1 / height, "rotation": 0}
        place |= {"width": 100 * (x2 - x1) / width, "height": 100 * (y2 - y1) / height}
        region = {"id": f"box{row}", "to_name": "image", "image_rotation": 0}
        region |= {"original_width": width, "original_height": height}
        score = {} if instance.score is None else {"score": instance.score}
        value = {**place, "rectanglelabels": [instance.label]}
        results.append(
            {**region, **score, "type": "rectanglelabels", "from_name": "label", "value": value}
        )
        if actions := verbs.pop((row, None), None):
            value = {**place, "choices": actions}
            results.append({**region, "type": "choices", "from_name": "action", "value": value})
    results += [
        {
            "type": "relation",
            "from_id": f"box{a}",
            "to_id": f"box{b}",
            "direction": "right",
            "labels": names,
        }
        for (a, b), names in verbs.items()
    ]
    image = LOCAL_FILES + quote(target.store(scene.image))
    attempt = {"result": results} | ({"model_version": "hoikit"} if draft else {})
    data = {"image": image, "width": width, "height": height}
    return {"data": data, "predictions" if draft else "annotations": [attempt]}


def write_interface(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    """The labelling interface that offers every name in these scenes."""
    labels, verbs, actions = {"person"}, set[str](), set[str]()
    for scene in scenes:
        labels |= {instance.label for instance in scene.instances}
        for link in scene.interactions:
            (actions if link.object is None else verbs).add(link.verb)
    view, many = ElementTree.Element("View"), {"toName": "image", "choice": "multiple"}
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    groups = [
        ("RectangleLabels", {"name": "label", "toName": "image"}, "Label", labels),
        ("Relations", {"choice": "multiple"}, "Relation", verbs),
        ("Choices", {"name": "action", "perRegion": "true", **many}, "Choice", actions),
    ]
    for tag, attributes, item, names in groups:
        if names:
            group = ElementTree.SubElement(view, tag, attributes)
            group.extend([ElementTree.Element(item, value=name) for name in sorted(names)])
    ElementTree.indent(view)
    yield ElementTree.tostring(view, encoding="utf-8") + b"\n"
