"""The bytes of label files, plain or gzipped."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, atomic

MAX_LINE_BYTES = 64 << 20  # about a million interactions in one scene
MAX_DOCUMENT_BYTES = 1 << 30  # three times COCO's largest annotation file


@contextmanager
def opened(path: PathLike) -> Iterator[Any]:
    try:
        with Path(path).open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            with gzip.GzipFile(fileobj=file) if packed else nullcontext(file) as stream:
                yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise HoikitError(f"{path}: the gzip data is cut off or damaged") from None
    except OSError as error:
        raise HoikitError(f"{path}: {first_line(error)}") from None


def lines(path: PathLike) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    number = 0
    with opened(path) as stream:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            number += 1
            if len(line) > MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise HoikitError(f"{path}: line {number}: is over the limit of {limit}")
            # On any line, because joined files keep their byte-order marks.
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, line


def whole(path: PathLike) -> bytes:
    data = b""
    if (size := Path(path).stat().st_size if Path(path).exists() else 0) <= MAX_DOCUMENT_BYTES:
        with opened(path) as stream:
            data = stream.read(MAX_DOCUMENT_BYTES + 1)
    if max(size, len(data)) > MAX_DOCUMENT_BYTES:
        limit = f"{MAX_DOCUMENT_BYTES >> 20} MiB"
        raise HoikitError(f"{path}: is over the limit of {limit}; scene files have no limit")
    return data


def document(path: PathLike) -> Any:
    """A JSON file, through Python's parser, which admits the NaN that Python programs write."""
    try:
        return json.loads(whole(path))
    except (ValueError, RecursionError) as error:
        raise HoikitError(f"{path}: is not valid JSON: {first_line(error)}") from None


def save(chunks: Iterable[bytes], path: PathLike | None) -> None:
    """Stream to a file, which appears only once complete, or to standard output."""
    if path is None:
        for chunk in chunks:
            _print(chunk)
        return
    with atomic(path) as scratch, scratch.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            # No name and no time in the header, so that equal scenes give equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                packed.writelines(chunks)
        else:
            file.writelines(chunks)


def _print(chunk: bytes) -> None:
    """Write UTF-8 whatever the locale, unless standard output takes only text (a notebook)."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(chunk)
    else:
        sys.stdout.write(chunk.decode())
    sys.stdout.flush()
