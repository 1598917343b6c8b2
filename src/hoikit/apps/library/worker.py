"""The one thread that does a library's long work, the most wanted first."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hoikit.apps.search.index import Index, Steps
from hoikit.apps.search.ranking import Ranking
from hoikit.errors import HoikitError, first_line

RESCAN, REPLAN = 10.0, 5.0  # the least seconds between two
REST = 20  # and at least so many times as long as the last one took


class Worker:
    """In order: the shortlist of the latest search, the first pass, and all the other entries."""

    def __init__(self, index: Index) -> None:
        self.index, self.problem, self.scanned = index, "", False
        self._wanted: tuple[Ranking, int] | None = None
        self._changed, self._visitors, self._stopped = threading.Condition(), 0, False
        self._steps: dict[str, Steps] = {}
        self._due = dict.fromkeys(("scan", "plan"), 0.0)
        self._planned: tuple[Ranking, int] | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        index.pause = self._give_way

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        self._thread.join()

    def want(self, ranking: Ranking, top: int) -> None:
        with self._changed:
            self._wanted = ranking, top
            self._changed.notify_all()

    def hurry(self) -> None:
        """Look for changed files now."""
        with self._changed:
            self._due["scan"] = 0
            self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the cores to someone who is waiting."""
        with self._changed:
            self._visitors += 1
        try:
            yield
        finally:
            with self._changed:
                self._visitors -= 1
                self._changed.notify_all()

    def _give_way(self) -> None:
        """Only briefly, since the visitor may be extracting features too."""
        with self._changed:
            self._changed.wait_for(lambda: not self._visitors or self._stopped, 0.5)

    def _run(self) -> None:
        with suppress(HoikitError):  # the first search then says why
            self.index.retriever.warm_up()
        while not self._stopped:
            try:
                busy = self._step()
            except Exception as error:  # searching what is indexed must go on
                self.problem, busy = first_line(error), False
                self._due = dict.fromkeys(self._due, time.monotonic() + RESCAN)
                self._steps.clear()
            with self._changed:
                if not busy and not self._stopped and self._wanted == self._planned:
                    self._changed.wait(1)
        for steps in self._steps.values():
            with suppress(HoikitError):
                steps.close()

    def _when_due(self, name: str, least: float, work: Callable[[], None]) -> None:
        if (start := time.monotonic()) >= self._due[name]:
            work()
            self._due[name] = (now := time.monotonic()) + max(least, REST * (now - start))

    def _step(self) -> bool:
        if "first pass" not in self._steps:
            self._when_due("scan", RESCAN, self._scan)
        if self._wanted != self._planned:
            self._planned, self._due["plan"] = self._wanted, 0
            self._steps = {n: steps for n, steps in self._steps.items() if n == "first pass"}
        if self._steps.keys() <= {"first pass"}:
            self._when_due("plan", REPLAN, self._plan)
        for name in ("shortlist", "first pass", "rest"):
            if name in self._steps:
                if next(self._steps[name], True):
                    del self._steps[name]
                    if name != "rest" and not self._steps:
                        self._due["plan"] = 0
                return True
        return False

    def _scan(self) -> None:
        try:
            self.index.scan()
        finally:
            self.scanned = True
        self.problem = ""
        if self.index.waiting:
            self._steps.pop("rest", None)
            self._steps["first pass"] = self.index.summarising()

    def _plan(self) -> None:
        index, idle = self.index, "first pass" not in self._steps
        if self._planned:
            ranking, top = self._planned
            ranking.refresh()
            if shortlist := ranking.plan(top, thorough=False):
                self._steps["shortlist"] = ranking.scoring(shortlist)
            elif idle and (rest := ranking.plan(top, thorough=True)):
                self._steps["rest"] = ranking.scoring(rest)
        elif idle and not index.zero_shot and (rest := index.unextracted(kind := index.kind(None))):
            self._steps["rest"] = (None for _ in index.features(rest, kind))
