"""Writing scenes in any format."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from hoikit.data import streams
from hoikit.data.formats import flat, hico, jsonl, label_studio, ppdm, vcoco
from hoikit.data.target import Target
from hoikit.data.validity import find_fault, is_utf8
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Scene

log = logging.getLogger(__name__)

WRITERS: dict[str, Callable[[Iterable[Scene], Target], Iterator[bytes]]] = {
    "scenes": jsonl.write,
    "csv": flat.write,
    "ppdm": ppdm.write,
    "label-studio": label_studio.write,
    "label-studio-interface": label_studio.write_interface,
    "hico-det-detections": hico.write_detections,
    "v-coco-detections": vcoco.write_detections,
    "ppdm-detections": partial(ppdm.write, predictions=True),
}
_BY_SUFFIX = {
    ".csv": "csv",
    ".xml": "label-studio-interface",
    ".mat": "hico-det-detections",
    ".pkl": "v-coco-detections",
    ".pickle": "v-coco-detections",
}


def format_for(path: PathLike | None, format: str | None = None) -> str:
    """The format that was asked for, or else the one that the name's ending stands for."""
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    name = (format or _BY_SUFFIX.get(ending, "scenes")).lower().replace("_", "-")
    if name not in WRITERS:
        raise HoikitError(f"unknown format {format!r}; choose from {', '.join(WRITERS)}")
    if str(path).lower().endswith((".csv.gz", ".mat.gz", ".tsv", ".odgt")):
        raise HoikitError(f"{path}: hoikit writes no file with this ending; try .jsonl or .csv")
    return name


def write(scenes: Iterable[Scene], target: Target, name: str) -> None:
    if name in ("csv", "ppdm", "label-studio"):
        scenes = _noting_unlabelled(scenes, name)
    streams.save(WRITERS[name](_checked(scenes, target), target), target.path)


def _noting_unlabelled(scenes: Iterable[Scene], name: str) -> Iterator[Scene]:
    lost = 0
    for scene in scenes:
        lost += sum(instance.unlabelled for instance in scene.instances)
        yield scene
    if lost:
        log.warning(
            "%s cannot mark %d people as unlabelled, which V-COCO's scores need", name, lost
        )


def _checked(scenes: Iterable[Scene], target: Target) -> Iterator[Scene]:
    for scene in scenes:
        if fault := find_fault(scene):  # or NaN would be written as null, which means "no score"
            raise target.error(fault)
        if not is_utf8(scene.image):
            raise target.error("a name is not valid UTF-8", scene)
        yield scene
