"""The scene file: JSON Lines, one scene a line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from hoikit.data.origin import Origin
from hoikit.data.streams import lines
from hoikit.data.target import Target, from_numpy
from hoikit.data.validity import find_fault
from hoikit.errors import first_line
from hoikit.scene import Scene


def read(origin: Origin) -> Iterator[Scene]:
    # Not strict, because other programs write 640 as 640.0 or "640".
    decoder = msgspec.json.Decoder(Scene, strict=False)
    for number, line in lines(origin.path):
        origin.line = number
        try:
            scene = decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise origin.error(_explain(line, error)) from None
        scene.image = origin.exact(scene.image)
        yield scene


def read_list(origin: Origin, records: list[Any]) -> Iterator[Scene]:
    """Scenes that were saved as one JSON document."""
    for record in records:
        scene = origin.parse(record, Scene, "image")
        scene.image = origin.exact(scene.image)
        yield scene


def write(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder(enc_hook=from_numpy)
    for scene in scenes:
        yield (
            encoder.encode(msgspec.structs.replace(scene, image=target.store(scene.image))) + b"\n"
        )


def _explain(line: bytes, error: Exception) -> str:
    """Why a line is no scene. Python's parser admits NaN, so it can find the image and field."""
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    except (ValueError, RecursionError):
        return f"{first_line(error)}; a scene file has one whole JSON object a line"
    if not isinstance(record, dict):
        return "is not a JSON object; a scene file has one a line"
    try:
        if fault := find_fault(msgspec.convert(record, Scene, strict=False)):
            return fault
    except msgspec.ValidationError as mismatch:
        error = mismatch
    except UnicodeEncodeError:
        return "holds an escape that is not a Unicode character"
    image = f"image {record['image']!r}: " if isinstance(record.get("image"), str) else ""
    return image + first_line(error)
