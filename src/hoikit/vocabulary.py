"""Names, and vocabularies: ordered sets of (verb, object) classes."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hoikit import tables
from hoikit.errors import HoikitError
from hoikit.tables.delimited import read_rows

if TYPE_CHECKING:
    from hoikit.files import PathLike
    from hoikit.records import Annotations

Class = tuple[str, str | None]
"""A verb and its object, which is None for an action without one."""

NO_OBJECT = -1
"""That None in an array of indices."""

NAMES = ("default", "v-coco", "hico-det")


@lru_cache(maxsize=1 << 16)
def normalise(name: str) -> str:
    """Lower case with single spaces, so that `sit_on` and `Sit On` are the same name."""
    return unicodedata.normalize("NFC", " ".join(name.lower().replace("_", " ").split()))


def normalise_class(verb: str, obj: str | None) -> Class:
    return normalise(verb), normalise(obj or "") or None


class Vocabulary:
    """An immutable list of distinct classes. Order counts, because models index it."""

    def __init__(self, classes: Iterable[Class]) -> None:
        self._classes = tuple(dict.fromkeys(normalise_class(*item) for item in classes))
        for verb, obj in self._classes:
            if not verb:
                raise HoikitError(f"the class with object {obj!r} has an empty verb")

    @classmethod
    def from_scenes(cls, scenes: Iterable[Annotations]) -> Vocabulary:
        """The classes that occur, sorted so that the order of the scenes does not matter."""
        found = {normalise_class(*triplet.name) for scene in scenes for triplet in scene.resolved()}
        return cls(sorted(found, key=lambda item: (item[0], item[1] or "")))

    @classmethod
    def load(cls, source: PathLike | Vocabulary) -> Vocabulary:
        """A vocabulary by name, or from a CSV file with `verb` and `object` columns."""
        if isinstance(source, Vocabulary):
            return source
        if (name := str(source).lower()) in NAMES:
            return _named(name)
        if not Path(source).exists():
            raise HoikitError(
                f"{source}: no such file, and not a vocabulary's name ({', '.join(NAMES)})"
            )
        vocabulary = cls(_read_classes(source))
        if not vocabulary:
            raise HoikitError(f"{source}: has no classes below its header")
        return vocabulary

    @property
    def classes(self) -> tuple[Class, ...]:
        return self._classes

    @cached_property
    def verbs(self) -> tuple[str, ...]:
        return tuple(sorted({verb for verb, _ in self}))

    @cached_property
    def objects(self) -> tuple[str, ...]:
        return tuple(sorted({obj for _, obj in self if obj is not None}))

    @cached_property
    def index(self) -> Mapping[Class, int]:
        """Class -> position in `classes`."""
        return {item: position for position, item in enumerate(self)}

    def __len__(self) -> int:
        return len(self._classes)

    def __iter__(self) -> Iterator[Class]:
        return iter(self._classes)

    def __contains__(self, item: Class) -> bool:
        return normalise_class(*item) in self.index

    def __or__(self, other: Vocabulary) -> Vocabulary:
        return Vocabulary((*self, *other))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._classes == other._classes

    def __hash__(self) -> int:
        return hash(self._classes)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self)} classes, {len(self.verbs)} verbs>"


@cache
def _named(name: str) -> Vocabulary:
    if name == "hico-det":
        return Vocabulary(tables.hico_classes())
    if name == "v-coco":
        return Vocabulary(tables.vcoco_classes())
    interactions = sorted(item for item in tables.hico_classes() if item[0] != "no interaction")
    return Vocabulary((*tables.vcoco_classes(), *interactions))


def _read_classes(path: PathLike) -> Iterator[Class]:
    for line, row in read_rows(path, ("verb", "object")):
        if not normalise(row["verb"]):
            raise HoikitError(f"{path}: line {line}: the verb is empty")
        yield row["verb"], row["object"]
