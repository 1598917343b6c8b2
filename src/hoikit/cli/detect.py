"""hoikit detect"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hoikit.cli import options
from hoikit.cli.options import Device, printable, show_table

if TYPE_CHECKING:
    from hoikit.scene import Instance, Scene


def detect(
    inputs: Annotated[
        list[str], typer.Argument(help="Images, folders, videos, camera:0, or scene files.")
    ],
    model: options.Model = "duet",
    vocabulary: options.Vocabulary = None,
    phrases: options.Phrases = None,
    phrase_file: options.PhraseFile = None,
    threshold: options.Threshold = None,
    boxes: Annotated[
        Path | None, typer.Option(help="Your own boxes: a label file, or COCO results.")
    ] = None,
    class_ids: Annotated[
        str | None, typer.Option(help="How COCO results number their objects: 1-90, 1-80 or 0-79.")
    ] = None,
    detector: options.OtherDetector = None,
    preset: options.Preset = "default",
    branch: options.Branch = None,
    stride: options.Stride = 1,
    output: Annotated[Path | None, typer.Option(help="Write scenes to this file.")] = None,
    resume: options.Resume = False,
    draw: options.Draw = None,
    overwrite: options.Overwrite = False,
    device: Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Find interactions. A terminal gets a table; a pipe or a file gets scenes."""
    from hoikit.apps.batch.job import DetectionJob
    from hoikit.video import Sampling

    job = DetectionJob(
        inputs, options.choices(locals()), output, draw,
        boxes=boxes, class_ids=class_ids, sampling=Sampling(stride),
        resume=resume, overwrite=overwrite,
    )  # fmt: skip
    job.run(_show if sys.stdout.isatty() else None)
    if job.failures:
        raise typer.Exit(1)


def _show(scenes: Iterable["Scene"]) -> None:
    def place(instance: "Instance | None") -> str:
        return " ".join(f"{value:.0f}" for value in instance.box) if instance else ""

    for scene in scenes:
        when = "" if scene.time is None else f" at {scene.time:.2f} s"
        print(printable(scene.image) + when + ("" if scene.interactions else ": no interactions\n"))
        rows = [(t.text, t.score, place(t.person), place(t.object)) for t in scene.resolved()]
        if rows:
            show_table(["interaction", "score", "person box", "object box"], rows)
