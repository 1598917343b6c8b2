"""A user's verdicts on results. They are the user's work, so they lie outside the cache."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock
from platformdirs import user_data_path

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, atomic, digest, real
from hoikit.scene import Box
from hoikit.vocabulary import normalise

FORMAT = 1
MAX_MARKS = 100_000
SAMPLE = 1 << 18  # the bytes at each end of a file by which it is known again


class Mark(msgspec.Struct, frozen=True):
    phrase: str
    right: bool | None  # None takes an earlier mark back
    file: str  # relative to the folder, where it was when it was marked
    content: str  # finds the file again once it has moved
    time: float | None  # in a video
    box: Box  # the person's

    @property
    def subject(self) -> tuple[object, ...]:
        """What a later mark must share to replace this one."""
        return normalise(self.phrase), self.content, self.time, self.box


class Document(msgspec.Struct):
    format: int
    folder: str
    history: list[Mark]  # oldest first
    taught: list[Mark]  # those that Teach last applied

    @property
    def marks(self) -> list[Mark]:
        latest = {mark.subject: mark for mark in self.history}
        return [mark for mark in latest.values() if mark.right is not None]


class _Header(msgspec.Struct):
    format: int


def content_of(path: Path) -> str:
    """Its size and a hash of its two ends, which is quick even for a video."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(SAMPLE)
        file.seek(max(size - SAMPLE, 0))
        return f"{size} {hashlib.sha256(start + file.read()).hexdigest()[:24]}"


def default_place(folder: PathLike) -> Path:
    home = Path(os.environ.get("HOIKIT_DATA") or user_data_path("hoikit"))
    return home / "libraries" / digest(os.fsencode(real(folder)))[:16] / "marks.json"


class Marks:
    """Each change reads the file afresh and replaces it whole, so neither a kill nor a second
    server can lose a mark."""

    def __init__(self, folder: PathLike, path: PathLike | None = None) -> None:
        if not Path(folder).is_dir():
            raise HoikitError(f"{folder}: is not a folder")
        self.path, self.folder = Path(path or default_place(folder)), Path(folder)
        self.document = self._read()

    def _read(self) -> Document:
        name = os.fsencode(real(self.folder)).decode(errors="replace")
        try:
            text = self.path.read_text(encoding="utf-8-sig")
            if (format := msgspec.json.decode(text, type=_Header).format) > FORMAT:
                raise HoikitError(f"{self.path}: has format {format}, which needs a newer hoikit")
            return msgspec.json.decode(text, type=Document)
        except FileNotFoundError:
            return Document(FORMAT, name, [], [])
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise HoikitError(f"{self.path}: is no file of marks: {first_line(error)}") from None

    @contextmanager
    def changing(self) -> Iterator[Document]:
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.name}.lock")):
                yield (document := self._read())
                if len(document.history) > MAX_MARKS:
                    raise HoikitError(f"{self.path}: is at the limit of {MAX_MARKS:,} marks")
                with atomic(self.path) as scratch:
                    scratch.write_bytes(msgspec.json.encode(document))
                self.document = document
        except OSError as error:
            raise HoikitError(f"{self.path}: the mark was not saved: {first_line(error)}") from None
