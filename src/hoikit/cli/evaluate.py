"""hoikit evaluate"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hoikit
from hoikit.cli.options import AsJson, Coco, ImageLabels, Images, Overwrite, show_table

_NO_MEANS = "per_class", "zero_shot", "comparison", "lost"


def evaluate(
    truth: Annotated[Path, Option(help="The labels, in any format.")],
    predictions: Annotated[Path, Option(help="Such as from `hoikit detect --threshold 0`.")],
    protocol: Annotated[str, Option(help="pair, hico-det, v-coco or hoi-a.")] = "pair",
    vocabulary: Annotated[
        str | None,
        Option(
            help="pair: the classes that the truth labels exhaustively, as a name or a CSV. By "
            "default the vocabulary.csv beside it, or else the classes that occur in it."
        ),
    ] = None,
    least: Annotated[int, Option(min=0, help="pair: skip verbs with fewer labelled pairs.")] = 3,
    by: Annotated[str, Option(help="pair: one AP for each verb, or for each class.")] = "verb",
    image_labels: ImageLabels = None,
    split: Annotated[
        str | None, Option(help="hico-det: uc0 to uc4, uc, uo, ua, rf-uc, nf-uc or uv.")
    ] = None,
    variant: Annotated[str, Option(help="hico-det: official, or qpic.")] = "official",
    photos: Annotated[bool, Option("--photos", help="For actions: a photo is one person.")] = False,
    coco: Coco = None,
    images: Images = None,
    bootstrap: Annotated[int, Option(help="Resamples, for a 95% interval on each mean.")] = 0,
    compare: Annotated[Path | None, Option(help="Other predictions, to compare with.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report to this file.")] = None,
    training: Annotated[Path | None, Option(help="Training labels, for the report.")] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions against labels, as average precision in percent."""
    arguments = {name: value for name, value in locals().items() if name != "as_json"}
    result = hoikit.evaluate(**arguments)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    if per_class := result.get("per_class"):
        show_table([by, "AP"], per_class.items())
    if "mean" not in result or "intervals" in result:
        _show_means(result)
    notes = {
        f"skipped for fewer than {least} labelled pairs": len(result.get("skipped_classes", ())),
        "predictions dropped as outside the vocabulary": result["dropped"]["outside_vocabulary"],
        "predictions dropped as having no object": result["dropped"].get("without_object"),
        "labels outside the vocabulary, which still count": result.get("labels_outside_vocabulary"),
        "images missing from the predictions": result["images_without_predictions"],
    }
    for note, count in notes.items():
        if count:
            print(f"{note}: {count:,}")
    if "recall" in result and protocol.lower() == "action":
        print(f"at 0.5: precision {result['precision']:.1f}, recall {result['recall']:.1f}")
    if per_class:
        counted = f"{len(per_class)} {'verbs' if by == 'verb' else 'classes'}"
        print(f"{result['protocol']} mAP over {counted}: {result['mean']:.2f}")


def _show_means(result: dict[str, Any]) -> None:
    def span(interval: list[float] | None) -> str:
        return "{:.2f} to {:.2f}".format(*interval) if interval else ""

    header, rows = [f"{result['protocol']} {result.get('variant', '')}", "percent"], []
    header += ["95% interval"] * ("intervals" in result)
    header += ["other", "difference", "its interval"] * ("comparison" in result)
    for place, value in _means(result):
        row = [place, value]
        if "intervals" in result:
            row.append(span(result["intervals"][place]))
        if gap := result.get("comparison", {}).get(place):
            row += [gap["other"], gap["difference"], span(gap["interval"])]
        rows.append(row)
    show_table(header, rows)


def _means(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in tree.items():
        if isinstance(value, float):
            yield prefix + key, value
        elif isinstance(value, dict) and key not in _NO_MEANS:
            yield from _means(value, f"{prefix}{key}.")
