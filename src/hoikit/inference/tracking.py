"""From each frame's prediction to tracks, and to scores that do not flicker."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from hoikit import boxes
from hoikit.errors import HoikitError, first_line
from hoikit.models.prediction import Prediction
from hoikit.video import Frame
from hoikit.vocabulary import NO_OBJECT

SMOOTHING = 0.2  # seconds in which a score goes 63% of the way to a new value
MEMORY = 1.0  # seconds for which a pair's score is kept
LOST_FRAMES = 30  # of those looked at, for which a lost track is kept
NEW_TRACK = 0.5  # the box score that starts one
SAME_BOX = 0.6  # the IoU above which two boxes of one label are one
CUT, SURPRISE = 0.1, 3.0  # the change in a thumbnail that is a cut, and its ratio to the usual


class Sighting(msgspec.Struct, array_like=True):
    """All that a frame's tracks depend on, so that a resumed job can find them again."""

    cut: bool
    boxes: list[list[float]]
    labels: list[str]
    scores: list[float]


class Memory(msgspec.Struct, array_like=True):
    """The rest of a tracker's state."""

    thumbnail: list[int] = []
    change: float = 0.0
    scores: dict[tuple[int, str, int], tuple[float, float]] = {}  # each pair's, and its time


class Tracker:
    """Roboflow's ByteTrack, one for each label. A cut between shots ends every track."""

    def __init__(self, past: Iterable[Sighting] = (), memory: Memory | None = None) -> None:
        try:
            import supervision
            import trackers
        except ImportError as error:
            raise HoikitError(
                f"the tracker cannot load: {first_line(error)}; its OpenCV needs the system's "
                "libGL and GLib (on Debian: apt install libgl1 libglib2.0-0)"
            ) from error
        self._detections, self._numbers = supervision.Detections, itertools.count(1)
        self._new = lambda: trackers.ByteTrackTracker(
            lost_track_buffer=LOST_FRAMES,
            track_activation_threshold=NEW_TRACK,
            high_conf_det_threshold=NEW_TRACK,
            minimum_consecutive_frames=1,
        )
        self._forget()
        for sighting in past:
            self._assign(sighting)
        self.memory, self.sighting = memory or Memory(), Sighting(False, [], [], [])

    def _forget(self) -> None:
        self._trackers: dict[str, Any] = defaultdict(self._new)
        self._ids: dict[Any, int] = {}  # each living tracklet's number

    def __call__(self, frame: Frame, found: Prediction) -> tuple[Prediction, np.ndarray]:
        """The prediction with smoothed scores, and each box's track, or 0."""
        found, used = _merged(found)
        seen = (column[used].tolist() for column in (found.boxes, found.labels, found.box_scores))
        self.sighting = Sighting(self._is_cut(frame.photo.pixels), *seen)
        tracks = np.zeros(len(found.boxes) + 1, np.int64)
        tracks[used], tracks[NO_OBJECT] = self._assign(self.sighting), NO_OBJECT

        known = {} if self.sighting.cut else self.memory.scores
        scores, ends = found.scores.astype(np.float64), tracks[found.pairs]
        names = _names(found)
        for row in np.flatnonzero(ends.all(1)).tolist():
            key = int(ends[row, 0]), str(names[row]), int(ends[row, 1])
            before, then = known.get(key, (scores[row], frame.time))
            scores[row] += (before - scores[row]) * math.exp((then - frame.time) / SMOOTHING)
            known[key] = float(scores[row]), frame.time
        self.memory.scores = {k: v for k, v in known.items() if frame.time - v[1] <= MEMORY}
        return found._replace(scores=scores), tracks[:-1]

    def _assign(self, sighting: Sighting) -> np.ndarray:
        if sighting.cut:
            self._forget()
        xyxy, scores = np.reshape(sighting.boxes, (-1, 4)), np.array(sighting.scores)
        labels, tracks = np.array(sighting.labels, str), np.zeros(len(scores), np.int64)
        for label in sorted({*sighting.labels, *self._trackers}):
            rows = labels == label
            if self._trackers[label].tracks or (scores[rows] >= NEW_TRACK).any():
                tracks[rows] = self._follow(label, xyxy[rows], scores[rows])
        living = {label: each for label, each in self._trackers.items() if each.tracks}
        self._trackers = defaultdict(self._new, living)
        self._ids = {
            t: self._ids[t] for each in living.values() for t in each.tracks if t in self._ids
        }
        return tracks

    def _follow(self, label: str, xyxy: np.ndarray, scores: np.ndarray) -> np.ndarray:
        tracker, tracks = self._trackers[label], np.zeros(len(xyxy), np.int64)
        known = set(tracker.tracks)
        # It counts frames, not seconds, so that a stride or a slow processor loses no track.
        rows = {"row": np.arange(len(xyxy))}
        found = tracker.update(self._detections(xyxy.astype(float), confidence=scores, data=rows))
        by_id = {tracklet.tracker_id: tracklet for tracklet in tracker.tracks}
        # ByteTrack names a track only at its second frame. The new ones come last, in order.
        fresh = iter(tracklet for tracklet in tracker.tracks if tracklet not in known)
        for row, number in zip(found.data.get("row", ()), found.tracker_id, strict=True):
            tracklet = by_id.get(number) if number >= 0 else None
            if number < 0 and scores[row] >= NEW_TRACK:
                tracklet = next(fresh, None)
            if tracklet is not None:
                tracks[row] = self._ids[tracklet] = self._ids.get(tracklet) or next(self._numbers)
        return tracks

    def _is_cut(self, picture: Image.Image) -> bool:
        memory = self.memory
        thumbnail = np.asarray(picture.resize((8, 8), Image.Resampling.BOX)).ravel()
        before, memory.thumbnail = memory.thumbnail, thumbnail.tolist()
        change = float(np.abs(np.subtract(before, thumbnail)).mean() / 255) if before else 0.0
        cut = change > max(CUT, SURPRISE * memory.change)
        memory.change += (min(change, 2 * CUT) - memory.change) / 4
        return cut


def _names(found: Prediction) -> np.ndarray:
    return found.verbs if found.phrases is None else found.phrases


def _merged(found: Prediction) -> tuple[Prediction, np.ndarray]:
    """Point each pair at the best of its boxes' twins, as PhraseHOI boxes a person for each pair.

    Also returns the boxes that are left.
    """
    used = np.unique(found.pairs[found.pairs != NO_OBJECT])
    xyxy, labels = found.boxes[used], found.labels[used]
    twins = (boxes.iou(xyxy[:, None], xyxy) > SAME_BOX) & (labels[:, None] == labels)
    np.fill_diagonal(twins, True)
    kept = boxes.suppress(twins, found.box_scores[used])
    if len(kept) == len(used):
        return found, used
    best = np.full(len(found.boxes) + 1, NO_OBJECT)
    best[used] = used[kept[twins[kept].argmax(0)]]
    pairs, order = best[found.pairs], np.argsort(-found.scores, kind="stable")
    order = order[pairs[order, 0] != pairs[order, 1]]
    keys = np.column_stack([pairs, np.unique(_names(found), return_inverse=True)[1]])[order]
    rows = order[np.unique(keys, axis=0, return_index=True)[1]]
    return found._replace(pairs=pairs).where(rows), np.sort(used[kept])
