"""CVAT for images 1.1: a person and an object share a group, and an attribute names the verb."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from hoikit.data.origin import Origin
from hoikit.data.streams import whole
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.vocabulary import normalise

ATTRIBUTES = "action", "activity", "interaction", "relation", "verb"
_BLANK = "", "undefined", "none"


def read(origin: Origin) -> Iterator[Scene]:
    if b"<!ENTITY" in (text := whole(origin.path)):  # a few of those can stand for gigabytes
        raise origin.error("defines XML entities, which CVAT never does")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise origin.error(f"is not valid XML: {error}") from None
    if root.tag != "annotations" or root.find("track") is not None:
        raise origin.error("is XML, but not of images; export it as 'CVAT for images 1.1'")
    for image in root.findall("image"):
        try:
            yield _scene(origin, image)
        except (KeyError, ValueError, OverflowError) as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else error
            raise origin.error(f"image {image.get('name')!r}: {cause}") from None


def _box(shape: ElementTree.Element) -> Box:
    """The upright box around a polygon, or around a rectangle that is turned about its centre."""
    if shape.tag == "polygon":
        values = list(map(float, re.split("[;,]", shape.attrib["points"])))
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x1, y1, x2, y2 = (float(shape.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
    angle = math.radians(float(shape.get("rotation", 0)))
    cos, sin, width, height = abs(math.cos(angle)), abs(math.sin(angle)), x2 - x1, y2 - y1
    dx, dy = (width * (cos - 1) + height * sin) / 2, (width * sin + height * (cos - 1)) / 2
    return round(x1 - dx, 6), round(y1 - dy, 6), round(x2 + dx, 6), round(y2 + dy, 6)


def _verbs(shape: ElementTree.Element) -> list[str]:
    named = (
        a
        for a in shape.findall("attribute")
        if normalise(a.get("name", "")).rstrip("s") in ATTRIBUTES
    )
    verbs = (normalise(verb) for each in named for verb in re.split("[,;]", each.text or ""))
    return [verb for verb in verbs if verb not in _BLANK]


def _scene(origin: Origin, image: ElementTree.Element) -> Scene:
    # A project's export keeps each subset's images in a folder of its own.
    name, subset = image.attrib["name"], image.get("subset", "")
    path = origin.find(f"{subset}/{name}" if subset else name)
    size = int(image.attrib["width"]), int(image.attrib["height"])
    scene = Scene(path if Path(path).is_file() else origin.find(name), *size, [], [])
    shapes, groups = [s for s in image if s.tag in ("box", "polygon")], defaultdict(list)
    for row, shape in enumerate(shapes):
        scene.instances.append(Instance(_box(shape), normalise(shape.attrib["label"])))
        groups[int(shape.get("group_id", 0)) or -1 - row].append(row)
    verbs = list(map(_verbs, shapes))
    for group, rows in groups.items():
        people = [row for row in rows if scene.instances[row].label == "person"]
        objects = [row for row in rows if row not in people]
        # An object's own verbs come first, so that one person can do other things to each.
        things: list[int | None] = [*(objects or people)] if len(rows) > 1 else [None]
        links = [
            Interaction(person, verb, obj)
            for person in people
            for obj in things
            if obj != person
            for verb in (obj in objects and verbs[obj or 0]) or verbs[person]
        ]
        if len(rows) > 1 and not links:
            cause = (
                "no box labelled person"
                if not people
                else f"no verb in an attribute named {' or '.join(ATTRIBUTES)}"
            )
            origin.fault(f"image {name!r}: group {group} has {cause}")
        scene.interactions += links
    return scene
