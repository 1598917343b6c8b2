"""One phrase's order of an index: estimated for every entry, and exact for the best."""

import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hoikit.apps.search.index import Index, Steps
from hoikit.apps.search.moments import distinct
from hoikit.apps.search.store import WHOLE, Entry
from hoikit.errors import HoikitError
from hoikit.inference.panoramas import joined, windows
from hoikit.language.parsing import Phrase
from hoikit.models.prediction import Arrays, Prediction
from hoikit.models.retrieval import Retriever
from hoikit.scene import Scene

MAX_TOP = 10_000
SHORTLIST = 40  # entries that get a close look, or twice the results that are asked for
RESCORED, THOROUGH = 4, 50  # times as many, of those that had one before


class Result(NamedTuple):
    entry: Entry
    score: float
    scene: Scene | None  # None while the score is only an estimate


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise HoikitError(f"top must lie between 1 and {MAX_TOP}, not {top}")


def _best_first(entries: np.ndarray, scores: np.ndarray) -> Iterator[int]:
    return map(int, entries[np.argsort(-scores[entries], kind="stable")])


class Ranking:
    """Its arrays are indexed by entry. One thread may score while others read the results."""

    def __init__(self, index: Index, phrase: Phrase, retriever: Retriever | None = None) -> None:
        self.index, self.kind, retriever = index, index.kind(phrase), retriever or index.retriever
        self._estimate = retriever.estimator(phrase, self.kind.vocabulary)
        self._answer, self._scene = retriever.scorer(phrase), lru_cache(1024)(self._best_scene)
        self._exact: dict[int, float] = {}
        self._estimates = {key: np.zeros(1) for key in (WHOLE, self.kind.key)}
        self._read, self._lock = dict.fromkeys(self._estimates, 0), threading.RLock()
        self.refresh()

    def refresh(self) -> None:
        """Take in what the index has gained."""
        store = self.index.store
        with self._lock:
            self.entries, self._moments = self.index.entries()
            extracted, size = store.extracted(self.kind.key), self.entries.max(initial=0) + 1
            for key, estimates in self._estimates.items():
                for last, entries, data in store.summaries(key, self._read[key]):
                    self._read[key] = last
                    estimates = _grown(estimates, max(size, entries.max() + 1))
                    np.maximum.at(estimates, entries, self._estimate(data))
                self._estimates[key] = _grown(estimates, size)
            self.extracted = np.isin(self.entries, extracted)

    def plan(self, top: int, thorough: bool) -> list[int]:
        """The entries that are still to be scored exactly, the most promising first.

        The shortlist goes by the first pass alone, so the same search makes the same one.
        """
        with self._lock:
            (whole, close), count = self._estimates.values(), max(SHORTLIST, 2 * top)
            peaks = distinct(_best_first(self.entries, whole), whole, self._moments)
            both = chain(islice(peaks, count), islice(_best_first(self.entries, whole), count))
            shortlist = list(dict.fromkeys(both))[:count]
            known = self.entries[self.extracted & (close[self.entries] > 0)]
            peaks = distinct(_best_first(known, close), close, self._moments)
            planned = [*islice(peaks, top), *shortlist, *islice(peaks, count * RESCORED)]
            if thorough:
                planned += islice(_best_first(known, close), count * THOROUGH)
                fresh = self.entries[~self.extracted]
                is_moment = np.isin(fresh, self._moments[:, 0])  # in order, since seeking is slow
                planned += [*_best_first(fresh[~is_moment], whole), *fresh[is_moment].tolist()]
        return [entry for entry in dict.fromkeys(planned) if entry not in self._exact]

    def scoring(self, entries: Iterable[int]) -> Steps:
        """It yields once for each."""
        for number, features in self.index.features(entries, self.kind):
            entry = self.index.store.entry(number)
            found = self._predict(entry, features) if entry and features else None
            with self._lock:
                self._exact[number] = float(found.scores.max(initial=0)) if found else 0.0
            yield

    def _predict(self, entry: Entry, features: list[Arrays]) -> Prediction:
        tiles = windows(entry.width, entry.height)
        return joined(list(zip(tiles, map(self._answer, features), strict=True)))

    def _best_scene(self, entry: Entry) -> Scene | None:
        if not (features := self.index.stored(entry.id, self.kind)):
            return None
        found, image = self._predict(entry, features), str(self.index.folder / entry.name)
        scene = found.where(np.array([found.scores.argmax()])).scene(
            image, entry.width, entry.height
        )
        scene.frame, scene.time = entry.frame, entry.time
        return scene

    def results(self, top: int, least: float = 0, pending: Iterable[int] = ()) -> list[Result]:
        """The best of the exactly scored entries, and of the `pending` ones by their estimates."""
        with self._lock:
            exact, moments, size = dict(self._exact), self._moments, self.entries.max(initial=0) + 1
            scores, close = (each[:size].copy() for each in self._estimates.values())
            scores[self.entries[self.extracted]] = close[self.entries[self.extracted]]
            listed = np.intersect1d(np.array([*exact, *pending], int), self.entries)
        scored = [entry for entry in exact if entry < size]
        scores[scored], results = [exact[entry] for entry in scored], list[Result]()
        for number in distinct(_best_first(listed, scores), scores, moments):
            if len(results) == top or not (score := float(scores[number])) or score < least:
                break
            if (entry := self.index.store.entry(number)) and self.index.path(entry):
                results.append(
                    Result(entry, score, self._scene(entry) if number in exact else None)
                )
        return results


def _grown(values: np.ndarray, size: int) -> np.ndarray:
    return np.pad(values, (0, size - len(values))) if size > len(values) else values
