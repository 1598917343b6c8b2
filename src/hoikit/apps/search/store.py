"""The index's tables, in SQLite, whose transactions survive a kill and a second process."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from hoikit.cache import cache_folder, stored_folder
from hoikit.errors import HoikitError

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY, path BLOB, stamp TEXT, width INTEGER, height INTEGER,
    x1 INTEGER, y1 INTEGER, x2 INTEGER, y2 INTEGER);
CREATE INDEX IF NOT EXISTS photos_by_path ON photos (path);
CREATE TABLE IF NOT EXISTS features (
    photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE, arrays BLOB);
CREATE TABLE IF NOT EXISTS objects (
    object TEXT, photo INTEGER REFERENCES photos ON DELETE CASCADE,
    scores BLOB, embedding BLOB, pairs BLOB, PRIMARY KEY (object, photo)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS objects_of_photo ON objects (photo);
"""


class Summary(NamedTuple):
    """What one photo shows of one kind of object."""

    scores: bytes  # the best score of each of the model's classes that has this object
    embedding: bytes  # of the likeliest pair
    pairs: bytes  # the boxes of each class's best pair


class Entry(NamedTuple):
    """One view of a photo. Only a panorama has several."""

    width: int
    height: int
    window: tuple[int, int, int, int]
    summaries: Mapping[str | None, Summary]
    features: bytes | None  # all that the model needs to score any phrase


class Store:
    """Paths are relative to the folder, and are stored as bytes since they need not be UTF-8."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder("search") / name
        fresh = not self.path.exists()
        self.path.touch(0o600)  # which also marks it as used
        if fresh and (stored := stored_folder("search") / name) != self.path:  # a read-only cache
            with suppress(OSError):
                shutil.copyfile(stored, self.path)
        self._base = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
        with self._blamed():
            self._base.executescript(_SCHEMA)

    def close(self) -> None:
        self._base.close()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self.close()  # Windows deletes no file that is open
                self.path.unlink(missing_ok=True)
                raise HoikitError(f"{self.path}: was damaged; search again to rebuild it") from None
            raise HoikitError(f"{self.path}: {error}") from None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside the block see no other process's changes."""
        with self._blamed(), self._base:
            self._base.execute("BEGIN")
            yield

    def stamps(self) -> dict[str, str]:
        with self._blamed():
            return {
                os.fsdecode(p): s for p, s in self._base.execute("SELECT path, stamp FROM photos")
            }

    def forget(self, paths: Iterable[str]) -> None:
        with self._blamed(), self._base:
            self._base.executemany(
                "DELETE FROM photos WHERE path = ?", ([os.fsencode(p)] for p in paths)
            )

    def put(self, entries: Iterable[tuple[str, str, Sequence[Entry]]]) -> None:
        """Paths with their stamps and entries: all of them, or none."""
        with self._blamed(), self._base:
            run = self._base.execute
            for path, stamp, views in entries:
                run("DELETE FROM photos WHERE path = ?", [os.fsencode(path)])
                for entry in views:
                    row = os.fsencode(path), stamp, entry.width, entry.height, *entry.window
                    photo = run(
                        "INSERT INTO photos VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row
                    ).lastrowid
                    if entry.features is not None:
                        run("INSERT INTO features VALUES (?, ?)", (photo, entry.features))
                    for name, summary in entry.summaries.items():
                        key = json.dumps(name), photo
                        run("INSERT INTO objects VALUES (?, ?, ?, ?, ?)", (*key, *summary))

    def showing(self, obj: str | None, embeddings: bool) -> list[tuple[int, bytes, bytes]]:
        """Each photo with this object beside a person, its scores and, if asked, its embedding."""
        query = "SELECT photo, scores, iif(?, embedding, x'') FROM objects WHERE object = ?"
        return self._base.execute(query, (embeddings, json.dumps(obj))).fetchall()

    def photo(self, photo: int) -> tuple[str, int, int, list[int]]:
        """Its path and size, and the window that this entry is of."""
        query = "SELECT path, width, height, x1, y1, x2, y2 FROM photos WHERE id = ?"
        path, width, height, *window = self._base.execute(query, [photo]).fetchone()
        return os.fsdecode(path), width, height, window

    def pairs(self, photo: int, obj: str | None) -> bytes:
        query = "SELECT pairs FROM objects WHERE object = ? AND photo = ?"
        return self._base.execute(query, (json.dumps(obj), photo)).fetchone()[0]

    def features(self, photo: int) -> bytes:
        return self._base.execute(
            "SELECT arrays FROM features WHERE photo = ?", [photo]
        ).fetchone()[0]
