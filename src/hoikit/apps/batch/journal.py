"""A job's work so far, beside its output, in SQLite, whose transactions survive a kill."""

import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import json, msgpack

from hoikit.errors import HoikitError
from hoikit.files import stamp
from hoikit.inference.tracking import Tracker
from hoikit.outputs import Kind
from hoikit.scene import Scene

log = logging.getLogger(__name__)

_APPLICATION = b"hoik"
# An exclusive lock keeps a second job out, and lets the write-ahead log work on a network drive.
_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA application_id = {int.from_bytes(_APPLICATION)};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS options (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS sources (name BLOB PRIMARY KEY, stamp TEXT, done INTEGER, tracker BLOB);
CREATE TABLE IF NOT EXISTS scenes (source BLOB, scene BLOB);
CREATE INDEX IF NOT EXISTS scenes_of_source ON scenes (source);
"""


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(72)[68:] == _APPLICATION


JOURNAL = Kind("unfinished job", _is_journal)


def journal_path(output: Path, rank: int) -> Path:
    return output.with_name(f"{output.name[-200:]}.partial" + (f"-{rank}" if rank else ""))


def discard(path: Path) -> None:
    for each in (path, path.with_name(f"{path.name}-wal")):
        each.unlink(missing_ok=True)


@contextmanager
def open_journal(path: Path) -> Iterator["Journal"]:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not _is_journal(path):  # the job's checks allowed this
        discard(path)
    path.touch(0o600)
    base = sqlite3.connect(path, timeout=0)
    try:
        base.executescript(_SCHEMA)
        yield Journal(path, base)
    except sqlite3.Error as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        raise HoikitError(f"{path}: {'another job is writing it' if busy else error}") from None
    finally:
        base.close()


class Journal:
    """Sources go by their names. One whose file has changed since is looked at again."""

    def __init__(self, path: Path, base: sqlite3.Connection) -> None:
        self.path, self._base = path, base

    def begin(self, options: Mapping[str, Any], resume: bool) -> None:
        """Keep the work that was done under these very options."""
        now = {name: json.encode(value).decode() for name, value in options.items()}
        before = dict(self._base.execute("SELECT name, value FROM options"))
        changed = next((name for name in now if before.get(name) != now[name]), None)
        if not changed:
            log.info("going on from %s", self.path)
            return
        if before and resume:
            raise HoikitError(
                f"{self.path}: cannot resume with another {changed}; repeat the command as it "
                "was, or leave out --resume to start again"
            )
        if resume:
            log.info("there is no %s to resume, so this starts at the beginning", self.path)
        with self._base:
            for table in ("options", "sources", "scenes"):
                self._base.execute(f"DELETE FROM {table}")
            self._base.executemany("INSERT INTO options VALUES (?, ?)", now.items())

    def is_done(self, source: object) -> bool:
        query = "SELECT stamp, done FROM sources WHERE name = ?"
        known, done = self._base.execute(query, [_name(source)]).fetchone() or (None, False)
        if known is not None and known != _stamp(source):
            with self._base:
                self._base.execute("DELETE FROM sources WHERE name = ?", [_name(source)])
                self._base.execute("DELETE FROM scenes WHERE source = ?", [_name(source)])
            return False
        return bool(done)

    def add(self, source: object, scene: Scene, tracker: Tracker | None = None) -> None:
        """A photo's scene, or a frame's with the tracker that has just seen it."""
        name = _name(source)
        with self._base:
            self._base.execute(
                "INSERT INTO sources VALUES (?, ?, ?, ?) "
                "ON CONFLICT (name) DO UPDATE SET tracker = excluded.tracker",
                (name, _stamp(source), tracker is None, msgpack.encode(tracker)),
            )
            row = name, msgpack.encode(scene)
            self._base.execute("INSERT INTO scenes (source, scene) VALUES (?, ?)", row)

    def finish(self, source: object) -> None:
        with self._base:
            self._base.execute("UPDATE sources SET done = 1 WHERE name = ?", [_name(source)])

    def scenes(self, source: object) -> Iterator[Scene]:
        query = "SELECT scene FROM scenes WHERE source = ? ORDER BY rowid"
        for (packed,) in self._base.execute(query, [_name(source)]):
            yield msgpack.decode(packed, type=Scene)

    def tracker(self, source: object) -> Tracker:
        """As it was after this video's last recorded frame."""
        query = "SELECT tracker FROM sources WHERE name = ?"
        row = self._base.execute(query, [_name(source)]).fetchone()
        return msgpack.decode(row[0], type=Tracker) if row else Tracker()


def _name(source: object) -> bytes:
    return os.fsencode(str(source))


def _stamp(source: object) -> str:
    with suppress(OSError):
        if Path(str(source)).is_file():
            return stamp(str(source))
    return ""
