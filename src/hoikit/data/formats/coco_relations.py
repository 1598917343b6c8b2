"""A COCO instances file with one more list, `relations`, between its annotations."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from hoikit.data.formats.coco import Category, File, Id
from hoikit.data.origin import Origin
from hoikit.scene import Interaction, Scene


class _Relation(msgspec.Struct):
    subject_id: Id
    object_id: Id | None
    verb: str | None = None
    category_id: Id | None = None
    image_id: Id | None = None


class _File(File, kw_only=True):
    relations: list[_Relation]
    relation_categories: tuple[Category, ...] = ()


def read(origin: Origin, content: Any) -> Iterator[Scene]:
    file = origin.parse(content, _File)
    for name in ("images", "categories", "annotations", "relation_categories"):
        for key, count in Counter(each.id for each in getattr(file, name)).most_common(1):
            if count > 1:
                raise origin.error(f"{name}: {count} entries have the id {key!r}")
    labels, verbs = (
        {c.id: c.name for c in part} for part in (file.categories, file.relation_categories)
    )
    names = {image.id: image.file_name for image in file.images}
    scenes = {i.id: Scene(origin.find(i.file_name), i.width, i.height, [], []) for i in file.images}

    def dangling(image: Id | None, field: str, value: object, among: str) -> None:
        where = f"image {names[image]!r}: " if image is not None and image in names else ""
        origin.fault(f"{where}{field}: {value!r} is not the id of one of {among}")

    places: dict[Id | None, tuple[Id, int]] = {}  # each annotation's image, and its index there
    related = {end for link in file.relations for end in (link.subject_id, link.object_id)}
    for box in file.annotations:
        if box.image_id not in scenes:
            dangling(None, "annotations.image_id", box.image_id, "the images")
        elif box.category_id not in labels:
            dangling(box.image_id, "annotations.category_id", box.category_id, "the categories")
        elif not box.iscrowd or box.id in related:
            instances = scenes[box.image_id].instances
            places[box.id] = box.image_id, len(instances)
            instances.append(box.instance(labels[box.category_id]))
    places.pop(None, None)
    for link in file.relations:
        person, obj = places.get(link.subject_id), places.get(link.object_id)
        image = link.image_id if link.image_id is not None else (person or obj or (None,))[0]
        verb = link.verb if link.category_id is None else link.verb or verbs.get(link.category_id)
        if not person or person[0] != image:
            dangling(image, "relations.subject_id", link.subject_id, "its annotations")
        elif link.object_id is not None and (not obj or obj[0] != image):
            dangling(image, "relations.object_id", link.object_id, "its annotations")
        elif not verb:
            dangling(image, "relations.category_id", link.category_id, "the relation_categories")
        else:
            found = Interaction(person[1], verb, obj[1] if obj else None)
            scenes[person[0]].interactions.append(found)
    yield from scenes.values()
