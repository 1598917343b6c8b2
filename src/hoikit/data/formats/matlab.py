"""HICO-DET's MATLAB files as plain values.

SciPy's reader crashes on some damaged files, so it runs in a process of its own.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike
from hoikit.isolation import isolated


class Labels(NamedTuple):
    name: str
    width: int
    height: int
    # Each class id, with its people and its objects by their numbers, and the pairs of numbers.
    classes: list[tuple[int, dict[int, list[float]], dict[int, list[float]], list[list[int]]]]


class Detections(NamedTuple):
    shape: tuple[int, ...]  # classes and images
    cells: np.ndarray  # (N, 2) each row's image and class, in that order
    rows: np.ndarray  # (N, 9) both boxes and the score


def load(path: PathLike, *names: str) -> dict[str, Any]:
    """Those of these variables that the file has."""
    return isolated(f"{path}: is a damaged MATLAB file", _load, Path(path), names)


def load_all(paths: Sequence[Path], *names: str) -> list[dict[str, Any]]:
    return isolated(f"{paths[0].parent}: has a damaged MATLAB file", _load_all, paths, names)


def _load_all(paths: Sequence[Path], names: tuple[str, ...]) -> list[dict[str, Any]]:
    return [_load(path, names) for path in paths]


def _load(path: Path, names: tuple[str, ...]) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            found = loadmat(file, variable_names=names)
    except Exception as error:  # SciPy raises a different type for each kind of damage
        raise HoikitError(f"{path}: is not a MATLAB 5 file: {first_line(error)}") from None
    try:
        return {name: _plain(name, found[name]) for name in names if name in found}
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise HoikitError(f"{path}: is not laid out as HICO-DET's: {first_line(error)}") from None


def _plain(name: str, value: np.ndarray) -> Any:
    """Without the millions of tiny arrays, which would take minutes to pass on."""
    if name.startswith("list_"):
        return [str(cell[0]) for cell in value.ravel()]
    if name.startswith("anno_"):
        return value.T == 1
    if name.startswith("bbox_"):
        return list(map(_labels, value.ravel()))
    flat = value.T.ravel()
    filled = [place for place, cell in enumerate(flat) if cell.size]
    rows = [flat[place][:, np.arange(9)] for place in filled]
    cells = np.column_stack(np.divmod(np.array(filled, int), len(value)))
    table = np.concatenate([np.zeros((0, 9)), *rows])
    return Detections(value.shape, cells.repeat(list(map(len, rows)), 0), table)


def _labels(image: np.void) -> Labels:
    def boxes(structs: np.ndarray) -> dict[int, list[float]]:
        rows = enumerate(structs.ravel(), 1)
        return {n: [float(row[key].item()) for key in ("x1", "y1", "x2", "y2")] for n, row in rows}

    classes = [
        (
            int(entry["id"].item()),
            boxes(entry["bboxhuman"]),
            boxes(entry["bboxobject"]),
            entry["connection"].reshape(-1, 2).tolist(),
        )
        for entry in image["hoi"].ravel()
        if not entry["invis"].item()  # true of the image, but no pair can be seen
    ]
    size = image["size"].ravel()[0]
    return Labels(
        str(image["filename"][0]), int(size["width"].item()), int(size["height"].item()), classes
    )
