"""Open Images' visual relationships: a CSV whose classes are machine ids, and boxes fractions."""

import csv
import logging
from collections.abc import Iterator
from pathlib import Path

from hoikit.data.building import SceneBuilder
from hoikit.data.formats.flat import Row
from hoikit.data.origin import Origin
from hoikit.media import image_size
from hoikit.scene import Scene
from hoikit.tables.delimited import read_rows
from hoikit.vocabulary import normalise

log = logging.getLogger(__name__)

BOXES = [[f"{edge}{end}" for edge in ("xmin", "ymin", "xmax", "ymax")] for end in "12"]
REQUIRED = ["imageid", "labelname1", "labelname2", *BOXES[0], *BOXES[1], "relationshiplabel"]
PEOPLE = "person", "man", "woman", "boy", "girl"
_VERBS = {
    "holds": "hold",
    "wears": "wear",
    "plays": "play",
    "hits": "hit",
    "interacts with": "interact with",
}
# As the downloads are named, and as FiftyOne lays them out.
_TABLES = "*class*descriptions*.csv", "*attributes*.csv", "*classes*.csv", "../metadata/*.csv"
_FOLDERS = "", "validation/", "train/", "test/", "data/"


def name_files(labels: Path) -> list[Path]:
    found = (path for pattern in _TABLES for path in sorted(labels.parent.glob(pattern)))
    return [path for path in found if path.name != "image_ids.csv"]


def _names(labels: Path) -> dict[str, str]:
    """These tables have two columns, and most have no header."""
    names: dict[str, str] = {}
    for path in name_files(labels):
        rows = csv.reader(path.read_text("utf-8-sig", "replace").splitlines())
        names |= {row[0]: normalise(row[1]) for row in rows if len(row) == 2}
    return names


def read(origin: Origin) -> Iterator[Scene]:
    names, builders = _names(Path(origin.path)), dict[str, SceneBuilder | None]()

    def label(row: Row, column: str) -> str:
        if (name := names.get(text := row.text(column), normalise(text))).startswith("/"):
            advice = "put Open Images' class and attribute description files beside it"
            raise row.error(column, f"{text} has no name; {advice}")
        return "person" if name in PEOPLE else name

    for line, cells in read_rows(origin.path, REQUIRED):
        origin.line, row = line, Row(origin, cells | {"image": cells["imageid"]})
        if (image := row.text("image")) not in builders:
            paths = (origin.find(f"{folder}{image}.jpg") for folder in _FOLDERS)
            path = next((path for path in paths if Path(path).is_file()), None)
            builders[image] = SceneBuilder(Scene(path, *image_size(path), [], [])) if path else None
        if not (builder := builders[image]) or label(row, "labelname1") != "person":
            continue
        width, height = builder.scene.width, builder.scene.height
        person, obj = (
            row.instance("box", label(row, f"labelname{n + 1}"), BOXES[n]) for n in (0, 1)
        )
        for each in (person, obj):
            x1, y1, x2, y2 = each.box
            each.box = x1 * width, y1 * height, x2 * width, y2 * height
        verb = normalise(row.text("relationshiplabel"))
        # "is" gives the subject an attribute, such as sit or smile.
        name, thing = (obj.label, None) if verb == "is" else (_VERBS.get(verb, verb), obj)
        builder.add(person, name, thing, row.number("score"))
    origin.line, scenes = 0, [builder.scene for builder in builders.values() if builder]
    if builders and not scenes:
        raise origin.error("its boxes are fractions of photos that are not found; pass --images")
    if absent := len(builders) - len(scenes):
        log.warning("%s", origin.say(f"left out {absent} images whose photos are not there"))
    yield from scenes
