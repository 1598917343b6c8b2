"""Charts, through matplotlib's figure objects, which need no window and no global state."""

import warnings
from pathlib import Path
from typing import Any

from hoikit.errors import HoikitError, require
from hoikit.files import PathLike, atomic
from hoikit.outputs import PLOT, Outputs


def new_plot(width: float, height: float) -> tuple[Any, Any]:
    """A figure of this size in inches, and its axes."""
    require("plots", "matplotlib")
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def check_plot(path: PathLike | None, outputs: Outputs) -> None:
    if path is not None:
        _format(path)
        outputs.check(path, PLOT)


def _format(path: PathLike) -> str:
    require("plots", "matplotlib")
    if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise HoikitError(f"{path}: a plot's name must end with .png, .svg or .pdf")
    return kind


def save_plot(figure: Any, path: PathLike) -> None:
    kind = _format(path)
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(scratch, format=kind, metadata={"Title": PLOT.mark})
