"""Events as a table, and as a picture."""

import codecs
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from hoikit.apps.video.events import Event
from hoikit.data import streams
from hoikit.data.formats.flat import table
from hoikit.data.target import json_array
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.outputs import Kind
from hoikit.plots import new_plot, save_plot

MOST_ROWS = 60  # of a timeline


def is_json(path: PathLike) -> bool:
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".json"):
        raise HoikitError(f"{path}: the name of an events file must end with .csv or .json")
    return suffix == ".json"


def _holds_events(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(8192).removeprefix(codecs.BOM_UTF8)
    return bool(re.match(rb'video,person_track,|\[\n(\]\n$|\{"video":.*,"person_track":)', start))


EVENTS = Kind("events file", _holds_events)


def _cells(event: Event) -> Iterable[object]:
    box = event.box and " ".join(f"{value:g}" for value in event.box)
    return (msgspec.structs.asdict(event) | {"box": box}).values()


def write_events(events: Iterable[Event], path: PathLike | None, as_json: bool = False) -> None:
    """CSV or JSON by the name's ending, or to standard output (None)."""
    as_json = as_json if path is None else is_json(path)
    rows = table(Event.__struct_fields__, map(_cells, events), path is not None)
    streams.save(json_array(events) if as_json else rows, path)


def draw_timeline(events: Sequence[Event], path: PathLike) -> None:
    """A row for each person and phrase or class; the longest rows, if there are too many."""
    rows: dict[str, list[Event]] = {}
    several = len({event.video for event in events}) > 1
    for e in sorted(events, key=lambda e: (e.video, e.start, e.person_track or 0)):
        video = f"{Path(e.video).name}: " if several else ""
        who = f"person {e.person_track} " if e.person_track else ""
        rows.setdefault(f"{video}{who}{e.text}", []).append(e)
    longest = sorted(rows, key=lambda name: sum(e.start - e.end for e in rows[name]))[:MOST_ROWS]
    names = [name for name in rows if name in longest]
    figure, axes = new_plot(9, 1.2 + 0.3 * len(names))
    for place, name in enumerate(names):
        spans = [(e.start, e.end - e.start) for e in rows[name]]
        axes.broken_barh(
            spans, (place - 0.35, 0.7), color=f"C{(rows[name][0].person_track or 7) % 10}"
        )
    axes.set_yticks(range(len(names)), [name[:70] for name in names], parse_math=False)
    axes.set(
        xlabel="seconds", xlim=(0, None), ylim=(max(len(names), 1) - 0.4, -0.6), axisbelow=True
    )
    axes.grid(axis="x", alpha=0.3)
    if len(names) < len(rows) or not rows:
        axes.set_title(f"The longest {len(names)} of {len(rows)}" if rows else "No events")
    save_plot(figure, path)
