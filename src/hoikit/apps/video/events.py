"""From a video's scenes to intervals: who did what, and from when to when."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from hoikit.errors import HoikitError
from hoikit.scene import Box, Scene, Triplet

GAP, SHORTEST = 1.0, 0.4  # seconds
EVIDENCE = 0.1  # the excess over a threshold of 0.5, times seconds, that makes an event
SHARE_KEPT = 0.8  # of the threshold that starts an event, for it to go on
OFFLINE = "camera offline"


class Event(msgspec.Struct):
    video: str
    person_track: int | None  # None while a camera is offline
    verb: str
    object: str | None
    object_track: int | None
    start: float  # seconds
    end: float
    confidence: float  # its mean score
    phrase: str | None = None
    peak: float | None = None  # when it scored highest
    box: Box | None = None  # the person's, at that time
    clock: str | None = None  # a camera's time at the start

    @property
    def text(self) -> str:
        return self.phrase or " ".join(filter(None, (self.verb, self.object)))


@dataclass
class _Open:
    event: Event
    present: bool = True  # in the latest scene
    started: bool = False  # its evidence has been enough
    evidence: float = 0.0
    score: float = 0.0  # in the latest scene
    looks: int = 0
    best: float = -1.0
    names: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    objects: Counter[int] = field(default_factory=Counter)

    def add(self, triplet: Triplet, now: float) -> None:
        event, score = self.event, _score(triplet)
        self.present, self.looks, event.confidence = True, self.looks + 1, event.confidence + score
        self.names[triplet.name] += 1
        self.objects.update(
            [triplet.object.track] if triplet.object and triplet.object.track else []
        )
        if score > self.best:
            self.best, event.peak, event.box = score, now, triplet.person.box
        self.score = score

    def weigh(self, seconds: float, threshold: float) -> None:
        """A cumulative sum (CUSUM): a high score needs a moment, and a low one longer."""
        self.evidence = max(self.evidence + (self.score - threshold) * seconds, 0)
        self.started |= self.evidence >= 4 * EVIDENCE * threshold * (1 - threshold) - 1e-9
        self.score = 0.0

    def closed(self) -> Event:
        event = self.event
        if self.names:
            event.verb, event.object = max(self.names, key=lambda n: (bool(n[1]), self.names[n]))
            event.object_track = max(self.objects, key=self.objects.__getitem__, default=None)
            event.confidence = round(event.confidence / self.looks, 3)
        event.start, event.end = round(event.start, 3), math.floor(event.end * 1000 + 0.1) / 1000
        return event


def _score(triplet: Triplet) -> float:
    return 1.0 if triplet.score is None else triplet.score


def _clock(scene: Scene, seconds: float) -> str | None:
    if scene.clock is None:
        return None
    earlier = timedelta(seconds=(scene.time or 0) - seconds)
    return (datetime.fromisoformat(scene.clock) - earlier).isoformat("T", "milliseconds")


def check_durations(gap: float, shortest: float) -> None:
    if not (0 <= gap < math.inf and 0 <= shortest < math.inf):
        raise HoikitError(
            f"the gap and the shortest event are seconds from 0, not {gap} and {shortest}"
        )


def find_events(
    scenes: Iterable[Scene], *, gap: float = GAP, shortest: float = SHORTEST, threshold: float = 0
) -> Iterator[Event]:
    """Each event once it has ended. Pauses up to `gap` are bridged, and short events dropped.

    An event needs scores above `threshold` for long enough, and lasts for as long as they are
    nearly that high. By default, all that the scenes list counts.
    """
    check_durations(gap, shortest)
    running: dict[tuple[object, ...], _Open] = {}

    def advance(edge: float, over: bool) -> Iterator[Event]:
        """What the latest scene had lasts until `edge`."""
        for key, each in list(running.items()):
            each.weigh(edge - since, threshold)
            if each.present:
                each.event.end, each.present = edge, False
            offline = each.event.person_track is None
            if (over and not offline) or edge - each.event.end > gap * (not offline):
                long = each.event.end - each.event.start >= shortest - 1e-6
                long &= each.looks > 1 or not shortest  # one look says nothing of how long
                if running.pop(key).started and (long or offline):
                    yield each.closed()

    def finish(edge: float) -> Iterator[Event]:
        yield from advance(edge, over=True)
        if () in running:
            yield running.pop(()).closed()

    last, then, since, frame_length = None, 0.0, 0.0, 0.0
    for scene in scenes:
        if (now := scene.time) is None:
            raise HoikitError(f"{scene.image}: is a photo, and events need a video")
        if last and (scene.image != last.image or now < then):
            yield from finish(then + frame_length)
            last, frame_length = None, 0.0
        edge = now
        if last:  # a change is dated halfway through the frames that were not looked at
            frames = (scene.frame or 0) - (last.frame or 0)
            frame_length = (now - then) / max(frames, 1)
            edge = then if scene.offline else (then + frame_length + now) / 2
        yield from advance(edge, over=scene.offline)
        last, then, since = scene, now, edge

        if scene.offline:
            event = Event(
                scene.image, None, OFFLINE, None, None, edge, now, 1.0, clock=_clock(scene, edge)
            )
            running.setdefault((), _Open(event, started=True)).present = True
        best: dict[tuple[object, ...], Triplet] = {}
        for triplet in sorted(scene.resolved(), key=_score):
            if triplet.person.track is not None and _score(triplet) >= SHARE_KEPT * threshold:
                best[triplet.person.track, triplet.phrase or triplet.name] = triplet
        for key, triplet in best.items():
            if key not in running:
                who = scene.image, triplet.person.track, *triplet.name, None
                running[key] = _Open(
                    Event(*who, edge, now, 0.0, triplet.phrase, clock=_clock(scene, edge))
                )
            running[key].add(triplet, now)
    if last:
        yield from finish(then + frame_length)
