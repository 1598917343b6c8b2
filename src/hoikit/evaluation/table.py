"""The methods side by side, as a paper has them: CSV, Markdown or LaTeX."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hoikit import tables
from hoikit.data import streams
from hoikit.data.formats import flat
from hoikit.errors import HoikitError
from hoikit.evaluation.remarks import is_shown
from hoikit.files import PathLike
from hoikit.outputs import Kind

MARK = "table made by hoikit"
TEST_IMAGES = {"hico-det": 9658, "v-coco": 4946}
_STARTS = b"method,source,", f"<!-- {MARK}".encode(), f"% {MARK}".encode()
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def _holds_table(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(64).removeprefix(codecs.BOM_UTF8).startswith(_STARTS)


TABLE = Kind("table", _holds_table)


class Row(NamedTuple):
    name: str
    source: str  # of a published row
    figures: Mapping[str, float | None]
    intervals: Mapping[str, list[float] | None]


def check_table(path: PathLike | None, published: bool, protocol: str) -> None:
    if path is not None and Path(path).suffix.lower() not in (".csv", ".md", ".tex"):
        raise HoikitError(f"{path}: a table's name must end with .csv, .md or .tex")
    if published and (path is None or protocol not in TEST_IMAGES):
        raise HoikitError("--published needs --table, and the hico-det or v-coco protocol")


def write_table(path: PathLike, result: Mapping[str, Any], published: bool, split: str) -> None:
    protocol, methods = result["protocol"], result["methods"]
    rows = [Row(name, "", each["figures"], each["intervals"]) for name, each in methods.items()]
    columns = [
        place
        for place, value in rows[0].figures.items()
        if value is not None and is_shown(place) and not place.endswith("recall")
    ]
    variant = f" ({result['variant']})" if "variant" in result else ""
    notes = [
        f"mAP in percent by the {protocol} protocol{variant}, on {result['images']:,} images, "
        "with 95% intervals."
    ]
    if published:
        papers = [row for row in tables.published(protocol) if row.get("split", "") == split]
        rows += [Row(row["method"], row["source"], row["figures"], {}) for row in papers]
        notes.append("Published rows are their papers' own figures, and were not measured here.")
        notes += dict.fromkeys(row["note"] for row in papers if "note" in row)
        if result["images"] != TEST_IMAGES[protocol]:
            notes.append(
                "They are on the whole test set, so they are not comparable with the rest."
            )
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return streams.save(_csv(rows, columns), path)
    lines = (_markdown if suffix == ".md" else _latex)(rows, columns, " ".join(notes))
    streams.save((f"{line}\n".encode(errors="replace") for line in lines), path)


def _csv(rows: Sequence[Row], columns: Sequence[str]) -> Iterator[bytes]:
    def cells(row: Row) -> Iterator[object]:
        yield from (row.name, f"published: {row.source}" if row.source else "measured")
        for place in columns:
            values = row.figures.get(place), *(row.intervals.get(place) or (None, None))
            yield from (value and round(value, 4) for value in values)

    header = [place + end for place in columns for end in ("", " low", " high")]
    return flat.table(["method", "source", *header], map(cells, rows))


def _texts(rows: Sequence[Row], columns: Sequence[str]) -> list[list[str]]:
    def cell(row: Row, place: str) -> str:
        value, span = row.figures.get(place), row.intervals.get(place)
        return ("" if value is None else f"{value:.2f}") + (
            " ({:.2f}, {:.2f})".format(*span) if span else ""
        )

    titles = [re.sub("[._]", " ", place.replace("non_rare", "non-rare")) for place in columns]
    titles = [title.removeprefix("default ").replace("mean", "mAP") for title in titles]
    body = [
        [" ".join(row.name.split()) + f" (published: {row.source})" * bool(row.source)]
        + [cell(row, place) for place in columns]
        for row in rows
    ]
    return [["Method", *(re.sub("^(?!mAP).", lambda m: m[0].upper(), t) for t in titles)], *body]


def _markdown(rows: Sequence[Row], columns: Sequence[str], note: str) -> Iterator[str]:
    header, *body = (
        "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", cell) for cell in cells) + " |"
        for cells in _texts(rows, columns)
    )
    yield from (f"<!-- {MARK} -->", "", header, "|---|" + "---:|" * len(columns), *body, "", note)


def _latex(rows: Sequence[Row], columns: Sequence[str], note: str) -> Iterator[str]:
    """It needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *body = (
        " & ".join(cell.translate(escapes) for cell in cells) + r" \\"
        for cells in _texts(rows, columns)
    )
    measured = sum(not row.source for row in rows)
    yield from (f"% {MARK}", r"\begin{table*}", r"\centering\small")
    yield rf"\caption{{{note.translate(escapes)}}}"
    yield rf"\begin{{tabular}}{{l{'r' * len(columns)}}}"
    for part in filter(None, ([header], body[:measured], body[measured:])):
        yield from (r"\hline", *part)
    yield from (r"\hline", r"\end{tabular}", r"\end{table*}")
