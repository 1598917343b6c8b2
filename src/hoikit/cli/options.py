"""Options and output that several commands share."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N, or torch-cpu for float32.")]


def _limit_libraries(count: int | None) -> int | None:
    """NumPy's BLAS reads this once, on import, and knows no container's quota."""
    from hoikit import cores

    if (limit := count or cores.threads()) < cores.visible():
        os.environ.setdefault("OMP_NUM_THREADS", str(limit))
    return count


Threads = Annotated[
    int | None,
    typer.Option(min=1, callback=_limit_libraries, help="Cores to use. Default: all that it may."),
]
Model = Annotated[str, typer.Option(help="duet, or a trained or exported folder.")]
Vocabulary = Annotated[
    str | None, typer.Option(help="The classes to score: a name, or a CSV of verb and object.")
]
Phrases = Annotated[
    list[str] | None, typer.Option("--phrase", help='Score only these: "wearing a hat".')
]
PhraseFile = Annotated[
    Path | None, typer.Option("--phrases", help="A text file with one phrase a line.")
]
Threshold = Annotated[
    float | None, typer.Option(help="The least score; 0 for evaluation. Default: the model's.")
]
OtherDetector = Annotated[
    str | None, typer.Option(help="Another transformers object detector: a name or a folder.")
]
Preset = Annotated[str, typer.Option(help="fast, default or accurate.")]
Branch = Annotated[str | None, typer.Option(help="For a PhraseHOI: hoi or phrase.")]
Stride = Annotated[int, typer.Option(min=1, help="Look at one video frame in this many.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with a stopped job.")]
Draw = Annotated[Path | None, typer.Option(help="Save drawn photos and videos in this folder.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that is no earlier output of this kind.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
Coco = Annotated[Path | None, typer.Option(help="The COCO instances that V-COCO labels refer to.")]
Images = Annotated[Path | None, typer.Option(help="The photos' folder, if it is not found.")]
ImageLabels = Annotated[Path | None, typer.Option(help="HICO-DET's anno.mat.")]


def choices(given: Mapping[str, Any]) -> Any:
    """Those of a command's parameters that choose the model."""
    from hoikit.inference.opening import Choices

    return Choices(**{name: given[name] for name in Choices._fields if name in given})


def printable(text: str) -> str:
    """Users' text, unable to steer the terminal or to fail its encoding."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    encoding = sys.stdout.encoding or "utf-8"  # a progress bar's stand-in for it has none
    return text.encode(encoding, "backslashreplace").decode(encoding)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column holds names, and the others numbers."""
    from rich.console import Console
    from rich.table import Column, Table

    header = list(map(printable, header))
    numbers = (Column(title, justify="right") for title in header[1:])
    table = Table(Column(header[0], overflow="fold"), *numbers, box=None)
    for row in rows:
        table.add_row(*(f"{c:.2f}" if isinstance(c, float) else printable(str(c)) for c in row))
    console = Console(markup=False, highlight=False, emoji=False)
    with console.capture() as captured:
        console.print(table)
    print(captured.get())  # through sys.stdout, which keeps it above a progress bar
