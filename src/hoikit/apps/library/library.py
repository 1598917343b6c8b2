"""Searching, marking and teaching one folder, from any number of threads."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from hoikit import boxes
from hoikit.apps.library.marks import Mark, Marks, content_of
from hoikit.apps.library.worker import Worker
from hoikit.apps.search.index import Index
from hoikit.apps.search.ranking import Ranking, Result, check_top
from hoikit.apps.search.store import Entry
from hoikit.errors import HoikitError
from hoikit.files import digest
from hoikit.inference import Detector
from hoikit.inference.panoramas import windows
from hoikit.models.retrieval import Example, Retriever
from hoikit.scene import Box
from hoikit.vocabulary import normalise

GONE = "this file has been moved, changed or deleted"


class Found(NamedTuple):
    results: list[Result]
    marks: list[bool | None]
    pending: int  # entries of the shortlist that have no exact score yet


class Progress(NamedTuple):
    scanned: bool  # whether the folder has been listed yet
    files: int
    waiting: int  # of those, for the first pass
    entries: int
    extracted: int


def public_id(entry: Entry) -> str:
    """It never means another picture, even once the index has been rebuilt."""
    return f"{entry.id}-{digest(entry.name, entry.stamp, entry.time)[:12]}"


class Library:
    def __init__(self, detector: Detector, marks: Marks) -> None:
        self.problems: deque[str] = deque(maxlen=20)
        self.failures, self.detector, self.marks = 0, detector, marks
        self.index = Index(marks.folder, detector, self._report, confined=True)
        self.worker, self._lock = Worker(self.index), threading.RLock()
        self._retriever: Retriever = self.index.retriever
        self._applied: list[Mark] = []
        self._complete = False  # whether each of those found its picture
        self._restored: object = None
        self._rankings = lru_cache(maxsize=4)(self._rank)
        self._content = lru_cache(maxsize=4096)(lambda path, _: content_of(path))
        self._kind = self.index.kind(None)

    def __enter__(self) -> Self:
        self.worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.stop()
        self.index.store.close()

    def _report(self, error: HoikitError) -> None:
        self.failures += 1
        self.problems.append(str(error))

    def progress(self) -> Progress:
        index = self.index
        counts = index.store.counts(self._kind.key, index.with_video)
        files = len(index.files) - index.videos_left_out
        return Progress(self.worker.scanned, files, len(index.waiting), *counts)

    def _rank(self, text: str) -> Ranking:
        return Ranking(self.index, self.detector.parse(text), self._retriever)

    def search(self, text: str, top: int) -> Found:
        """What is known now. The worker goes on with it, so asking again gives better."""
        check_top(top)
        with self._lock, self.worker.paused():
            self._restore()
            ranking = self._rankings(text)
            self._kind, pending = ranking.kind, ranking.plan(top, thorough=False)
            results = ranking.results(top, pending=pending)
        self.worker.want(ranking, top)
        marks = defaultdict[object, list[Mark]](list)
        for mark in self.marks.document.marks:
            if normalise(mark.phrase) == normalise(text):
                marks[mark.content, mark.time].append(mark)

        def verdict(result: Result) -> bool | None:
            if not marks or not result.scene or not (path := self.index.path(result.entry)):
                return None
            mine = marks[self._content(path, result.entry.stamp), result.entry.time]
            same = _same_person(mine, next(result.scene.resolved()).person.box)
            return None if same is None else same.right

        return Found(results, list(map(verdict, results)), len(pending))

    def entry(self, name: str) -> tuple[Entry, Path]:
        """By its public id."""
        number = name.partition("-")[0][:18]  # SQLite's integers have 63 bits
        entry = self.index.store.entry(int(number)) if number.isdecimal() else None
        if entry and public_id(entry) == name and (path := self.index.path(entry)):
            return entry, path
        self.worker.hurry()
        raise LookupError(GONE)

    def mark(self, name: str, text: str, box: Box, right: bool | None) -> None:
        (entry, path), _ = self.entry(name), self.detector.parse(text)
        mark = Mark(text, right, entry.name, content_of(path), entry.time, box)
        with self.marks.changing() as document:
            others = [each for each in document.marks if each.subject[:3] == mark.subject[:3]]
            same = _same_person(others, box)  # another preset boxes them a little otherwise
            document.history.append(replace(mark, box=same.box) if same else mark)

    def undo(self) -> Mark | None:
        with self.marks.changing() as document:
            return document.history.pop() if document.history else None

    def locate(self, marks: Sequence[Mark]) -> list[Entry | None]:
        """Where each one's picture is now: under its old name, or any other."""
        by_size, found = defaultdict[str, list[str]](list), []
        for mark in marks:
            if not (entry := self._among([mark.file], mark)) and not by_size:
                for name, stamp in self.index.files.items():
                    by_size[stamp.partition(" ")[0]].append(name)
            found.append(
                entry or self._among(by_size.get(mark.content.partition(" ")[0], []), mark)
            )
        return found

    def _among(self, names: Sequence[str], mark: Mark) -> Entry | None:
        for entry in (entry for name in names for entry in self.index.store.entries_of(name)):
            path = entry.time == mark.time and self.index.path(entry)
            if path and self._content(path, entry.stamp) == mark.content:
                return entry
        return None

    def teach(self) -> tuple[int, int]:
        """Learn afresh from all the marks. Returns how many were used, and how many not."""
        with self._lock, self.worker.paused():
            marks = self.marks.document.marks
            if not marks and not self.marks.document.taught:
                raise HoikitError("there is nothing to teach yet; mark some results right or wrong")
            used = self._apply(marks)
            with self.marks.changing() as document:
                document.taught = marks
        return used, len(marks) - used

    def _apply(self, marks: list[Mark]) -> int:
        examples = []
        for mark, entry in zip(marks, self.locate(marks), strict=True):
            try:
                phrase = self.detector.parse(mark.phrase)
            except HoikitError:  # it was marked with another model
                continue
            if entry and (
                parts := dict(self.index.features([entry.id], self.index.kind(phrase)))[entry.id]
            ):
                # Of a panorama's views, the last that holds most of the person is a tile.
                tiles = np.array(windows(entry.width, entry.height), float)
                shown = boxes.intersection(tiles, np.array(mark.box)) + np.arange(len(tiles)) / 99
                x1, y1, x2, y2 = mark.box - np.tile(tiles[view := shown.argmax(), :2], 2)
                examples.append(Example(parts[view], phrase, bool(mark.right), (x1, y1, x2, y2)))
        if marks and not examples:
            raise HoikitError("none of the marked files is in the folder any more")
        base = self.index.retriever
        self._retriever, used = base.taught(examples) if examples else (base, 0)
        self._applied, self._complete = marks, len(examples) == len(marks)
        self._rankings.cache_clear()
        return used

    def _restore(self) -> None:
        """What was taught before a restart, and again once a lost index has been rebuilt."""
        taught, settled = self.marks.document.taught, self.worker.scanned and not self.index.waiting
        if taught and self._restored != (state := (taught, settled or self._complete)):
            self._restored = state
            if taught != self._applied or not self._complete:
                with suppress(HoikitError):
                    self._apply(taught)

    def save_model(self, folder: Path) -> None:
        """With all the marks that there are now."""
        with self._lock:
            if self.marks.document.marks != self._applied:
                self.teach()
            self._retriever.save(folder)


def _same_person(marks: Sequence[Mark], box: Box) -> Mark | None:
    return next((m for m in marks if boxes.iou(np.array(m.box), np.array(box)) >= 0.7), None)
