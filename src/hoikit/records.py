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
    phrase: str | None = None  # the text that it answers, as it was asked


class _Fields(NamedTuple):
    person: Instance
    verb: str
    object: Instance | None
    score: float | None


class Triplet(_Fields):
    """An interaction with its instances looked up. It unpacks into four, without its phrase."""

    phrase: str | None = None

    @property
    def name(self) -> tuple[str, str | None]:
        """Its class, as a vocabulary lists it."""
        return self.verb, None if self.object is None else self.object.label

    @property
    def text(self) -> str:
        return self.phrase or " ".join(filter(None, (self.person.label, *self.name)))

    def __str__(self) -> str:
        return self.text if self.score is None else f"{self.text} {self.score:.2f}"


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
    clock: str | None = None  # a camera's local time, in ISO 8601
    offline: bool = False  # the camera sent nothing, so nothing was looked at

    def resolved(self) -> Iterator[Triplet]:
        """Every interaction, in order."""
        for link in self.interactions:
            obj = None if link.object is None else self.instances[link.object]
            triplet = Triplet(self.instances[link.person], link.verb, obj, link.score)
            triplet.phrase = link.phrase
            yield triplet

    def triplets(self) -> Iterator[Triplet]:
        """The interactions that have an object's box."""
        return (each for each in self.resolved() if each.object is not None)

    def actions(self) -> Iterator[Triplet]:
        """Those that have none."""
        return (each for each in self.resolved() if each.object is None)

    def __str__(self) -> str:
        return "\n".join(map(str, self.resolved())) or "no interactions"
