"""Where rebuildable results are kept."""

import logging
import os
import re
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from hoikit.errors import first_line
from hoikit.files import digest, remove

log = logging.getLogger(__name__)

KINDS = "features", "graphs", "search", "sentences", "words"
SHAREABLE = "graphs", "words"  # the others tell what a user's photos show, or what was asked


def root() -> Path:
    return Path(os.environ.get("HOIKIT_CACHE") or user_cache_path("hoikit"))


def stored_folder(kind: str) -> Path:
    """Where one kind of result is looked for."""
    return root() / release() / kind


def cache_folder(kind: str) -> Path:
    """Where it is written: the same folder, or a temporary one if that is read-only."""
    return _writable(stored_folder(kind))


def cache_path(kind: str, name: str) -> Path:
    """An entry where it lies, or else where to write it."""
    stored = stored_folder(kind) / name
    with suppress(OSError):
        os.utime(stored)  # `prune` goes by the last use
    return stored if os.access(stored, os.R_OK) else cache_folder(kind) / name


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(0o777 if folder.name in SHAREABLE else 0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        folder = Path(_temporary(folder.parents[1], first_line(error)).name, folder.name)
        folder.mkdir(exist_ok=True)
    return folder


@cache
def _temporary(home: Path, cause: str) -> "tempfile.TemporaryDirectory[str]":
    log.warning("%s: %s, so nothing new is cached; HOIKIT_CACHE names another folder", home, cause)
    return tempfile.TemporaryDirectory(prefix="hoikit-", ignore_cleanup_errors=True)


class Entry(NamedTuple):
    path: Path
    size: int
    days: float  # since its last use, and infinite for another release's


def entries() -> list[Entry]:
    """Only what lies as hoikit lays it, since `HOIKIT_CACHE` may name a folder of the user's."""
    found = []
    for path in (p for kind in KINDS for p in root().glob(f"{'[0-9a-f]' * 8}/{kind}/*")):
        with suppress(FileNotFoundError):  # another process's scratch
            size = sum(each.lstat().st_size for each in (path, *path.rglob("*")))
            days = max(time.time() - path.lstat().st_mtime, 0) / 86_400
            found.append(Entry(path, size, days if path.parts[-3] == release() else float("inf")))
    return found


def prune(days: float) -> int:
    """Remove other releases' entries, and those unused for so many days. Returns their bytes."""
    stale = [entry for entry in entries() if entry.days >= days]
    for entry in stale:
        remove(entry.path)
    return sum(entry.size for entry in stale)


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """One of our modules' text, and the names that it imports from us."""
    place = Path(__file__).parents[1].joinpath(*module.split("."))
    path = next(filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py")), None)
    text = path.read_text("utf-8") if path else ""
    found = re.findall(r"^ *from (hoikit[\w.]*) import ([\w, ]*)", text, re.MULTILINE)
    return text, [f"{a}.{b}".strip(".") for a, names in found for b in ["", *names.split(", ")]]


@cache
def code_digest(*modules: str) -> str:
    """Changes with these modules' code, and with any of ours that they import."""
    reached = list(modules)
    for module in reached:
        reached += [name for name in _source(module)[1] if name not in (*reached, "hoikit")]
    return digest([_source(module)[0] for module in reached])


@cache
def release() -> str:
    """Changes with any library that computes what is cached, so that an upgrade starts afresh."""
    from importlib.metadata import distributions

    names = "hoikit", "openvino", "pillow", "timm", "tokenizers", "torch", "transformers"
    return digest([[found.version for found in distributions(name=name)][:1] for name in names])[:8]
