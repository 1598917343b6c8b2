"""Ranking a folder's photos by a phrase."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

from hoikit.apps import Failures, Show
from hoikit.apps.search.index import Index
from hoikit.data import predictions_file
from hoikit.drawing.sheet import contact_sheet
from hoikit.errors import HoikitError
from hoikit.files import PathLike, real
from hoikit.inference.detector import Detector
from hoikit.inference.opening import Choices
from hoikit.media import IMAGE_SUFFIXES, find_images
from hoikit.outputs import SHEET, Outputs, save_picture
from hoikit.scene import Scene

__all__ = ["Index", "SearchJob", "search"]


def search(
    phrase: str,
    folder: PathLike,
    *,
    model: PathLike | Detector = "duet",
    detector: PathLike | None = None,
    device: str = "auto",
    top: int = 20,
    threshold: float = 0.0,
    on_error: Callable[[HoikitError], object] | None = None,
) -> list[Scene]:
    """The photos that best show the phrase, best first, each with its best pair.

    The folder's index is brought up to date first. An unreadable photo is left out, and its error
    goes to `on_error`, or else to the log.
    """
    _check(folder)
    if not isinstance(model, Detector):
        model = Detector(Choices(model, device, detector=detector))
    with Index(folder, model, model.parse(phrase)) as index:
        index.check_query(top)  # before hours of indexing
        index.update(on_error)
        return index.query(top, threshold)


def _check(folder: PathLike) -> None:
    if not Path(folder).is_dir():
        raise HoikitError(f"{folder}: is not a folder; give the phrase, and then the folder")


class SearchJob:
    """Checks its paths when made, before a folder takes hours to index."""

    def __init__(
        self,
        folder: Path,
        output: Path | None,
        sheet: Path | None,
        overwrite: bool,
        choices: Choices,
    ) -> None:
        _check(folder)
        self.folder, self.sheet, self.choices, self.failures = folder, sheet, choices, Failures()
        if sheet and sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise HoikitError(f"{sheet}: a contact sheet's name must end with .jpg or .png")
        for path in filter(None, (output, sheet)):
            if path.suffix.lower() in IMAGE_SUFFIXES and real(folder) in real(path).parents:
                raise HoikitError(f"{path}: would lie among the photos; write it outside {folder}")
        outputs = Outputs(chain(find_images(folder), choices.files()), overwrite)
        self._write = predictions_file(output, outputs)
        outputs.check(sheet, SHEET)

    def run(self, phrase: str, top: int, least: float, show: Show | None) -> None:
        model = Detector(self.choices)
        scenes = search(
            phrase, self.folder, model=model, top=top, threshold=least, on_error=self.failures
        )
        if scenes or not self.failures:  # or else any earlier output stands
            (show or self._write)(scenes)
            if self.sheet:
                save_picture(contact_sheet(scenes), self.sheet, SHEET)
