"""Several drawn scenes on one page."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from hoikit.drawing import draw
from hoikit.drawing.canvas import INK, printable
from hoikit.errors import HoikitError
from hoikit.media import read_photo
from hoikit.records import Annotations

CELL, CAPTION, MARGIN = (400, 300), 24, 8
MOST_SCENES = 400


def contact_sheet(
    scenes: Sequence[Annotations], frame_at: Callable[[str, float], Image.Image]
) -> Image.Image:
    """The scenes in reading order, each above its number and its file's name."""
    if len(scenes) > MOST_SCENES:
        raise HoikitError(f"a contact sheet holds at most {MOST_SCENES} photos")
    columns = max(math.ceil(math.sqrt(len(scenes))), 1)
    across, down = CELL[0] + MARGIN, CELL[1] + CAPTION + MARGIN
    rows = max(math.ceil(len(scenes) / columns), 1)
    sheet = Image.new("RGB", (columns * across + MARGIN, rows * down + MARGIN), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for place, scene in enumerate(scenes):
        x, y = MARGIN + place % columns * across, MARGIN + place // columns * down
        source = scene.image if scene.time is None else frame_at(scene.image, scene.time)
        small = draw(scene, ImageOps.contain(read_photo(source, CELL[0]).pixels, CELL))
        sheet.paste(small, (x + (CELL[0] - small.width) // 2, y + CELL[1] - small.height))
        caption = f"{place + 1}. {printable(Path(scene.image).name)}"
        caption += "" if scene.time is None else f" at {scene.time:.0f} s"
        pen.text((x + CELL[0] / 2, y + CELL[1] + 4), caption, INK, font, "ma")
    if not scenes:
        pen.text((sheet.width / 2, sheet.height / 2), "Nothing found", INK, font, "mm")
    return sheet
