"""Atomic writes and content hashes."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

PathLike = str | os.PathLike[str]


def real(path: PathLike) -> Path:
    """`Path.resolve`, without its exception for a loop of links."""
    return Path(os.path.realpath(path))


def is_stream(path: PathLike) -> bool:
    """Whether this is a pipe or a device, such as /dev/null, and so is never to be replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block succeeds.

    The scratch name ends like `path`, for writers that choose a format by suffix. It is the same
    every time, so what a killed writer left goes with the next write. Writers take turns.
    """
    if is_stream(path):
        yield Path(path)
        return
    from filelock import FileLock

    target = real(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    key = digest(os.fsencode(target.name))[:12]
    scratch, lock = target.with_name(f".{key}.{target.name[-48:]}"), target.with_name(f".{key}")
    with FileLock(lock):
        try:
            remove(scratch)
            if target.is_file():  # or a private file's successor could be read while it is written
                scratch.touch(0o600)
            yield scratch
            if scratch.is_file():  # or a power cut could leave the new name on a short file
                with scratch.open("r+b") as file:
                    os.fsync(file.fileno())
            if target.exists():
                _copy_permissions(target, scratch)
            if target.is_dir() and scratch.is_dir():  # Windows replaces no folder, even if empty
                target.rmdir()
            scratch.replace(target)
        finally:
            remove(scratch)
            with suppress(OSError):  # on Windows, releasing the lock removes it
                lock.unlink()


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)) if os.name == "posix" else ():
        with suppress(OSError):  # only root may give a file away
            os.chown(target, owner, group)
    with suppress(OSError):  # FAT has none
        shutil.copymode(source, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def stamp(path: PathLike) -> str:
    """Changes with the file. The status time also moves when a program puts the other back."""
    status = Path(path).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def file_digest(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest(*values: object) -> str:
    """A stable key for anything that msgspec can encode."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:32]
