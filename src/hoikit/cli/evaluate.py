"""`hoikit evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer


def evaluate(
    truth: Annotated[Path, typer.Option(metavar="FILE", help="The labelled scenes.")],
    predictions: Annotated[
        Path, typer.Option(metavar="FILE", help="Scenes from `hoikit detect --threshold 0`.")
    ],
    protocol: Annotated[str, typer.Option(metavar="NAME", help="How to score: pair.")] = "pair",
    vocabulary: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|CSV",
            help="The classes that the truth labels exhaustively. By default the vocabulary.csv "
            "beside it, or else the classes that occur in it.",
        ),
    ] = None,
    least: Annotated[
        int, typer.Option(min=0, metavar="N", help="Skip verbs with fewer labelled pairs.")
    ] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score predictions against labels, as average precision in percent."""
    from hoikit import evaluation

    result = evaluation.evaluate(
        truth, predictions, protocol=protocol, vocabulary=vocabulary, least=least
    )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _show(result, least)


def _show(result: dict[str, Any], least: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(
        Column("verb", overflow="fold"),
        Column("pairs", justify="right"),
        Column("AP", justify="right"),
        box=None,
    )
    for verb, value in result["per_class"].items():
        printable = verb.encode(console.encoding, "backslashreplace").decode(console.encoding)
        table.add_row(printable, str(result["positives"][verb]), f"{value:.2f}")
    console.print(table)
    notes = {
        f"verbs skipped for fewer than {least} labelled pairs": len(result["skipped_classes"]),
        "predictions dropped as outside the vocabulary": result["dropped"]["outside_vocabulary"],
        "predictions dropped as having no object": result["dropped"]["without_object"],
        "labels outside the vocabulary, which still count": result["labels_outside_vocabulary"],
        "images missing from the predictions": result["images_without_predictions"],
    }
    for note, count in notes.items():
        if count:
            print(f"{note}: {count:,}")
    print(f"pair mAP over {len(result['per_class'])} verbs: {result['mean']:.2f}")
