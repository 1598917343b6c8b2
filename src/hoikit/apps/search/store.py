"""The index's tables, in SQLite, whose transactions survive a kill and a second process."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from hoikit.cache import cache_folder, stored_folder
from hoikit.errors import HoikitError

PHOTO = -1.0  # in place of a time
WHOLE = ""  # the key of the first pass's summaries
BATCH = 2048  # rows

# Ids are never used twice, so a reader can ask for what came after its last.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, done INTEGER);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER REFERENCES files ON DELETE CASCADE,
    time REAL, frame INTEGER, width INTEGER, height INTEGER, UNIQUE (file, time));
CREATE TABLE IF NOT EXISTS summaries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER REFERENCES entries ON DELETE CASCADE,
    key TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS summaries_of_entry ON summaries (entry);
CREATE TABLE IF NOT EXISTS features (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, key TEXT, arrays BLOB, UNIQUE (entry, key));
"""


class Summarised(NamedTuple):
    """A photo or a moment, after the first pass."""

    time: float
    frame: int | None
    width: int
    height: int
    summaries: Sequence[bytes]  # a panorama has several


class Entry(NamedTuple):
    id: int
    name: str
    stamp: str
    time: float | None  # of a moment in a video
    frame: int | None
    width: int
    height: int


class Store:
    """Names are relative to the folder, and are stored as bytes since they need not be UTF-8."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder("search") / name
        fresh = not self.path.exists()
        self.path.touch(0o600)  # which also marks it as used
        if fresh and (stored := stored_folder("search") / name) != self.path:  # a read-only cache
            with suppress(OSError):
                shutil.copyfile(stored, self.path)
        self._base = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
        self._lock = threading.RLock()
        with self._transaction():
            self._base.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._base.close()

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        try:
            with self._lock, self._base:
                yield self._base.execute
        except sqlite3.DatabaseError as error:
            damaged = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
            if getattr(error, "sqlite_errorcode", None) in damaged:
                self.close()  # Windows deletes no file that is open
                self.path.unlink(missing_ok=True)
                raise HoikitError(f"{self.path}: was damaged; search again to rebuild it") from None
            raise HoikitError(f"{self.path}: {error}") from None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as run:
            return run(query, values).fetchall()

    def stamps(self, done: bool) -> dict[str, str]:
        """Of the files that are indexed to their end, or else of those that are only begun."""
        with self._transaction() as run:
            rows = run("SELECT path, stamp FROM files WHERE done = ?", [done])
            return {os.fsdecode(path): stamp for path, stamp in rows}

    def forget(self, names: Iterable[str]) -> None:
        with self._transaction() as run:
            for name in names:
                run("DELETE FROM files WHERE path = ?", [os.fsencode(name)])

    def put(self, files: Iterable[tuple[str, str, Sequence[Summarised], bool]]) -> None:
        """Each file's name, its stamp, some of its entries, and whether those are its last."""
        with self._transaction() as run:
            for name, stamp, entries, done in files:
                path = os.fsencode(name)
                run("DELETE FROM files WHERE path = ? AND stamp != ?", (path, stamp))
                ((file,),) = run(
                    "INSERT INTO files VALUES (NULL, ?, ?, ?) ON CONFLICT (path) "
                    "DO UPDATE SET done = max(done, excluded.done) RETURNING id",
                    (path, stamp, done),
                )
                for entry in entries:
                    added = run(
                        "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?)",
                        (file, *entry[:4]),
                    )
                    for data in entry.summaries if added.rowcount else ():
                        run(
                            "INSERT INTO summaries VALUES (NULL, ?, ?, ?)",
                            (added.lastrowid, WHOLE, data),
                        )

    def put_features(self, entry: int, key: str, arrays: bytes, summaries: Iterable[bytes]) -> None:
        with self._transaction() as run:
            query = "INSERT OR IGNORE INTO features SELECT id, ?, ? FROM entries WHERE id = ?"
            for data in summaries if run(query, (key, arrays, entry)).rowcount else ():
                run("INSERT INTO summaries VALUES (NULL, ?, ?, ?)", (entry, key, data))

    def features(self, entry: int, key: str) -> bytes | None:
        rows = self._rows("SELECT arrays FROM features WHERE entry = ? AND key = ?", entry, key)
        return rows[0][0] if rows else None

    def summaries(self, key: str, after: int) -> Iterator[tuple[int, np.ndarray, bytes]]:
        """In batches: the last row's id, each row's entry, and their data end to end."""
        query = "SELECT id, entry, data FROM summaries WHERE id > ? AND key = ? ORDER BY id LIMIT ?"
        while rows := self._rows(query, after, key, BATCH):
            ids, entries, data = zip(*rows, strict=True)
            yield (after := ids[-1]), np.array(entries), b"".join(data)

    def _ids(self, query: str, *values: object) -> np.ndarray:
        ((text,),) = self._rows(query, *values)  # one text is several times faster than rows
        return np.fromstring(text or "", np.int64, sep=",")

    def photos(self) -> np.ndarray:
        return self._ids("SELECT group_concat(id) FROM entries WHERE time < 0")

    def extracted(self, key: str) -> np.ndarray:
        return self._ids("SELECT group_concat(entry) FROM features WHERE key = ?", key)

    def counts(self, key: str, with_video: bool) -> tuple[int, int]:
        """Of the entries, and of those with features."""
        ((entries,),) = self._rows("SELECT count(*) FROM entries WHERE ? OR time < 0", with_video)
        ((extracted,),) = self._rows("SELECT count(*) FROM features WHERE key = ?", key)
        return entries, min(entries, extracted)

    def moments(self) -> np.ndarray:
        """(M, 3) each one's entry, file and time, in the order of the last two."""
        rows = self._rows("SELECT id, file, time FROM entries WHERE time >= 0 ORDER BY file, time")
        return np.array(rows, float).reshape(-1, 3)

    def entry(self, number: int) -> Entry | None:
        return next(iter(self._entries("entries.id = ?", number)), None)

    def entries_of(self, name: str) -> list[Entry]:
        return self._entries("path = ?", os.fsencode(name))

    def _entries(self, condition: str, value: object) -> list[Entry]:
        rows = self._rows(
            "SELECT entries.id, path, stamp, iif(time < 0, NULL, time), frame, width, height "
            f"FROM entries JOIN files ON files.id = file WHERE {condition}",
            value,
        )
        return [Entry(number, os.fsdecode(path), *rest) for number, path, *rest in rows]
