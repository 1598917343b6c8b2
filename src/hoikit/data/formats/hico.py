"""HICO-DET's own files (`anno_bbox.mat`, `anno.mat`, detections) and the hicodet JSON."""

import io
import logging
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hoikit import tables
from hoikit.data.building import FROM_ONE, FROM_ZERO, SceneBuilder, continuous, native
from hoikit.data.formats import matlab
from hoikit.data.origin import Origin
from hoikit.data.target import Target
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Box, Instance, Scene
from hoikit.vocabulary import normalise_class

log = logging.getLogger(__name__)

TEST_IMAGES = 9658


class _Pairs(msgspec.Struct):
    boxes_h: list[Box]
    boxes_o: list[Box]
    verb: list[int]
    object: list[int]


class _Hicodet(msgspec.Struct):
    filenames: list[str]
    size: list[tuple[int, int]]
    annotation: list[_Pairs]
    verbs: list[str]
    objects: list[str]


def _add(
    builder: SceneBuilder, pair: Any, name: tuple[str, str], offset: Box, score: float | None = None
) -> None:
    person, obj = continuous(pair[0], offset), continuous(pair[1], offset)
    builder.add(Instance(person, "person"), name[0], Instance(obj, name[1]), score)


def read_hicodet(origin: Origin, content: Any) -> Iterator[Scene]:
    file = origin.parse(content, _Hicodet)
    if not len(file.filenames) == len(file.size) == len(file.annotation):
        raise origin.error("filenames, size and annotation differ in length")
    verbs, objects = dict(enumerate(file.verbs)), dict(enumerate(file.objects))
    for name, size, pairs in zip(file.filenames, file.size, file.annotation, strict=True):
        builder = SceneBuilder(Scene(origin.find(name), *size, [], []))
        columns = msgspec.structs.astuple(pairs)
        if len(set(map(len, columns))) > 1:
            raise origin.error(
                f"image {name!r}: boxes_h, boxes_o, verb and object differ in length"
            )
        for *pair, verb, obj in zip(*columns, strict=True):
            if verb in verbs and obj in objects:
                _add(builder, pair, (verbs[verb], objects[obj]), FROM_ONE)
            else:
                origin.fault(f"image {name!r}: verb {verb} or object {obj} is not in the lists")
        yield builder.scene


def read_image_labels(path: PathLike) -> dict[str, np.ndarray]:
    """From `anno.mat`: each image's name, in official order -> the (600,) classes it shows."""
    file = matlab.load(path, "list_train", "anno_train", "list_test", "anno_test")
    labels: dict[str, np.ndarray] = {}
    for part in ("train", "test"):
        if f"list_{part}" in file and f"anno_{part}" in file:
            names, shown = file[f"list_{part}"], file[f"anno_{part}"]
            if shown.shape != (len(names), 600):
                raise HoikitError(f"{path}: anno_{part} is not 600 x {len(names)}")
            labels |= zip(names, shown, strict=True)
    if not labels:
        raise HoikitError(f"{path}: has no anno_test or list_test; pass HICO-DET's anno.mat")
    return labels


def _test_list(path: PathLike) -> list[str]:
    if "list_test" not in (file := matlab.load(path, "list_test")):
        raise HoikitError(
            f"{path}: has no list_test; convert or evaluate it with --image-labels anno.mat"
        )
    return file["list_test"]


def read_matlab(origin: Origin) -> Iterator[Scene]:
    wanted = f"bbox_{origin.part}"
    file = matlab.load(origin.path, wanted, "all_boxes", "list_test")
    if "all_boxes" not in file and wanted not in file:
        if origin.part is None:
            raise origin.error("choose the part to read: --part train or --part test")
        raise origin.error(f"has no {wanted}; the boxes are in anno_bbox.mat, not anno.mat")
    if "all_boxes" in file:
        listed = None if origin.image_labels else file.get("list_test")
        names = listed or _test_list(origin.image_labels or origin.path)
        yield from _detections(origin, file["all_boxes"], names)
    else:
        yield from (_labels(origin, image) for image in file[wanted])


def read_by_object(origin: Origin) -> Iterator[Scene]:
    """detections_01.mat to detections_80.mat, each with the classes of one object.

    The official tools count the objects in COCO's order, and some copies of UPT by the alphabet.
    The files' numbers of classes tell which.
    """
    paths = [Path(origin.path, f"detections_{n:02d}.mat") for n in range(1, 81)]
    if absent := [path.name for path in paths if not path.is_file()]:
        raise origin.error(f"lacks {absent[0]}; there is one file for each of the 80 objects")
    if origin.image_labels is None:
        raise origin.error("does not name its images; pass --image-labels anno.mat")
    parts = [file.get("all_boxes") for file in matlab.load_all(paths, "all_boxes")]
    names, owners = _test_list(origin.image_labels), np.array(tables.hico_classes())[:, 1]
    objects = list(tables.coco_objects().values())
    for order in (objects, sorted(objects)):
        numbers = [np.flatnonzero(owners == obj) for obj in order]
        if [part and part.shape for part in parts] == [(len(n), len(names)) for n in numbers]:
            break
    else:
        raise origin.error(f"some all_boxes is not its object's classes x {len(names)} images")
    found = [(part, own) for part, own in zip(parts, numbers, strict=True) if part]
    cells = np.concatenate([np.c_[part.cells[:, 0], own[part.cells[:, 1]]] for part, own in found])
    rows, by_image = np.concatenate([part.rows for part, _ in found]), np.lexsort(cells.T[::-1])
    joined = matlab.Detections((len(owners), len(names)), cells[by_image], rows[by_image])
    yield from _detections(origin, joined, names)


def _labels(origin: Origin, image: matlab.Labels) -> Scene:
    scene = Scene(origin.find(image.name), image.width, image.height, [], [])
    builder, classes = SceneBuilder(scene), tables.hico_classes()
    for number, people, objs, connections in image.classes:
        for person, obj in connections:
            if person in people and obj in objs and 1 <= number <= len(classes):
                _add(builder, (people[person], objs[obj]), classes[number - 1], FROM_ONE)
            else:
                origin.fault(
                    f"image {image.name!r}: id {number}, connection {person}-{obj} dangles"
                )
    return scene


def _detections(origin: Origin, found: matlab.Detections, names: list[str]) -> Iterator[Scene]:
    classes = tables.hico_classes()
    if found.shape != (len(classes), len(names)):
        raise origin.error(f"all_boxes is not {len(classes)} classes x {len(names)} images")
    bounds = pairwise(np.searchsorted(found.cells[:, 0], np.arange(len(names) + 1)))
    for name, (start, stop) in zip(names, bounds, strict=True):
        builder = SceneBuilder(Scene(origin.find(name), 0, 0, [], []))
        for number, row in zip(
            found.cells[start:stop, 1], found.rows[start:stop].tolist(), strict=True
        ):
            _add(builder, (row[:4], row[4:8]), classes[number], FROM_ZERO, row[8])
        yield builder.scene


def write_detections(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    """`all_boxes` for the official evaluator, and the image list that its columns follow."""
    from scipy.io import savemat

    numbers: dict[Any, int] = {name: n for n, name in enumerate(tables.hico_classes())}
    found: dict[str, dict[int, list[list[float]]]] = {}
    dropped = 0
    for scene in scenes:
        if (name := Path(scene.image).name) in found:
            raise target.error("its base name occurs more than once", scene)
        cells = found[name] = defaultdict[int, list[list[float]]](list)
        for person, verb, obj, score in scene.resolved():
            if obj and (kind := normalise_class(verb, obj.label)) in numbers:
                row = [*native(person.box, FROM_ZERO), *native(obj.box, FROM_ZERO)]
                cells[numbers[kind]].append([*row, 1.0 if score is None else score])
            else:
                dropped += 1
    names = _test_list(target.image_labels) if target.image_labels else sorted(found)
    if strays := found.keys() - names:
        raise target.error(f"image {min(strays)!r}: is not in HICO-DET's test list")
    if dropped:
        log.warning("left out %d interactions that are not HICO-DET classes", dropped)
    if len(names) != TEST_IMAGES and not target.image_labels:
        log.warning("the official evaluator needs all test images: pass --image-labels anno.mat")
    header = io.BytesIO()
    savemat(header, {"list_test": np.array(names, object).reshape(-1, 1)})
    yield header.getvalue()

    # SciPy spends minutes on these 5.8 million cells, nearly all empty, so they are packed here.
    empty = _matrix([])
    columns = [
        b"".join(_matrix(cells[n]) if n in cells else empty for n in range(len(numbers)))
        for cells in (found.get(name, {}) for name in names)
    ]
    start = _array_header(1, (len(numbers), len(names)), b"all_boxes", sum(map(len, columns)))
    packer = zlib.compressobj(1)
    packed = b"".join([*map(packer.compress, [start, *columns]), packer.flush()])
    yield struct.pack("=II", 15, len(packed)) + packed


def _array_header(kind: int, shape: tuple[int, int], name: bytes, size: int) -> bytes:
    """The start of a MAT-file array (kind 1 is cells, 6 is double) of `size` bytes."""
    header = struct.pack("=10I", 6, 8, kind, 0, 5, 8, *shape, 1, len(name))
    header += name + bytes(-len(name) % 8)
    return struct.pack("=II", 14, len(header) + size) + header


def _matrix(rows: list[list[float]]) -> bytes:
    data = np.array(rows, np.float64).tobytes("F")
    header = _array_header(6, (len(rows), 9 if rows else 0), b"", 8 + len(data))
    return header + struct.pack("=II", 9, len(data)) + data
