"""Where rebuildable results are kept."""

import logging
import os
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from hoikit.errors import first_line
from hoikit.files import digest

log = logging.getLogger(__name__)

SHAREABLE = "graphs", "words"  # the others tell what a user's photos show, or what was asked


def stored_folder(kind: str) -> Path:
    """Where one kind of result is looked for. `HOIKIT_CACHE` moves them all."""
    return Path(os.environ.get("HOIKIT_CACHE") or user_cache_path("hoikit")) / release() / kind


def cache_folder(kind: str) -> Path:
    """Where it is written: the same folder, or a temporary one if that is read-only."""
    return _writable(stored_folder(kind))


def cache_path(kind: str, name: str) -> Path:
    """An entry where it lies, or else where to write it."""
    stored = stored_folder(kind) / name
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
def _temporary(root: Path, cause: str) -> "tempfile.TemporaryDirectory[str]":
    log.warning("%s: %s, so nothing new is cached; HOIKIT_CACHE names another folder", root, cause)
    return tempfile.TemporaryDirectory(prefix="hoikit-", ignore_cleanup_errors=True)


@cache
def release() -> str:
    """Changes with any library that computes what is cached, so that an upgrade starts afresh."""
    from importlib.metadata import distributions

    names = "hoikit", "openvino", "pillow", "timm", "tokenizers", "torch", "transformers"
    return digest([[found.version for found in distributions(name=name)][:1] for name in names])[:8]
