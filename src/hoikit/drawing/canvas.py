"""Antialiased boxes, links and labels, sized to suit the picture."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hoikit.drawing.layout import Point, Rectangle, Size

INK = "#14171c"
_LONGEST_NAME = 28


class Label(NamedTuple):
    """Rows of left and right text on a colour, above an optional dark footer."""

    rows: Sequence[tuple[str, str]]
    footer: str
    colour: str


class Canvas:
    """Paints on `image` in place. Every length follows from `em`, the size of the type."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.em = max(12, round(0.028 * math.sqrt(image.width * image.height)))
        self.stroke = round(self.em / 6)
        self._edge = max(1, round(self.em / 22))  # a dark rim shows light strokes on light photos
        self._row = round(self.em * 1.25)
        self._padding = round(self.em * 0.4)
        self._font = ImageFont.load_default(self.em)

    def box(self, box: Sequence[float], colour: str) -> None:
        pen = ImageDraw.Draw(self.image, "RGBA")
        x1, y1, x2, y2 = map(round, box)
        x2, y2, edge = max(x1, x2 - 1), max(y1, y2 - 1), self._edge
        rim = (x1 - edge, y1 - edge, x2 + edge, y2 + edge)
        pen.rectangle(rim, outline=INK + "90", width=self.stroke + 2 * edge)
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=self.stroke)

    def line(self, start: Point, end: Point, colour: str, weight: float = 1) -> None:
        width = self.stroke * weight
        for fill, opacity, wide in ((INK, 0x90, width + 2 * self._edge), (colour, 255, width)):
            with self._stencil([start, end], wide, fill) as (pen, points, zoom):
                pen.line(points, opacity, round(wide * zoom))

    def dot(self, centre: Point, colour: str, weight: float = 1) -> None:
        inner = self.em * 0.27 * weight
        for fill, radius in ((INK, inner + self._edge), (colour, inner)):
            with self._stencil([centre], radius, fill) as (pen, points, zoom):
                pen.circle(points, radius * zoom, 255)

    def measure(self, label: Label) -> Size:
        lines = [*label.rows, (label.footer, "")] if label.footer else label.rows
        width = max(
            self._width(left) + (self._width(right) + self.em // 2 if right else 0)
            for left, right in lines
        )
        return width + 2 * self._padding, len(lines) * self._row + 2 * self._edge

    def label(self, label: Label, place: Rectangle) -> None:
        x1, y1, x2, _ = place
        edge = self._edge
        split = y1 + edge + len(label.rows) * self._row
        self._card(place, INK, square_foot=False)
        self._card((x1 + edge, y1 + edge, x2 - edge, split), label.colour, bool(label.footer))
        start, end = x1 + self._padding, x2 - self._padding
        for index, (left, right) in enumerate(label.rows):
            top = y1 + edge + index * self._row
            self._text(left, start, top, INK, "ls")
            self._text(right, end, top, INK, "rs")
        self._text(label.footer, start, split, "white", "ls")

    def _card(self, place: Rectangle, colour: str, square_foot: bool) -> None:
        with self._stencil([place[:2], place[2:]], 0, colour) as (pen, points, zoom):
            x1, y1, x2, y2 = points
            corners = (True, True, not square_foot, not square_foot)
            radius = round(self.em * 0.25 * zoom)
            pen.rounded_rectangle((x1, y1, x2 - 1, y2 - 1), radius, 255, corners=corners)

    def _width(self, text: str) -> int:
        return math.ceil(self._font.getlength(printable(text)))

    def _text(self, text: str, x: int, top: int, colour: str, anchor: str) -> None:
        baseline = top + round(self.em * 0.95)
        ImageDraw.Draw(self.image).text((x, baseline), printable(text), colour, self._font, anchor)

    @contextmanager
    def _stencil(
        self, points: Sequence[Point], margin: float, colour: str
    ) -> Iterator[tuple[ImageDraw.ImageDraw, list[float], int]]:
        """Yield a pen on an enlarged mask, the points on it and its zoom; then paint through it.

        Pillow does not antialias shapes, so they are drawn large and averaged down.
        """
        zoom = min(4, math.ceil(200 / self.em))
        low = np.floor(np.min(points, axis=0) - margin).astype(int) - 1
        high = np.ceil(np.max(points, axis=0) + margin).astype(int) + 1
        mask = Image.new("L", ((high - low) * zoom).tolist())
        yield ImageDraw.Draw(mask), ((np.array(points) - low) * zoom).ravel().tolist(), zoom
        self.image.paste(colour, (*low.tolist(), *high.tolist()), mask.reduce(zoom))


def printable(text: str) -> str:
    """Cut to fit a label, and without accents, which Pillow's own font lacks."""
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
