"""The file that a reader is reading: its options, its images' places, and its errors."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hoikit.data.paths import base_folder, opened_from
from hoikit.errors import HoikitError
from hoikit.files import PathLike

T = TypeVar("T")

# Where the public datasets unpack their images, seen from the label file's folder or one above it.
_HOMES = ("", "images", "photos", "coco", "coco/images", "hico_20160224_det/images")


@dataclass
class Origin:
    path: PathLike
    part: str | None = None  # of a file that holds both: train or test
    images: PathLike | None = None  # the folder of the photos, where it cannot be found
    coco: PathLike | None = None  # the COCO instances that V-COCO's labels refer to
    image_labels: PathLike | None = None  # HICO's anno.mat
    dataset: str | None = None  # whose ids a PPDM file uses, where it does not show
    on_fault: Callable[[str], object] | None = None  # told of a faulty scene, instead of an error
    line: int = 0
    _folders: dict[str, list[Path]] = field(default_factory=dict)

    @cached_property
    def folder(self) -> Path:
        return base_folder(self.path) if self.images is None else Path(self.images)

    def say(self, cause: str) -> str:
        return f"{self.path}: line {self.line}: {cause}" if self.line else f"{self.path}: {cause}"

    def error(self, cause: str) -> HoikitError:
        return HoikitError(self.say(cause))

    def fault(self, cause: str) -> None:
        if self.on_fault is None:
            raise self.error(cause)
        self.on_fault(self.say(cause))

    def parse(self, record: Any, layout: type[T], image_key: str = "") -> T:
        """Check one record's types. Numbers may be written as text."""
        try:
            return msgspec.convert(record, layout, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            name = record.get(image_key) if isinstance(record, Mapping) else None
            raise self.error(f"image {name!r}: {error}" if name else str(error)) from None

    def exact(self, image: str) -> str:
        """For formats that store a path."""
        return opened_from(self.folder, image)

    def find(self, name: str) -> str:
        """For formats that store only a name: look where the datasets keep their images."""
        return self._search(name) or self.exact(name)

    def find_tail(self, address: str) -> str:
        """For a path from another machine: the longest ending of it that exists here."""
        steps = address.replace("\\", "/").strip("/").split("/")
        endings = ("/".join(steps[start:]) for start in range(len(steps)))
        return next(filter(None, map(self._search, endings)), None) or self.exact("/".join(steps))

    def _search(self, name: str) -> str | None:
        stamp = re.search(r"(train|val|test)20\d\d", name)
        images = (opened_from(folder, name) for folder in self.folders(stamp[0] if stamp else ""))
        return next(filter(os.path.isfile, images), None)

    def folders(self, part: str = "") -> list[Path]:
        """Those in which images are looked for."""
        if part not in self._folders:
            self._folders[part] = self._candidates(part)
        return self._folders[part]

    def _candidates(self, part: str) -> list[Path]:
        """Nearest first. Splits may reuse a name, so only the label file's split counts."""
        named = re.findall("trainval|train|val|test", Path(self.path).name.lower())
        parts = [part, "", *named, *(["trainval"] if {"train", "val"} & {*named} else ())]
        parts += ["train"] if "trainval" in named else []
        ups = ("",) if self.images else ("", "..", "../..")
        places = (Path(up, home, last) for up in ups for home in _HOMES for last in parts)
        return [
            folder for place in dict.fromkeys(places) if (folder := self.folder / place).is_dir()
        ]
