"""Recognising a label file from its content, and reading it as checked scenes."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hoikit.data import streams
from hoikit.data.formats import (
    cdn,
    coco_relations,
    cvat,
    flat,
    hico,
    jsonl,
    label_studio,
    odgt,
    open_images,
    ppdm,
    vcoco,
)
from hoikit.data.origin import Origin
from hoikit.data.unpickling import unpickle
from hoikit.data.validity import find_fault
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import normalise

SUFFIXES = (
    ".jsonl",
    ".ndjson",
    ".json",
    ".odgt",
    ".mat",
    ".csv",
    ".tsv",
    ".pkl",
    ".pickle",
    ".xml",
)

# A key that only one format's records have.
_LISTS = {
    "instances": ("scenes", jsonl.read_list),
    "hoi_prediction": ("ppdm-detections", ppdm.read),
    "hoi_annotation": ("ppdm", ppdm.read),
    "action_name": ("v-coco", vcoco.read_labels),
    "person_box": ("v-coco-detections", vcoco.read_detections),
    "data": ("label-studio", label_studio.read),
}

Recognised = tuple[str, Iterator[Scene]]  # the format's name, and the scenes, not yet checked


def is_label_file(path: PathLike) -> bool:
    """Whether a file's name says that it holds labels, not pixels."""
    return Path(path).name.lower().removesuffix(".gz").endswith(SUFFIXES)


def read(origin: Origin) -> Iterator[Scene]:
    for scene in recognise(origin)[1]:
        if fault := find_fault(scene):
            origin.fault(fault)
            continue
        for instance in scene.instances:
            instance.label = normalise(instance.label)
        for link in scene.interactions:
            link.verb = normalise(link.verb)
        yield scene


def recognise(origin: Origin) -> Recognised:
    path = origin.path
    if Path(path).is_dir():
        return _from_folder(origin)
    if not Path(path).is_file():  # a pipe cannot be read twice, and carries scenes
        return "scenes", jsonl.read(origin)
    with streams.opened(path) as stream:
        start = stream.read(1 << 16)
    if start.startswith(b"MATLAB"):
        return "hico-det" if origin.part else "hico-det-detections", hico.read_matlab(origin)
    if start.startswith((b"\x80", b"(lp0\n", b"(lp1\n")):
        return _from_document(origin, unpickle(path))
    start = start.removeprefix(codecs.BOM_UTF8).lstrip()
    name = Path(path).name.lower().removesuffix(".gz")
    if start.startswith(b"PK\x03\x04"):
        raise origin.error("is a ZIP file; unpack it, and give the label file inside")
    if start.startswith(b"<") and not name.endswith((".csv", ".tsv")):
        return "cvat", cvat.read(origin)
    if start.startswith(b"{") and name.isdecimal():  # as Label Studio names what it stores
        return _from_document(origin, streams.document(path))
    if start.startswith((b"[", b"\"{'")) and not name.endswith((".csv", ".tsv")):
        return _from_document(origin, streams.document(path))
    if start.startswith(b"{") and not name.endswith((".csv", ".tsv")):
        first: Any = {}
        with suppress(ValueError, RecursionError, HoikitError):  # a document may be one long line
            first = json.loads(next(streams.lines(path))[1])
        if "gtboxes" in first or name.endswith(".odgt"):
            return "odgt", odgt.read(origin)
        if "image" in first or "instances" in first or not name.endswith(".json"):
            return "scenes", jsonl.read(origin)
        return _from_document(origin, streams.document(path))
    if not start or name.endswith((".jsonl", ".ndjson", ".odgt")):
        return "scenes", jsonl.read(origin)
    if name.endswith(".json"):
        return _from_document(origin, streams.document(path))
    if re.search(rb"(?i)\blabelname1\b", start):
        return "open-images", open_images.read(origin)
    header = re.search(rb"(?im)^.*person.x1.*$", start)
    by_id = header and re.search(rb"(?i)hoi.id", header[0]) and b"verb" not in header[0].lower()
    return "csv", flat.read(origin, bool(by_id))


def _from_folder(origin: Origin) -> Recognised:
    folder = Path(origin.path)
    if any(folder.glob("detections_*.mat")):
        return "hico-det-detections", hico.read_by_object(origin)
    stored = [path for path in folder.iterdir() if path.name.removesuffix(".json").isdecimal()]
    if not stored:
        raise origin.error(
            "is a folder that has neither detections_01.mat nor Label Studio's annotations"
        )
    stored.sort(key=lambda path: int(path.stem))
    return "label-studio", label_studio.read_stored(origin, map(streams.document, stored))


def _from_document(origin: Origin, content: Any) -> Recognised:
    if isinstance(content, str):
        return "cdn-detections", cdn.read(origin, content)
    if isinstance(content, dict):
        if "classes" in content and "annotations" in content:
            return "v-coco-pairs", vcoco.read_pairs(origin, content)
        if "filenames" in content:
            return "hicodet", hico.read_hicodet(origin, content)
        if "images" in content and "annotations" in content:
            if "relations" in content:
                return "coco", coco_relations.read(origin, content)
            raise origin.error(
                "holds COCO boxes but no 'relations' list; with V-COCO, pass it as --coco"
            )
        content = [content]
    if content == []:
        return "empty", iter(())
    if isinstance(content, list) and isinstance(content[0], dict):
        for key, (name, reader) in _LISTS.items():
            if key in content[0]:
                return name, reader(origin, content)
        if "result" in content[0] and "task" in content[0]:
            return "label-studio-storage", label_studio.read_stored(origin, content)
        if label_studio.is_minimal(content[0]):
            raise origin.error(
                "is Label Studio's JSON-MIN, which drops the relations; export as JSON"
            )
    raise origin.error("is not a format that hoikit reads: no record has " + ", ".join(_LISTS))
