"""Which labelled scene each predicted scene belongs to."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from hoikit.data.validity import name_of
from hoikit.errors import HoikitError
from hoikit.scene import Scene


class ImageIndex:
    """Pairs scenes by path, or else by a base name that is unique. Frames count as images.

    `essence` reduces a base name to what identifies the image, such as its COCO id.
    """

    def __init__(self, truth: Sequence[Scene], source: str, essence: Callable[[str], str]) -> None:
        self._truth, self._source, self._essence = truth, source, essence
        self._real = cache(os.path.realpath)
        self._by_path: dict[tuple[str, str, int | None], int] = {}
        self._by_name: dict[tuple[str, int | None], list[int]] = defaultdict(list)
        self.paired: dict[int, str] = {}  # position in the truth -> the prediction's image
        for position, scene in enumerate(truth):
            key = self._key(scene)
            if self._by_path.setdefault(key, position) != position:
                raise HoikitError(f"{source}: {name_of(scene)}: occurs more than once")
            self._by_name[essence(key[1]), key[2]].append(position)

    def locate(self, predictions: Iterable[Scene], source: str) -> Iterator[tuple[int, Scene]]:
        """Yield each predicted scene with its position in the truth."""
        for scene in predictions:
            place = f"{source}: {name_of(scene)}"
            position = self.position(scene, place)
            if (earlier := self.paired.get(position)) == scene.image:
                raise HoikitError(f"{place}: occurs more than once")
            if earlier is not None:
                raise HoikitError(
                    f"{place}: the base name is ambiguous, since {earlier!r} has it too "
                    f"and {self._source} has only one such image"
                )
            self.paired[position] = scene.image
            yield position, scene

    def position(self, scene: Scene, place: str) -> int:
        key = self._key(scene)
        if key in self._by_path:
            return self._by_path[key]
        namesakes = self._by_name.get((self._essence(key[1]), key[2]), [])
        if not namesakes:
            raise HoikitError(f"{place}: is not in {self._source}; is this the right split?")
        if len(namesakes) > 1:
            first, second = (self._truth[position].image for position in namesakes[:2])
            raise HoikitError(
                f"{place}: the base name is ambiguous, since {self._source} has "
                f"{first!r} and {second!r}; give the same paths in both"
            )
        # A base name in common is enough only for a photo that was moved or copied.
        theirs = self._truth[namesakes[0]].image
        present = Path(theirs).is_file() and Path(scene.image).is_file()
        if present and not filecmp.cmp(theirs, scene.image, shallow=False):
            raise HoikitError(
                f"{place}: is not in {self._source}, whose {theirs!r} is another photo; "
                "is this the right split?"
            )
        return namesakes[0]

    def _key(self, scene: Scene) -> tuple[str, str, int | None]:
        folder, name = os.path.split(scene.image)
        return self._real(folder), name, scene.frame
