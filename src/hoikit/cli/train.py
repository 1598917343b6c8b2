"""hoikit train"""

import json
from pathlib import Path
from typing import Annotated

import typer

import hoikit
from hoikit.cli import options
from hoikit.cli.options import Device, OtherDetector


def train(
    recipe: Annotated[str, typer.Argument(help="A model's name, or a recipe's name or YAML file.")],
    data: Annotated[
        list[Path],
        typer.Option(help="Files of labelled photos, or for duet a folder of class folders."),
    ],
    output: Annotated[Path, typer.Option(help="The new model folder.")],
    val: Annotated[Path | None, typer.Option(help="Labels to pick the best epoch with.")] = None,
    boxes_only: Annotated[
        list[Path] | None, typer.Option(help="Labels whose photos you do not have.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the data.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --output.")] = False,
    start: Annotated[
        str | None, typer.Option(help="For duet: a trained folder to start from, or 'scratch'.")
    ] = None,
    detector: OtherDetector = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Change the recipe: key=value.")
    ] = None,
    device: Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train a model."""
    arguments = {name: value for name, value in locals().items() if value is not None}
    print(json.dumps(hoikit.train(**arguments), indent=2, ensure_ascii=False))
