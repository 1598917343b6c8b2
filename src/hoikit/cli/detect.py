"""hoikit detect"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hoikit.cli.options import Device, printable, show_table

if TYPE_CHECKING:
    from hoikit.scene import Instance, Scene


def detect(
    inputs: Annotated[list[Path], typer.Argument(help="Images, folders or scene files.")],
    model: Annotated[str, typer.Option(help="duet, or a trained folder.")] = "duet",
    vocabulary: Annotated[
        str | None, typer.Option(help="The classes to score: a name, or a CSV of verb and object.")
    ] = None,
    phrase: Annotated[
        list[str] | None, typer.Option(help='Score only these, such as "person feed giraffe".')
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The least score to keep; 0 for evaluation. Default: the model's own."),
    ] = None,
    boxes: Annotated[
        Path | None, typer.Option(help="Your own boxes for these images, in any label format.")
    ] = None,
    branch: Annotated[str | None, typer.Option(help="For a PhraseHOI: hoi or phrase.")] = None,
    output: Annotated[Path | None, typer.Option(help="Write scenes to this file.")] = None,
    draw: Annotated[Path | None, typer.Option(help="Save drawings in this folder.")] = None,
    device: Device = "auto",
) -> None:
    """Find interactions. A terminal gets a table; a pipe or a file gets scenes."""
    from hoikit.inference import load
    from hoikit.inference.job import DetectionJob

    job = DetectionJob(inputs, output, draw, boxes)
    detector = load(
        model,
        device=device,
        vocabulary=vocabulary,
        phrases=phrase,
        threshold=threshold,
        branch=branch,
    )
    job.run(detector, _show if sys.stdout.isatty() else None)
    if job.failures:
        raise typer.Exit(1)


def _show(scenes: Iterable["Scene"]) -> None:
    def place(instance: "Instance | None") -> str:
        return " ".join(f"{value:.0f}" for value in instance.box) if instance else ""

    for scene in scenes:
        print(printable(scene.image) + ("" if scene.interactions else ": no interactions\n"))
        rows = [
            (t._replace(score=None), t.score, place(t.person), place(t.object))
            for t in scene.triplets()
        ]
        if rows:
            show_table(["interaction", "score", "person box", "object box"], rows)
