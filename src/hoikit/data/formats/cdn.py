"""What CDN and GEN-VLKT save of HICO-DET: a JSON string that holds a Python dict's text.

The text is rewritten as JSON, so nothing in it is ever evaluated. Ids count from 0. CDN numbers
objects and verbs; GEN-VLKT gives its boxes no class, and numbers the 600 interactions.
"""

import json
import re
from collections.abc import Iterator

import msgspec

from hoikit import tables
from hoikit.data.building import SceneBuilder
from hoikit.data.origin import Origin
from hoikit.errors import first_line
from hoikit.scene import Box, Instance, Scene

_NAME = re.compile(r"""(?<='filename': )(?:'([^'\\]*)'|"([^"\\]*)")""")
_NUMPY = re.compile(r"np\.(?:float|int)\d\d\(([^()]*)\)")  # as NumPy 2 prints a number


class _Box(msgspec.Struct, gc=False):
    bbox: Box
    category_id: int | None = None


class _Link(msgspec.Struct, gc=False):
    subject_id: int
    object_id: int
    category_id: int
    score: float


class _Image(msgspec.Struct):
    filename: str
    predictions: list[_Box]
    hoi_prediction: list[_Link]


class _File(msgspec.Struct):
    preds: list[_Image]


def _as_json(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        """So that the replacements below leave it alone."""
        return re.sub(
            "'|\\(", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(match[1] or match[2])
        )

    return _NUMPY.sub(r"\1", _NAME.sub(escaped, text)).replace("'", '"')


def read(origin: Origin, text: str) -> Iterator[Scene]:
    try:
        images = msgspec.json.decode(_as_json(text), type=_File).preds
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = "is not what CDN or GEN-VLKT saves, which holds only plain values"
        raise origin.error(f"{cause}: {first_line(error)}") from None
    if images and not images[0].filename.startswith("HICO_") and origin.dataset != "hico-det":
        raise origin.error(
            "its category ids are unknown; for HICO-DET's, convert it with --dataset"
        )
    objects, verbs, classes = (
        dict(enumerate(names))
        for names in (tables.coco_objects().values(), tables.hico_verbs(), tables.hico_classes())
    )
    for image in images:
        builder = SceneBuilder(Scene(origin.find(image.filename), 0, 0, [], []))
        boxes = dict(enumerate(image.predictions))
        for link in image.hoi_prediction:
            try:
                person, obj, number = (
                    boxes[link.subject_id],
                    boxes[link.object_id],
                    link.category_id,
                )
                verb, label = (
                    classes[number]
                    if obj.category_id is None
                    else (verbs[number], objects[obj.category_id])
                )
            except KeyError as error:
                origin.fault(f"image {image.filename!r}: {error} is no box, verb or object")
            else:
                builder.add(
                    Instance(person.bbox, "person"),
                    str(verb),
                    Instance(obj.bbox, str(label)),
                    link.score,
                )
        yield builder.scene
