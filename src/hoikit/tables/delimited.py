"""Reading a CSV table as people and spreadsheets save it."""

import csv
import os
from collections.abc import Iterator, Sequence
from typing import TextIO

from hoikit.errors import HoikitError, first_line

SEPARATORS = ",;\t|"
HEADER_LINES = 50  # how far down a header may lie, below titles and notes


def read_rows(
    path: str | os.PathLike[str], required: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line number, {column: text}) for each row that is not empty.

    The header is the first line that names every `required` column, which also settles the
    separator. Column names come back in lower case, with `_` between words.
    """
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
            yield from _rows(file, required)
    except UnicodeDecodeError:
        raise HoikitError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (OSError, ValueError) as error:
        raise HoikitError(f"{path}: {first_line(error)}") from None


def _rows(file: TextIO, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    header_line, separator, header = _find_header(file, required)
    for name in required:
        if header.count(name) > 1:
            raise ValueError(f"line {header_line}: more than one column is named '{name}'")
    needed = max(map(header.index, required)) + 1
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = header_line + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise ValueError(f"line {line}: {error}; check its quotes") from None
        if not any(cells) or _names(cells) == header:  # joined files repeat their header
            continue
        if len(cells) < needed or any(cells[len(header) :]):
            raise ValueError(
                f"line {line}: the header has {len(header)} cells separated by {separator!r}, "
                f"but this row has {len(cells)}: {separator.join(cells)[:60]!r}"
            )
        cells += [""] * (len(header) - len(cells))
        yield line, dict(zip(header, cells, strict=False))


def _find_header(file: TextIO, required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number in range(1, HEADER_LINES + 1):
        line = file.readline(csv.field_size_limit())
        for separator in SEPARATORS:
            header = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if set(required) <= set(header):
                return number, separator, header
    raise ValueError(
        f"found no header with the columns {' and '.join(map(repr, required))} in the first "
        f"{HEADER_LINES} lines (separated by commas, semicolons, tabs or bars)"
    )


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]
