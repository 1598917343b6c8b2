"""hoikit events"""

from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli import options
from hoikit.cli.options import Device, Model


def events(
    inputs: Annotated[
        list[str], typer.Argument(help="Videos, folders, a camera, or a scene file.")
    ],
    output: Annotated[Path | None, typer.Option(help="A .csv or .json file.")] = None,
    timeline: Annotated[Path | None, typer.Option(help="A picture: .png, .svg or .pdf.")] = None,
    clips: Annotated[Path | None, typer.Option(help="Save an MP4 of each event here.")] = None,
    draw: options.Draw = None,
    resume: options.Resume = False,
    model: Model = "duet",
    vocabulary: options.Vocabulary = None,
    phrases: options.Phrases = None,
    phrase_file: options.PhraseFile = None,
    threshold: options.Threshold = None,
    rate: Annotated[float | None, typer.Option(help="Looks a second. Default: 2.")] = None,
    stride: Annotated[int | None, typer.Option(min=1, help="Or one frame in this many.")] = None,
    gap: Annotated[float, typer.Option(min=0, help="Bridge pauses up to these seconds.")] = 1.0,
    shortest: Annotated[float, typer.Option(min=0, help="Drop events of fewer seconds.")] = 0.4,
    detector: options.OtherDetector = None,
    preset: options.Preset = "default",
    as_json: options.AsJson = False,
    overwrite: options.Overwrite = False,
    device: Device = "auto",
    threads: options.Threads = None,
) -> None:
    """List who did what in a video, and from when to when."""
    from hoikit.apps.video.job import Report, run_events
    from hoikit.video import Sampling

    report = Report(gap, shortest, output, as_json, timeline, clips)
    sampling = None if stride is None and rate is None else Sampling(stride or 1, rate)
    if run_events(inputs, options.choices(locals()), report, draw, sampling, resume, overwrite):
        raise typer.Exit(1)
