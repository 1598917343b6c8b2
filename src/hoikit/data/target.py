"""The file that a writer is writing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from hoikit.data.paths import base_folder, stored_in
from hoikit.data.validity import name_of
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.scene import Scene


@dataclass
class Target:
    path: PathLike | None
    image_labels: PathLike | None = None  # HICO's anno.mat, for the order of the images

    @cached_property
    def store(self) -> Callable[[str], str]:
        """An image's path as this file should hold it."""
        return stored_in(base_folder(self.path))

    def error(self, cause: str, scene: Scene | None = None) -> HoikitError:
        image = "" if scene is None else f"{name_of(scene)}: "
        return HoikitError(f"{self.path or 'standard output'}: {image}{cause}")


def from_numpy(value: Any) -> Any:
    with suppress(AttributeError):
        return value.tolist()
    raise TypeError(f"a scene cannot hold a {type(value).__name__}")


def json_array(records: Iterable[Any]) -> Iterator[bytes]:
    """A JSON array, streamed with one record a line. NaN becomes null."""
    encoder, separator = msgspec.json.Encoder(enc_hook=from_numpy), b"\n"
    yield b"["
    for record in records:
        yield separator + encoder.encode(record)
        separator = b",\n"
    yield b"\n]\n"
