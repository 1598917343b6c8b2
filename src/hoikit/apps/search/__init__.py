"""Ranking a folder's photos, and the moments of its videos, by a phrase."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from hoikit.apps import Failures, Show
from hoikit.apps.search.index import Index, OnError, find_media
from hoikit.apps.search.ranking import Ranking, check_top
from hoikit.data import predictions_file
from hoikit.drawing.sheet import contact_sheet
from hoikit.errors import HoikitError
from hoikit.files import PathLike, real
from hoikit.inference.detector import Detector
from hoikit.inference.opening import Choices
from hoikit.media import IMAGE_SUFFIXES
from hoikit.outputs import SHEET, Outputs, save_picture
from hoikit.progress import track
from hoikit.scene import Scene
from hoikit.video import Video

__all__ = ["Index", "Ranking", "SearchJob", "search"]

log = logging.getLogger(__name__)


def search(
    phrase: str,
    folder: PathLike,
    *,
    model: PathLike | Detector = "duet",
    detector: PathLike | None = None,
    device: str = "auto",
    preset: str = "default",
    threads: int | None = None,
    top: int = 20,
    threshold: float = 0.0,
    thorough: bool = False,
    on_error: OnError | None = None,
) -> list[Scene]:
    """The photos and video moments that best show the phrase, best first, each with its person.

    The folder's index is brought up to date first. Only the likeliest get a close look, unless it
    is `thorough`. An unreadable file is left out, and its error goes to `on_error`, or to the log.
    """
    _check(folder)
    check_top(top)
    if not isinstance(model, Detector):
        model = Detector(Choices(model, device, detector=detector, preset=preset, threads=threads))
    asked = model.parse(phrase)  # before hours of indexing
    with Index(folder, model, on_error) as index:
        index.scan()
        for _ in track(_once_a_file(index), "Indexing", len(index.waiting)):
            pass
        ranking = Ranking(index, asked)
        planned = ranking.plan(top, thorough or not index.retriever.shortlists)
        for _ in track(ranking.scoring(planned), "Looking closely", len(planned)):
            pass
        ranking.refresh()
        if index.videos_left_out:
            log.warning("%s", index.video_advice)
        close, count = ranking.extracted.sum(), len(ranking.entries)
        advice = "; --thorough looks at the rest" if close < count and not thorough else ""
        log.info("looked closely at %d of %d photos and moments%s", close, count, advice)
        return [result.scene for result in ranking.results(top, threshold) if result.scene]


def _once_a_file(index: Index) -> Iterator[None]:
    left = len(index.waiting)
    for _ in index.summarising():
        if left > (left := len(index.waiting)):
            yield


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
        outputs = Outputs(chain(find_media(folder), choices.files()), overwrite)
        self._write = predictions_file(output, outputs)
        outputs.check(sheet, SHEET)

    def run(self, phrase: str, top: int, least: float, thorough: bool, show: Show | None) -> None:
        model = Detector(self.choices)
        scenes = search(
            phrase,
            self.folder,
            model=model,
            top=top,
            threshold=least,
            thorough=thorough,
            on_error=self.failures,
        )
        if scenes or not self.failures:  # or else any earlier output stands
            (show or self._write)(scenes)
            if self.sheet:
                sheet = contact_sheet(scenes, lambda path, time: Video(path).frame_at(time))
                save_picture(sheet, self.sheet, SHEET)
