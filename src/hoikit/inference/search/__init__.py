"""Ranking a folder's photos by a phrase."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hoikit.drawing.sheet import contact_sheet
from hoikit.errors import HoikitError
from hoikit.files import PathLike, atomic, refuse_overwrite
from hoikit.inference.detector import Detector
from hoikit.inference.opening import open_model
from hoikit.inference.search.index import Index
from hoikit.media import IMAGE_SUFFIXES, find_images
from hoikit.scene import Scene

__all__ = ["Index", "check_outputs", "save_sheet", "search"]


def search(
    phrase: str,
    folder: PathLike,
    *,
    model: PathLike | Detector = "duet",
    device: str = "auto",
    top: int = 20,
    threshold: float = 0.0,
    on_error: Callable[[HoikitError], object] | None = None,
) -> list[Scene]:
    """The photos that best show the phrase, best first, each with its best pair.

    The folder's index is brought up to date first. An unreadable photo is left out, and its error
    goes to `on_error`, or else to the log.
    """
    Index.check(folder)
    detector = model if isinstance(model, Detector) else Detector(open_model(model, device))
    with Index(folder, detector) as index:
        index.understand(phrase, top)  # a bad query is refused before hours of indexing
        index.update(on_error)
        return index.query(phrase, top, threshold)


def check_outputs(folder: Path, output: Path | None, sheet: Path | None) -> None:
    if sheet and sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise HoikitError(f"{sheet}: a contact sheet's name must end with .jpg or .png")
    for path in filter(None, (output, sheet)):
        if path.suffix.lower() in IMAGE_SUFFIXES and folder.resolve() in path.resolve().parents:
            raise HoikitError(f"{path}: would lie among the photos; write it outside {folder}")
        if path.exists() and folder.is_dir():
            refuse_overwrite(path, find_images(folder))


def save_sheet(scenes: Sequence[Scene], path: PathLike) -> None:
    """Draw the scenes on one picture."""
    with atomic(path) as scratch:
        contact_sheet(scenes).save(scratch, quality=90)
