"""From each frame's prediction to tracks, and to scores that do not flicker."""

import itertools
import math
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image

from hoikit import boxes
from hoikit.errors import HoikitError, first_line
from hoikit.models.prediction import NO_OBJECT, Prediction
from hoikit.video import Frame

SMOOTHING = 0.2  # seconds in which a score goes 63% of the way to a new value
MEMORY = 1.0  # seconds for which a pair's score is kept
LOST_FRAMES = 30  # of those looked at, for which a lost track is kept
NEW_TRACK = 0.5  # the box score that starts one
SAME_BOX = 0.6  # the IoU above which two boxes of one label are one
CUT, SURPRISE = 0.1, 3.0  # the change in a thumbnail that is a cut, and its ratio to the usual


class Tracker:
    """Roboflow's ByteTrack, one for each label. A cut between shots ends every track."""

    def __init__(self) -> None:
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
        self._thumbnail: np.ndarray | None = None
        self._change = 0.0
        self._forget()

    def _forget(self) -> None:
        self._trackers: dict[str, Any] = defaultdict(self._new)
        self._ids: dict[Any, int] = {}  # each living tracklet's number
        self._scores: dict[tuple[int, str, int], tuple[float, float]] = {}  # score and time

    def __call__(self, frame: Frame, found: Prediction) -> tuple[Prediction, np.ndarray]:
        """The prediction with smoothed scores, and each box's track, or 0."""
        if self._is_cut(frame.photo.pixels):
            self._forget()
        found, used = _merged(found)
        tracks = np.zeros(len(found.boxes) + 1, np.int64)
        tracks[NO_OBJECT] = -1
        for label in sorted({*found.labels[used].tolist(), *self._trackers}):
            rows = used[found.labels[used] == label]
            if self._trackers[label].tracks or (found.box_scores[rows] >= NEW_TRACK).any():
                tracks[rows] = self._follow(label, found.boxes[rows], found.box_scores[rows], frame)
        self._trackers = defaultdict(
            self._new, {k: t for k, t in self._trackers.items() if t.tracks}
        )
        self._ids = {
            t: self._ids[t]
            for each in self._trackers.values()
            for t in each.tracks
            if t in self._ids
        }

        scores, ends = found.scores.astype(np.float64), tracks[found.pairs]
        for row in np.flatnonzero(ends.all(1)).tolist():
            key = int(ends[row, 0]), str(found.verbs[row]), int(ends[row, 1])
            before, then = self._scores.get(key, (scores[row], frame.time))
            scores[row] += (before - scores[row]) * math.exp((then - frame.time) / SMOOTHING)
            self._scores[key] = scores[row], frame.time
        self._scores = {k: v for k, v in self._scores.items() if frame.time - v[1] <= MEMORY}
        return found._replace(scores=scores), tracks[:-1]

    def _follow(
        self, label: str, corners: np.ndarray, scores: np.ndarray, frame: Frame
    ) -> np.ndarray:
        tracker, tracks = self._trackers[label], np.zeros(len(corners), np.int64)
        known = set(tracker.tracks)
        # It counts frames, not seconds, so that a stride or a slow processor loses no track.
        found = tracker.update(
            self._detections(
                corners.astype(float), confidence=scores, data={"row": np.arange(len(corners))}
            )
        )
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
        thumbnail = np.asarray(picture.resize((8, 8), Image.Resampling.BOX)) / 255
        before, self._thumbnail = self._thumbnail, thumbnail
        change = 0.0 if before is None else float(np.abs(thumbnail - before).mean())
        cut = change > max(CUT, SURPRISE * self._change)
        self._change += (min(change, 2 * CUT) - self._change) / 4
        return cut


def _merged(found: Prediction) -> tuple[Prediction, np.ndarray]:
    """Point each pair at the best of its boxes' twins, as PhraseHOI boxes a person for each pair.

    Also returns the boxes that are left.
    """
    used = np.unique(found.pairs[found.pairs != NO_OBJECT])
    corners, labels = found.boxes[used], found.labels[used]
    twins = (boxes.iou(corners[:, None], corners) > SAME_BOX) & (labels[:, None] == labels)
    np.fill_diagonal(twins, True)
    kept = boxes.suppress(twins, found.box_scores[used])
    if len(kept) == len(used):
        return found, used
    best = np.full(len(found.boxes) + 1, NO_OBJECT)
    best[used] = used[kept[twins[kept].argmax(0)]]
    pairs, order = best[found.pairs], np.argsort(-found.scores, kind="stable")
    order = order[pairs[order, 0] != pairs[order, 1]]
    keys = np.column_stack([pairs, np.unique(found.verbs, return_inverse=True)[1]])[order]
    rows = order[np.unique(keys, axis=0, return_index=True)[1]]
    merged = found._replace(pairs=pairs[rows], verbs=found.verbs[rows], scores=found.scores[rows])
    return merged, np.sort(used[kept])
