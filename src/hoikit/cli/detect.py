"""hoikit detect"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from hoikit.scene import Scene

Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N, or torch-cpu for float32.")]


def detect(
    inputs: Annotated[list[Path], typer.Argument(help="Images, folders or scene files.")],
    model: Annotated[str, typer.Option(help="duet, or a trained folder.")] = "duet",
    vocabulary: Annotated[
        str | None, typer.Option(help="The classes to score: a name, or a CSV of verb and object.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The least score to keep; 0 for evaluation. Default: the model's own."),
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write scenes to this file.")] = None,
    draw: Annotated[Path | None, typer.Option(help="Save drawings in this folder.")] = None,
    device: Device = "auto",
) -> None:
    """Find interactions. A terminal gets a table; a pipe or a file gets scenes."""
    from hoikit.inference import load
    from hoikit.inference.job import DetectionJob

    job = DetectionJob(inputs, output, draw)
    detector = load(model, device=device, vocabulary=vocabulary, threshold=threshold)
    job.run(detector, _show if sys.stdout.isatty() else None)
    if job.failures:
        raise typer.Exit(1)


def _show(scenes: Iterable["Scene"]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)

    def printable(text: str) -> str:  # a file name must not steer the terminal
        return "".join(letter if letter.isprintable() else "?" for letter in text)

    for scene in scenes:
        table = Table(
            "interaction", Column("score", justify="right"), "person box", "object box",
            box=SIMPLE_HEAD, show_edge=False,
        )  # fmt: skip
        for triplet in scene.triplets():
            places = [
                " ".join(f"{value:.0f}" for value in instance.box) if instance else ""
                for instance in (triplet.person, triplet.object)
            ]
            phrase = printable(str(triplet._replace(score=None)))
            table.add_row(phrase, f"{triplet.score:.2f}", *places)
        with console.capture() as captured:
            console.print(printable(scene.image), style="bold", soft_wrap=True)
            console.print(table if scene.interactions else " no interactions")
        print(captured.get())  # through sys.stdout, which keeps it above the progress bar
