"""hoikit train"""

from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli.options import Device


def train(
    recipe: Annotated[str, typer.Argument(help="A model's name, or a recipe's name or YAML file.")],
    data: Annotated[list[Path], typer.Option(help="One or more files of labelled photos.")],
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
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Change the recipe: key=value.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Train a model."""
    import msgspec

    from hoikit import training

    report = training.train(
        recipe,
        data=data,
        output=output,
        val=val,
        boxes_only=boxes_only or (),
        epochs=epochs,
        resume=resume,
        start=start,
        settings=settings or (),
        device=device,
    )
    print(msgspec.json.format(msgspec.json.encode(report).decode()))
