"""HoiTransformer's odgt: one image a line, with named boxes and verbs."""

import json
from collections.abc import Iterator

import msgspec

from hoikit import tables
from hoikit.data.building import from_corner
from hoikit.data.origin import Origin
from hoikit.data.streams import lines
from hoikit.errors import first_line
from hoikit.scene import Box, Instance, Interaction, Scene


class _Extra(msgspec.Struct):
    ignore: int = 0


class _Box(msgspec.Struct):
    box: Box  # x, y, width, height
    tag: str
    extra: _Extra = msgspec.field(default_factory=_Extra)


class _Link(msgspec.Struct):
    subject_id: int
    object_id: int
    interaction: str


class _Image(msgspec.Struct):
    file_name: str
    width: int
    height: int
    gtboxes: list[_Box]
    hoi: list[_Link] = []


def read(origin: Origin) -> Iterator[Scene]:
    actions = tables.vcoco_actions().items()
    verbs = {f"{action}_{role}": verb for action, roles in actions for role, verb in roles.items()}
    verbs["play(cellphone)"] = "play cellphone"
    for number, line in lines(origin.path):
        origin.line = number
        try:
            image = origin.parse(json.loads(line), _Image, "file_name")
        except (ValueError, RecursionError) as error:
            raise origin.error(f"is not JSON: {first_line(error)}") from None
        instances = [Instance(from_corner(item.box), item.tag) for item in image.gtboxes]
        ignored = {index for index, item in enumerate(image.gtboxes) if item.extra.ignore}
        links = [
            Interaction(
                link.subject_id,
                verbs.get(link.interaction, link.interaction),
                None if link.object_id == -1 else link.object_id,
            )
            for link in image.hoi
            if not ignored & {link.subject_id, link.object_id}
        ]
        yield Scene(origin.find(image.file_name), image.width, image.height, instances, links)
