"""Pieces that several readers and writers need."""

from collections.abc import Sequence

from msgspec.structs import replace

from hoikit.scene import Box, Instance, Interaction, Scene

# What to add to a format's x1, y1, x2, y2 to get continuous pixels.
CONTINUOUS = (0, 0, 0, 0)
FROM_ONE = (-1, -1, 0, 0)  # inclusive pixel numbers that start at 1
FROM_ZERO = (0, 0, 1, 1)  # inclusive pixel numbers that start at 0


def continuous(box: Sequence[float], offset: Box) -> Box:
    x1, y1, x2, y2 = box
    return x1 + offset[0], y1 + offset[1], x2 + offset[2], y2 + offset[3]


def from_corner(box: Box) -> Box:
    x, y, width, height = box
    return x, y, x + width, y + height


def native(box: Box, offset: Box) -> Box:
    """The inverse of `continuous`, without the noise that the subtraction leaves."""
    x1, y1, x2, y2 = (round(float(v) - shift, 9) for v, shift in zip(box, offset, strict=True))
    return x1, y1, x2, y2


class SceneBuilder:
    """Makes a scene from a list of pairs, so that a box that recurs becomes one instance."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._known: dict[tuple[object, ...], int] = {}

    def add(
        self,
        person: Instance,
        verb: str,
        obj: Instance | None,
        score: float | None,
        phrase: str | None = None,
    ) -> None:
        first = self._index(person)
        second = None if obj is None else self._index(obj)
        self.scene.interactions.append(Interaction(first, verb, second, score, phrase))

    def _index(self, instance: Instance) -> int:
        key = instance.box, instance.label, instance.score, instance.track
        index = self._known.setdefault(key, len(self._known))
        if index == len(self.scene.instances):
            self.scene.instances.append(instance)
        return index


def sized(scene: Scene) -> Scene:
    """The scene with its size read from its image, if its format gave none."""
    if scene.width and scene.height:
        return scene
    from hoikit.media import image_size

    width, height = image_size(scene.image)
    return replace(scene, width=width, height=height)
