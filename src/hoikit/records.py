"""What a scene is made of. Drawing and conversions need no more than this."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

Box = tuple[float, float, float, float]


class Instance(msgspec.Struct, omit_defaults=True, gc=False):
    """A person or an object. `box` is continuous x1, y1, x2, y2 in the upright image's pixels."""

    box: Box
    label: str
    score: float | None = None
    track: int | None = None
    unlabelled: bool = False  # a person whose actions nobody recorded, as V-COCO has them


class Interaction(msgspec.Struct, omit_defaults=True, gc=False):
    """`person` and `object` index the scene's instances; an action may have no object."""

    person: int
    verb: str
    object: int | None
    score: float | None = None


class Triplet(NamedTuple):
    """An interaction with its instances looked up."""

    person: Instance
    verb: str
    object: Instance | None
    score: float | None

    @property
    def name(self) -> tuple[str, str | None]:
        """Its class, as a vocabulary lists it."""
        return self.verb, None if self.object is None else self.object.label

    def __str__(self) -> str:
        words = [self.person.label, self.verb]
        if self.object is not None:
            words.append(self.object.label)
        if self.score is not None:
            words.append(f"{self.score:.2f}")
        return " ".join(words)


class Annotations(msgspec.Struct, omit_defaults=True, dict=True):
    """What happens in one image.

    `image` is a path that opens from the working folder, or "" for an image that came from memory.
    Files store it relative to their own folder. `width` and `height` are 0 where a label format
    does not give them.
    """

    image: str
    width: int
    height: int
    instances: list[Instance]
    interactions: list[Interaction]
    frame: int | None = None
    time: float | None = None

    def triplets(self) -> Iterator[Triplet]:
        for link in self.interactions:
            obj = None if link.object is None else self.instances[link.object]
            yield Triplet(self.instances[link.person], link.verb, obj, link.score)

    def __str__(self) -> str:
        return "\n".join(map(str, self.triplets())) or "no interactions"
