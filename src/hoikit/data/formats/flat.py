"""A CSV table with one interaction a row, or a row without a verb for an image with none."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hoikit import tables
from hoikit.data.building import SceneBuilder
from hoikit.data.origin import Origin
from hoikit.data.target import Target
from hoikit.scene import Instance, Scene
from hoikit.tables.delimited import read_rows
from hoikit.vocabulary import normalise

PERSON, OBJECT = ([f"{who}_{c}" for c in ("x1", "y1", "x2", "y2")] for who in ("person", "object"))
REQUIRED = ["image", "verb", "object", *PERSON, *OBJECT]
COLUMNS = [*REQUIRED, "score", "person_score", "object_score", "width", "height"]
COLUMNS += ["frame", "time", "person_track", "object_track", "person_label", "phrase"]

_FORMULA = r"'*[=+\-@\t\r]"
_BLANK = ("", "na", "n/a", "null", "none")


def as_text(text: str) -> str:
    """A cell that a spreadsheet will show, not compute."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def _text(cell: str) -> str:
    return cell[1:] if re.match("'" + _FORMULA, cell) else cell


class Row:
    def __init__(self, origin: Origin, cells: dict[str, str]) -> None:
        self.origin, self.cells = origin, cells

    def error(self, column: str, cause: str) -> Exception:
        return self.origin.error(f"image {self.cells['image']!r}: {column}: {cause}")

    def text(self, column: str) -> str:
        return _text(self.cells.get(column, ""))

    def number(self, column: str) -> float | None:
        cell = self.cells.get(column, "")
        if cell.lower() in _BLANK:
            return None
        digits = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", digits):
            raise self.error(column, f"{cell!r} could be decimals or thousands; use a point")
        if "," in digits and "." in digits:  # the earlier mark groups the thousands
            digits = digits.replace(min(",.", key=digits.index), "")
        try:
            return float(digits.replace(",", ".").removesuffix("%")) / (100 if "%" in digits else 1)
        except ValueError:
            raise self.error(column, f"{cell!r} is not a number") from None

    def whole(self, column: str) -> int | None:
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.error(column, f"{self.cells[column]!r} is not a whole number")
        return None if value is None else int(value)

    def instance(self, who: str, label: str, columns: list[str]) -> Instance:
        xyxy: Any = tuple(map(self.number, columns))
        if None in xyxy or not label:
            raise self.error(columns[xyxy.index(None)] if label else who, "is empty")
        score, track = self.number(f"{who}_score"), self.whole(f"{who}_track")
        return Instance(xyxy, normalise(label), score, track)


def _name_by_id(row: Row) -> None:
    number, classes = row.whole("hoi_id"), tables.hico_classes()
    if number is not None and not 1 <= number <= len(classes):
        raise row.error("hoi_id", f"{number} is not one of HICO-DET's, which run from 1 to 600")
    row.cells["verb"], row.cells["object"] = classes[number - 1] if number else ("", "")


def read(origin: Origin, by_id: bool = False) -> Iterator[Scene]:
    """With `by_id`, HICO-DET's `hoi_id` stands for the verb and the object."""
    required = ["image", "hoi_id", *PERSON, *OBJECT] if by_id else REQUIRED
    builders: dict[tuple[str, int | None], SceneBuilder] = {}  # a sorted table splits its images up
    for line, cells in read_rows(origin.path, required):
        origin.line, row = line, Row(origin, cells)
        if not (image := row.text("image")):
            raise row.error("image", "is empty")
        if by_id:
            _name_by_id(row)
        size, frame = (row.whole("width") or 0, row.whole("height") or 0), row.whole("frame")
        if (image, frame) not in builders:
            scene = Scene(
                (origin.find if by_id else origin.exact)(image),
                *size,
                [],
                [],
                frame,
                row.number("time"),
            )
            builders[image, frame] = SceneBuilder(scene)
        builder = builders[image, frame]
        if any(size) and size != (builder.scene.width, builder.scene.height):
            raise row.error("width", "the size differs from that in the image's first row")
        boxed = [any(cells[column].lower() not in _BLANK for column in c) for c in (PERSON, OBJECT)]
        if verb := row.text("verb"):
            person = row.instance("person", row.text("person_label") or "person", PERSON)
            named = row.text("object").lower() not in _BLANK
            obj = row.instance("object", row.text("object"), OBJECT) if named or boxed[1] else None
            builder.add(person, verb, obj, row.number("score"), row.text("phrase") or None)
        elif any(boxed):
            raise row.error("verb", "is empty, though the row has a box")
    origin.line = 0
    yield from (builder.scene for builder in builders.values())


def table(
    header: Iterable[str], rows: Iterable[Iterable[object]], marked: bool = True
) -> Iterator[bytes]:
    """CSV lines whose text stays text. The mark tells spreadsheets that they are UTF-8."""

    def line(cells: Iterable[object]) -> str:
        text = io.StringIO()
        csv.writer(text).writerow(as_text(c) if isinstance(c, str) else c for c in cells)
        return text.getvalue()

    yield line(header).encode("utf-8-sig" if marked else "utf-8")
    yield from (line(row).encode() for row in rows)


def write(scenes: Iterable[Scene], target: Target) -> Iterator[bytes]:
    rows = (row for scene in scenes for row in _rows(scene, target))
    return table(COLUMNS, (map(row.get, COLUMNS) for row in rows))


def _rows(scene: Scene, target: Target) -> Iterator[dict[str, Any]]:
    shared = {
        "image": target.store(scene.image),
        "width": scene.width or None,
        "height": scene.height or None,
        "frame": scene.frame,
        "time": scene.time,
    }
    for triplet in scene.resolved():
        person, verb, obj, score = triplet
        row: dict[str, Any] = {**shared, "verb": verb, "score": score, "phrase": triplet.phrase}
        for who, columns, instance in (("person", PERSON, person), ("object", OBJECT, obj)):
            if instance:
                row |= zip(columns, instance.box, strict=True)
                row |= {f"{who}_score": instance.score, f"{who}_track": instance.track}
        yield row | {"person_label": person.label, "object": obj and obj.label}
    if not scene.interactions:
        yield shared
