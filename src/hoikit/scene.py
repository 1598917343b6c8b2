"""The scene: one image's boxes and interactions, for labels and predictions alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

if TYPE_CHECKING:
    from PIL.Image import Image

    from hoikit.media import ImageSource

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


class Scene(msgspec.Struct, omit_defaults=True, dict=True):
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
            thing = None if link.object is None else self.instances[link.object]
            yield Triplet(self.instances[link.person], link.verb, thing, link.score)

    def attach(self, pixels: ImageSource) -> Scene:
        """Remember pixels that have no file, for `draw`. They are never written with the scene."""
        self.__dict__["pixels"] = pixels
        return self

    def draw(self, image: ImageSource | None = None) -> Image:
        """The interactions drawn on a copy of this scene's image, or of the one given."""
        from hoikit.drawing import draw
        from hoikit.video import Video, is_video

        image = self.__dict__.get("pixels", self.image) if image is None else image
        if isinstance(image, str) and is_video(image):
            image = Video(image).frame_at(self.time or 0)
        return draw(self, image)

    def to_supervision(self) -> Any:
        """The boxes as `supervision.Detections`, which also carry the interactions."""
        from hoikit.interop import to_supervision

        return to_supervision(self)

    @staticmethod
    def from_supervision(
        detections: Any, names: Mapping[int, str] | Sequence[str] | None = None
    ) -> Scene:
        """`names` gives each class id's label, for detections that have no `class_name`."""
        from hoikit.interop import from_supervision

        return from_supervision(detections, names)

    def to_pandas(self) -> Any:
        """A frame with a row for each interaction. `hoikit.to_pandas` takes many scenes."""
        from hoikit.interop import to_pandas

        return to_pandas(self)

    def __str__(self) -> str:
        return "\n".join(map(str, self.triplets())) or "no interactions"
