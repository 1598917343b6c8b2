"""Atomic writes, content hashes and the cache folder."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from hoikit.errors import HoikitError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block succeeds.

    The scratch name ends like `path`, for writers that choose a format by suffix.
    """
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/null must not be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name[-48:]}")
    try:
        yield scratch
        if scratch.is_file():  # or a power cut could leave the new name on a short file
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise if `output` is one of `inputs`, under any name."""
    if Path(output).exists():
        for source in inputs:
            if Path(source).exists() and Path(source).samefile(output):
                raise HoikitError(f"{output}: is also an input, so it will not be overwritten")


def cache_folder(kind: str) -> Path:
    """Where one kind of rebuildable result is kept. `HOIKIT_CACHE` moves them all."""
    return Path(os.environ.get("HOIKIT_CACHE") or user_cache_path("hoikit")) / _release() / kind


@cache
def _release() -> str:
    """Changes with any library that computes what is cached, so that an upgrade starts afresh."""
    from importlib.metadata import distributions

    names = "hoikit", "openvino", "pillow", "timm", "tokenizers", "torch", "transformers"
    return digest([[found.version for found in distributions(name=name)][:1] for name in names])[:8]


def file_digest(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest(*values: object) -> str:
    """A stable key for anything that msgspec can encode."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:32]
