"""hoikit search"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hoikit.cli import options
from hoikit.cli.options import Device, Model, show_table

if TYPE_CHECKING:
    from hoikit.scene import Scene


def search(
    phrase: Annotated[str, typer.Argument(help='Such as "not wearing a helmet".')],
    folder: Annotated[Path, typer.Argument(help="Photos and videos, with its sub-folders.")],
    top: Annotated[int, typer.Option(min=1, help="How many results to list.")] = 20,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The least score.")] = 0,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Look closely at everything, not just the likeliest.")
    ] = False,
    output: Annotated[Path | None, typer.Option(help="Write the ranked scenes here.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="Save a contact sheet: .jpg or .png.")] = None,
    model: Model = "duet",
    detector: options.OtherDetector = None,
    preset: options.Preset = "default",
    overwrite: options.Overwrite = False,
    device: Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Rank photos and video moments by a phrase. A terminal gets a table; a pipe gets scenes."""
    from hoikit.apps.search import SearchJob

    job = SearchJob(folder, output, sheet, overwrite, options.choices(locals()))
    job.run(phrase, top, threshold, thorough, _show if sys.stdout.isatty() and not output else None)
    if job.failures:
        raise typer.Exit(1)


def _show(scenes: Iterable["Scene"]) -> None:
    def row(scene: "Scene") -> tuple[object, ...]:
        best, when = next(scene.resolved()), "" if scene.time is None else f" at {scene.time:.1f} s"
        return scene.image + when, best.score, " ".join(f"{edge:.0f}" for edge in best.person.box)

    show_table(["result", "score", "person box"], map(row, scenes))
