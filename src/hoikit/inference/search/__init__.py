"""Ranking a folder's photos by a phrase."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from hoikit.data import predictions_file
from hoikit.drawing.sheet import contact_sheet
from hoikit.errors import HoikitError
from hoikit.files import PathLike, real
from hoikit.inference.detector import Detector
from hoikit.inference.opening import model_files, open_model
from hoikit.inference.search.index import Index
from hoikit.media import IMAGE_SUFFIXES, find_images
from hoikit.outputs import SHEET, Outputs, save_picture
from hoikit.scene import Scene

__all__ = ["Index", "SearchJob", "search"]

log = logging.getLogger(__name__)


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


class SearchJob:
    """Checks its paths when made, before a folder takes hours to index."""

    def __init__(
        self, folder: Path, output: Path | None, sheet: Path | None, model: str, overwrite: bool
    ) -> None:
        Index.check(folder)
        self.folder, self.sheet, self.model, self.failures = folder, sheet, model, 0
        if sheet and sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise HoikitError(f"{sheet}: a contact sheet's name must end with .jpg or .png")
        for path in filter(None, (output, sheet)):
            if path.suffix.lower() in IMAGE_SUFFIXES and real(folder) in real(path).parents:
                raise HoikitError(f"{path}: would lie among the photos; write it outside {folder}")
        outputs = Outputs(chain(find_images(folder), model_files(model)), overwrite)
        self._write = predictions_file(output, outputs)
        outputs.check(sheet, SHEET)

    def run(
        self, phrase: str, show: Callable[[Sequence[Scene]], None] | None, **options: Any
    ) -> None:
        scenes = search(phrase, self.folder, model=self.model, on_error=self._failed, **options)
        if scenes or not self.failures:  # or else any earlier output stands
            (show or self._write)(scenes)
            if self.sheet:
                save_picture(contact_sheet(scenes), self.sheet, SHEET)

    def _failed(self, error: HoikitError) -> None:
        self.failures += 1
        log.error("%s", error)
