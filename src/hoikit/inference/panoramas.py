"""A very long photo as overlapping tiles, since shrunk to a detector's input it shows nothing."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hoikit import boxes
from hoikit.media import Photo
from hoikit.models.prediction import Prediction
from hoikit.vocabulary import NO_OBJECT

LONGEST, LEAST_SIDE = 2.5, 32  # the aspect ratio that needs no tiles, and pixels worth a look
TILE, SHARED, MAX_TILES = 1.6, 0.4, 24  # a tile's aspect ratio, and its share in the next

Window = tuple[int, int, int, int]


def windows(width: int, height: int) -> list[Window]:
    """The whole photo, which alone can show something long, and then any tiles."""
    short, long = sorted((width, height))
    if long <= LONGEST * short or short < LEAST_SIDE:
        return [(0, 0, width, height)]
    count = min(math.ceil((long / short / TILE - SHARED) / (1 - SHARED)), MAX_TILES)
    length = round(long / (count * (1 - SHARED) + SHARED))
    starts = np.linspace(0, long - length, count).round().astype(int).tolist()
    tiles = [
        (0, s, short, s + length) if width < height else (s, 0, s + length, short) for s in starts
    ]
    return [(0, 0, width, height), *tiles]


def views(photo: Photo) -> Iterator[tuple[Window, Photo]]:
    whole, *tiles = windows(photo.width, photo.height)
    yield whole, photo
    for x1, y1, x2, y2 in tiles:
        shown = (np.array([x1, y1, x2, y2]) / photo.scale * (photo.pixels.size * 2)).round()
        yield (x1, y1, x2, y2), Photo(photo.pixels.crop(tuple(shown.tolist())), x2 - x1, y2 - y1)


def tiled(predict: Callable[[Photo], Prediction], photo: Photo) -> Prediction:
    return joined([(window, predict(view)) for window, view in views(photo)])


def joined(parts: Sequence[tuple[Window, Prediction]]) -> Prediction:
    """Each person is answered for by one view, and each object keeps one box."""
    if len(parts) == 1:
        return parts[0][1]
    sizes = [len(found.boxes) for _, found in parts]
    origins, starts = np.repeat(np.arange(len(parts)), sizes), np.cumsum([0, *sizes])
    frames = np.array([window for window, _ in parts], np.float32)[origins]
    local, labels, box_scores = (np.concatenate([f[n] for _, f in parts]) for n in range(3))
    pairs = np.concatenate([
        np.where(found.pairs == NO_OBJECT, NO_OBJECT, found.pairs + start)
        for (_, found), start in zip(parts, starts, strict=False)
    ])  # fmt: skip
    xyxy = local + np.tile(frames[:, :2], 2)

    # A box that a tile's edge cuts is a fragment, and the whole photo's boxes are coarse.
    whole = np.array(parts[0][0])
    margins = np.where(frames == whole, np.inf, np.abs(xyxy - frames)).min(1) / whole[2:].min()
    merit = box_scores * np.where(
        origins == 0, 0.6, np.interp(margins, [0.02, 0.04, 0.3], [0.3, 0.8, 1])
    )
    used = np.unique(pairs[pairs != NO_OBJECT])
    waiting, survivor = used[np.argsort(-merit[used], kind="stable")], np.arange(len(xyxy))
    while len(waiting):
        best, rest = waiting[0], waiting[1:]
        # Two views are compared only where both can see.
        low = np.tile(np.maximum(frames[best, :2], frames[rest, :2]), 2)
        high = np.tile(np.minimum(frames[best, 2:], frames[rest, 2:]), 2)
        same = boxes.iou(xyxy[best].clip(low, high), xyxy[rest].clip(low, high)) > 0.5
        same &= (labels[rest] == labels[best]) & (origins[rest] != origins[best])
        survivor[rest[same]], waiting = best, rest[~same]

    kept = survivor[pairs[:, 0]] == pairs[:, 0]
    pairs = np.append(survivor, NO_OBJECT)[pairs]
    kept &= pairs[:, 0] != pairs[:, 1]
    notes = tuple(dict.fromkeys(note for _, found in parts[1:] for note in found.notes))
    rows = parts[0][1].extended(*(found for _, found in parts[1:]))
    return Prediction(
        xyxy, labels, box_scores, pairs, rows.verbs, rows.scores, notes, rows.phrases
    ).where(kept)
