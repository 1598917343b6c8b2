"""From each frame's prediction to tracks, and to scores that do not flicker.

At a few looks a second, a walker's boxes need not overlap, which is all that ByteTrack and its kin
go by. So boxes are matched as in Deep SORT (Wojke et al., 2017), by distance and by appearance.
"""

import math

import msgspec
import numpy as np
from PIL import Image

from hoikit import boxes
from hoikit.models.prediction import Prediction
from hoikit.vocabulary import NO_OBJECT

SMOOTHING = 0.2  # seconds in which a score goes 63% of the way to a new value
MEMORY = 1.0  # seconds for which a pair's score is kept
LOST = 5.0  # seconds for which a lost track is kept
NEW_TRACK = 0.5  # the box score that starts one
REACH, SPEED = 0.4, 1.2  # how far a box is likely to move, in its own size: at once, and a second
ALIKE, APPEARANCE = 0.8, 4.0  # the cosine that says nothing, and the weight of the rest
LEAST_AFFINITY = 0.2
SAME_BOX = 0.6  # the IoU above which two boxes of one label are one
CUT, SURPRISE = 0.1, 3.0  # the change in a thumbnail that is a cut, and its ratio to the usual


class Track(msgspec.Struct, array_like=True):
    number: int
    label: str
    box: list[float]
    time: float
    velocity: tuple[float, ...] = (0.0, 0.0)  # of its centre
    embedding: bytes = b""  # a moving average, in float16


class Tracker(msgspec.Struct, array_like=True):
    """Its fields are its whole state, which a job stores to resume from."""

    tracks: list[Track] = []
    count: int = 0
    thumbnail: list[int] = []
    change: float = 0.0
    time: float = 0.0
    scores: dict[tuple[int, str, int], tuple[float, float]] = {}  # each pair's, and its time

    def __call__(
        self, picture: Image.Image, now: float, found: Prediction
    ) -> tuple[Prediction, np.ndarray]:
        """The prediction with smoothed scores, and each box's track, or 0."""
        found, used = _merged(found)
        cut, tracks = self._is_cut(picture, now), np.zeros(len(found.boxes) + 1, np.int64)
        self.tracks = [track for track in self.tracks if now - track.time <= LOST]
        tracks[NO_OBJECT] = NO_OBJECT
        for label in np.unique(found.labels[used]).tolist():
            rows = used[found.labels[used] == label]
            tracks[rows] = self._follow(label, found, rows, now, cut)
        if cut:
            self.tracks = [track for track in self.tracks if track.time == now]

        scores, ends, names = found.scores.astype(np.float64), tracks[found.pairs], _names(found)
        for row in np.flatnonzero(ends.all(1)).tolist():
            key = int(ends[row, 0]), str(names[row]), int(ends[row, 1])
            before, then = self.scores.get(key, (scores[row], now))
            scores[row] += (before - scores[row]) * math.exp((then - now) / SMOOTHING)
            self.scores[key] = float(scores[row]), now
        self.scores = {key: last for key, last in self.scores.items() if now - last[1] <= MEMORY}
        return found._replace(scores=scores), tracks[:-1]

    def _follow(
        self, label: str, found: Prediction, rows: np.ndarray, now: float, cut: bool
    ) -> np.ndarray:
        """Confident boxes choose first, and only they start tracks."""
        from scipy.optimize import linear_sum_assignment

        xyxy, numbers = found.boxes[rows].astype(float), np.zeros(len(rows), np.int64)
        looks = None if found.embeddings is None or label != "person" else found.embeddings[rows]
        tracks = [track for track in self.tracks if track.label == label]
        affinities = np.reshape(
            [_affinity(t, xyxy, looks, now, cut) for t in tracks], (-1, len(rows))
        )
        whole = (
            np.ones(len(rows), bool)
            if looks is None
            else _whole(xyxy, looks, found.box_scores[rows])
        )
        confident = whole & (found.box_scores[rows] >= NEW_TRACK)
        if len(tracks) == confident.sum() == 1 and label == "person" and not cut:
            affinities += (
                2 * LEAST_AFFINITY
            )  # the one person is the same, unless they look different
        for turn in (confident, whole & ~confident):
            gains = (affinities - LEAST_AFFINITY).clip(min=0) * turn
            for index, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
                if gains[index, column]:
                    _update(
                        tracks[index], xyxy[column], None if looks is None else looks[column], now
                    )
                    numbers[column], affinities[index] = tracks[index].number, 0
        for column in np.flatnonzero(confident & (numbers == 0)).tolist():
            self.count = numbers[column] = self.count + 1
            self.tracks.append(track := Track(self.count, label, xyxy[column].tolist(), now))
            _update(track, xyxy[column], None if looks is None else looks[column], now)
        return numbers

    def _is_cut(self, picture: Image.Image, now: float) -> bool:
        thumbnail = np.asarray(picture.resize((8, 8), Image.Resampling.BOX)).ravel()
        before, self.thumbnail = self.thumbnail, thumbnail.tolist()
        change = float(np.abs(np.subtract(before, thumbnail)).mean() / 255) if before else 0.0
        elapsed, self.time = min(now - self.time, 0.5), now  # more changes in more time
        cut = change > max(CUT * (1 + 2 * elapsed), SURPRISE * self.change)
        self.change += (min(change, 2 * CUT) - self.change) / 4
        return cut


def _affinity(
    track: Track, xyxy: np.ndarray, looks: np.ndarray | None, now: float, cut: bool
) -> np.ndarray:
    """(N,) about 1 for a box that is where the track should be. A cut leaves only appearance."""
    box, elapsed = np.array(track.box), now - track.time
    expected = boxes.centre(box) + np.multiply(track.velocity, min(elapsed, 1))
    own, areas = boxes.area(box) + 1e-6, boxes.area(xyxy) + 1e-6
    distances = (
        np.linalg.norm(boxes.centre(xyxy) - expected, axis=1) / np.maximum(own, areas) ** 0.5
    )
    spread, ratios = REACH + SPEED * min(elapsed, 1), np.minimum(own / areas, areas / own)
    nearness = (np.exp(-((distances / spread) ** 2)) * ratios**0.25 + boxes.iou(box, xyxy)) / 2
    if looks is None or not track.embedding:
        return nearness * (not cut)
    cosines = (looks.astype(np.float32) * np.frombuffer(track.embedding, np.float16)).sum(1)
    # A glimpse of a person does not look like the whole, so a difference then says little.
    return nearness * (not cut) + APPEARANCE * (cosines - ALIKE) * np.where(
        cosines > ALIKE, 1, ratios
    )


def _update(track: Track, box: np.ndarray, look: np.ndarray | None, now: float) -> None:
    if (elapsed := now - track.time) > 0:
        moved = (boxes.centre(box) - boxes.centre(np.array(track.box))) / elapsed
        share = 1 - math.exp(-elapsed / MEMORY)
        track.velocity = tuple((share * moved + (1 - share) * np.array(track.velocity)).tolist())
    if look is not None:
        before = np.frombuffer(track.embedding, np.float16) if track.embedding else look
        mean = look + (before.astype(np.float32) - look) * math.exp(-elapsed / MEMORY)
        track.embedding = (mean / np.linalg.norm(mean)).astype(np.float16).tobytes()
    track.box, track.time = box.tolist(), now


def _whole(xyxy: np.ndarray, looks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(N,) False for a less certain repeat of a person, who is boxed whole and in part."""
    areas, weaker = boxes.area(xyxy), np.minimum.outer(scores, scores)
    nested = boxes.intersection(xyxy[:, None], xyxy) > 0.8 * np.minimum.outer(areas, areas)
    cosines = np.einsum("ae,be->ab", looks, looks, dtype=float)
    kept = boxes.suppress(nested & (cosines > np.interp(weaker, [0.85, 1], [0.5, 0.95])), scores)
    return np.isin(np.arange(len(xyxy)), kept)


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
