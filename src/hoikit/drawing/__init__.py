"""A scene drawn on its photo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from hoikit import boxes
from hoikit.drawing.canvas import Canvas, Label
from hoikit.drawing.layout import Point, Rectangle, Size, place_labels
from hoikit.drawing.pairs import Pair, ranked_pairs
from hoikit.errors import HoikitError
from hoikit.media import ImageSource, read_photo
from hoikit.outputs import DRAWING
from hoikit.records import Annotations

# One for each pair that can be drawn; all are light enough to carry dark text.
COLOURS = (
    "#ffd43b", "#3bd6ff", "#ff7eb6", "#69e86b", "#ff9838", "#b79bff",
    "#2fe0bd", "#ff6b5e", "#cdf53d", "#74a5ff", "#f07bff", "#e3bf94",
)  # fmt: skip
PERSON_COLOUR = "#ffffff"


class _Figure(NamedTuple):
    """A pair in the picture. Its link runs from `start` to `end`, and its label joins `anchor`."""

    pair: Pair
    label: Label
    start: Point
    end: Point

    @property
    def anchor(self) -> Point:
        return (self.start[0] + self.end[0]) / 2, (self.start[1] + self.end[1]) / 2


def draw(scene: Annotations, image: ImageSource) -> Image.Image:
    """A copy of the image with the scene's best pairs on it, and a count of those left out.

    People are outlined in white. A pair's object, link and label share a colour.
    """
    if isinstance(image, str) and not image:
        raise HoikitError("the scene has no image file; pass the image, as in scene.draw(image)")
    picture = read_photo(image).pixels
    picture.info["comment"] = DRAWING.mark  # which Pillow writes into a JPEG
    pairs = ranked_pairs(scene)
    if not pairs:
        return picture
    canvas = Canvas(picture)
    xyxy = _xyxy(scene, picture.size)
    figures = [_figure(scene, xyxy, *both) for both in zip(pairs, COLOURS, strict=False)]
    places = _arrange(canvas, figures, xyxy, reserved=[])
    if len(places) < len(pairs):
        # Room for the count is kept at its widest, since keeping it can change the count.
        _, widest = _remainder(canvas, len(pairs))
        places = _arrange(canvas, figures, xyxy, reserved=[widest])
    _paint(canvas, figures[: len(places)], places, xyxy)
    if len(places) < len(pairs):
        note, place = _remainder(canvas, len(pairs) - len(places))
        if min(place) >= 0:  # a tiny picture has no room even for this
            canvas.label(note, place)
    return picture


def _xyxy(scene: Annotations, size: Size) -> np.ndarray:
    """(N, 4) boxes in the picture's pixels, cut to its edges."""
    points = np.array([instance.box for instance in scene.instances]).reshape(-1, 2, 2)
    stated = scene.width or size[0], scene.height or size[1]
    return (points * size / stated).clip(0, size).reshape(-1, 4)


def _figure(scene: Annotations, xyxy: np.ndarray, pair: Pair, colour: str) -> _Figure:
    x1, y1, x2, y2 = xyxy[pair.person]
    if pair.object is None:
        top = ((x1 + x2) / 2, y1)
        return _Figure(pair, Label(pair.rows(), "", colour), top, top)
    label = Label(pair.rows(), scene.instances[pair.object].label, colour)
    torso = ((x1 + x2) / 2, max((y1 + y2) / 2, _chin(xyxy[pair.person])))
    return _Figure(pair, label, torso, tuple(boxes.centre(xyxy[pair.object])))


def _chin(person: np.ndarray) -> float:
    """A guess at the y below the face, which fills more of a box the wider that box is."""
    width, height = boxes.size(person)
    return person[1] + min(0.7 * width, 0.8 * height)


def _arrange(
    canvas: Canvas, figures: Sequence[_Figure], xyxy: np.ndarray, reserved: list[Rectangle]
) -> list[Rectangle]:
    """Places for the labels that fit, clear of faces, small objects and the links."""
    avoid = set()
    reach = canvas.em / 2
    for pair, _label, start, end in figures:
        x1, y1, x2, _ = xyxy[pair.person]
        side = (x2 - x1) / 5
        avoid.add((x1 + side, y1, x2 - side, _chin(xyxy[pair.person])))
        along = np.linspace(start, end, 5)
        avoid.update((x - reach, y - reach, x + reach, y + reach) for x, y in along)
        if pair.object is not None and boxes.area(xyxy[pair.object]) < (8 * canvas.em) ** 2:
            avoid.add(tuple(xyxy[pair.object]))
    sizes = [canvas.measure(figure.label) for figure in figures]
    anchors = [figure.anchor for figure in figures]
    return place_labels(sizes, anchors, canvas.image.size, canvas.stroke, sorted(avoid), reserved)


def _remainder(canvas: Canvas, count: int) -> tuple[Label, Rectangle]:
    """The note in the bottom right corner that counts the pairs left out."""
    label = Label([(f"+{count} more", "")], "", PERSON_COLOUR)
    width, height = canvas.measure(label)
    right, bottom = canvas.image.width - canvas.stroke, canvas.image.height - canvas.stroke
    return label, (right - width, bottom - height, right, bottom)


def _paint(
    canvas: Canvas, figures: Sequence[_Figure], places: Sequence[Rectangle], xyxy: np.ndarray
) -> None:
    """Boxes, then links, then labels, so that nothing crosses the text."""
    outlines = {figure.pair.person: PERSON_COLOUR for figure in figures}
    linked = [figure for figure in figures if figure.pair.object is not None]
    for pair, label, _, _ in figures:
        if pair.object is not None:
            outlines.setdefault(pair.object, label.colour)
    for index, colour in outlines.items():
        canvas.box(xyxy[index], colour)
    for figure, (x1, y1, x2, y2) in zip(figures, places, strict=True):
        canvas.line(figure.anchor, ((x1 + x2) / 2, (y1 + y2) / 2), figure.label.colour, weight=0.6)
        canvas.dot(figure.anchor, figure.label.colour, weight=0.6)
    for figure in linked:
        canvas.line(figure.start, figure.end, figure.label.colour)
    for figure in reversed(linked):  # a shared object keeps the colour of its best pair
        canvas.dot(figure.start, PERSON_COLOUR)
        canvas.dot(figure.end, figure.label.colour)
    for figure, place in zip(figures, places, strict=True):
        canvas.label(figure.label, place)
