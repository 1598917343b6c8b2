"""The scene file: JSON Lines, one scene a line, plain or gzipped."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec

from hoikit.data.paths import base_folder, opened_from, stored_in
from hoikit.data.validity import find_fault, name_of
from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, atomic
from hoikit.scene import Scene
from hoikit.vocabulary import normalise

MAX_LINE_BYTES = 64 << 20  # about a million interactions in one scene
_GZIP_MAGIC = b"\x1f\x8b"


def read(path: PathLike) -> Iterator[Scene]:
    # Not strict, because other programs write 640 as 640.0 or "640".
    decoder, folder = msgspec.json.Decoder(Scene, strict=False), base_folder(path)
    for number, line in _lines(path):
        try:
            scene = decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HoikitError(f"{path}: line {number}: {_explain(line, error)}") from None
        if fault := find_fault(scene):
            raise HoikitError(f"{path}: line {number}: {fault}")
        scene.image = opened_from(folder, scene.image)
        for instance in scene.instances:
            instance.label = normalise(instance.label)
        for link in scene.interactions:
            link.verb = normalise(link.verb)
        yield scene


def write(scenes: Iterable[Scene], path: PathLike | None) -> None:
    lines = _encode(scenes, path)
    if path is None:
        for line in lines:
            _print(line)
        return
    if Path(path).is_dir():
        raise HoikitError(f"{path}: is a folder, not a file to write scenes to")
    with atomic(path) as scratch, scratch.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            # No name and no time in the header, so that equal scenes give equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                packed.writelines(lines)
        else:
            file.writelines(lines)


def _lines(path: PathLike) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    number = 0
    try:
        with Path(path).open("rb") as file:
            packed = file.peek(2).startswith(_GZIP_MAGIC)
            with gzip.GzipFile(fileobj=file) if packed else nullcontext(file) as stream:
                while line := stream.readline(MAX_LINE_BYTES + 1):
                    number += 1
                    if len(line) > MAX_LINE_BYTES:
                        limit = f"{MAX_LINE_BYTES >> 20} MiB"
                        raise HoikitError(f"{path}: line {number}: is over the limit of {limit}")
                    # On any line, because joined files keep their byte-order marks.
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise HoikitError(
            f"{path}: line {number + 1}: the gzip data is cut off or damaged"
        ) from None
    except OSError as error:
        raise HoikitError(f"{path}: {first_line(error)}") from None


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


def _encode(scenes: Iterable[Scene], path: PathLike | None) -> Iterator[bytes]:
    encoder, store = msgspec.json.Encoder(enc_hook=_from_numpy), stored_in(base_folder(path))
    place = path or "standard output"
    for scene in scenes:
        if fault := find_fault(scene):  # or NaN would be written as null, which means "no score"
            raise HoikitError(f"{place}: {fault}")
        try:
            line = encoder.encode(msgspec.structs.replace(scene, image=store(scene.image)))
        except UnicodeEncodeError:
            raise HoikitError(f"{place}: {name_of(scene)}: a name is not valid UTF-8") from None
        yield line + b"\n"


def _from_numpy(value: Any) -> Any:
    with suppress(AttributeError):
        return value.tolist()
    raise TypeError(f"a scene cannot hold a {type(value).__name__}")


def _print(line: bytes) -> None:
    """Write UTF-8 whatever the locale, unless standard output takes only text (a notebook)."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(line)
    else:
        sys.stdout.write(line.decode())
    sys.stdout.flush()
