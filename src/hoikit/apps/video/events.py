"""From a video's scenes to intervals: who did what to what, and from when to when."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from hoikit.errors import HoikitError
from hoikit.scene import Scene

GAP, SHORTEST = 0.5, 0.4  # seconds


class Event(msgspec.Struct):
    video: str
    person_track: int
    verb: str
    object: str | None
    object_track: int | None
    start: float  # seconds
    end: float  # when the first frame without it begins
    confidence: float  # its mean score
    phrase: str | None = None


@dataclass
class _Open:
    event: Event
    frames: int = 0
    present: bool = True  # in the latest scene


def find_events(
    scenes: Iterable[Scene], *, gap: float = GAP, shortest: float = SHORTEST
) -> Iterator[Event]:
    """Each event once it has ended. Pauses up to `gap` are bridged, and short events dropped."""
    if not (0 <= gap < math.inf and 0 <= shortest < math.inf):
        raise HoikitError(
            f"the gap and the shortest event are seconds from 0, not {gap} and {shortest}"
        )
    running: dict[tuple[object, ...], _Open] = {}

    def advance(now: float, over: bool) -> Iterator[Event]:
        for key, each in list(running.items()):
            if each.present:
                each.event.end, each.present = now, False
            if over or now - each.event.end > gap:
                event = running.pop(key).event
                if event.end - event.start >= shortest - 1e-6:
                    event.start, event.end = round(event.start, 3), round(event.end, 3)
                    event.confidence = round(event.confidence / each.frames, 3)
                    yield event

    video, now, step = None, 0.0, 0.0
    for scene in scenes:
        if scene.time is None:
            raise HoikitError(f"{scene.image}: is a photo, and events need a video")
        if scene.image != video or scene.time < now:
            yield from advance(now + step, over=True)
            video, now = scene.image, scene.time
        step, now = scene.time - now, scene.time
        yield from advance(now, over=False)
        for triplet in scene.resolved():
            person, _, obj, score = triplet
            if person.track is not None and (obj is None or obj.track is not None):
                who = person.track, *triplet.name, obj.track if obj else None
                event = Event(scene.image, *who, now, now, 0.0, triplet.phrase)
                each = running.setdefault((*who, triplet.phrase), _Open(event))
                each.event.confidence += 1 if score is None else score
                each.frames, each.present = each.frames + 1, True
    yield from advance(now + step, over=True)
