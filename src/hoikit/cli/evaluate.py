"""hoikit evaluate"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hoikit
from hoikit.cli.options import AsJson, Coco, ImageLabels, Images, Overwrite, printable, show_table


def evaluate(
    truth: Annotated[Path, Option(help="The labels, in any format.")],
    predictions: Annotated[
        str, Option(help="FILE or NAME=FILE, such as from `hoikit detect --threshold 0`.")
    ],
    protocol: Annotated[str, Option(help="pair, action, hico-det, v-coco or hoi-a.")] = "pair",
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
    compare: Annotated[
        list[str] | None, Option(help="Other predictions, as FILE or NAME=FILE. May be repeated.")
    ] = None,
    table: Annotated[Path | None, Option(help="Write the methods to a .csv, .md or .tex.")] = None,
    published: Annotated[
        bool, Option("--published", help="Add ConsNet's and PhraseHOI's own rows to the table.")
    ] = False,
    per_class: Annotated[bool, Option("--per-class", help="List every class.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML report to this file.")] = None,
    training: Annotated[
        Path | None, Option(help="Training labels, to count each class in.")
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions against labels, as average precision in percent."""
    arguments = {
        key: value for key, value in locals().items() if key not in ("as_json", "per_class")
    }
    arguments["name"], arguments["predictions"] = _named(predictions)
    arguments["compare"] = list(map(_named, compare)) if compare else None
    result = hoikit.evaluate(**arguments)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    methods = result["methods"]
    if per_class or "per_class" in result:
        _show_classes(result, by if "per_class" in result else "class")
    if "mean" not in result or "intervals" in result:
        _show_means(result)
    for name, method in methods.items():
        for note in method["omissions"]:
            print(printable(f"{name}: " * (len(methods) > 1) + note))
    if "recall" in result and protocol.lower() == "action":
        print(f"at 0.5: precision {result['precision']:.1f}, recall {result['recall']:.1f}")
    if "per_class" in result:
        count = 10 if result["protocol"] == "hoi-a" else len(result["per_class"])
        counted = f"{count} {'verbs' if by == 'verb' else 'classes'}"
        print(f"{result['protocol']} mAP over {counted}: {result['mean']:.2f}")


def _named(text: str) -> tuple[str | None, Path]:
    """A path may hold an equals sign too, as in runs/rate=0.1/found.jsonl."""
    name, equals, path = text.partition("=")
    return (
        (name, Path(path).expanduser())
        if equals and not Path(text).exists()
        else (None, Path(text))
    )


def _show_classes(result: dict[str, Any], title: str) -> None:
    methods, classes = result["methods"], result["by_class"]
    columns = {name: each["per_class"] for name, each in methods.items()}
    columns = columns if len(methods) > 1 else {"AP": next(iter(columns.values()))}
    counts = {name: each["training_pairs"] for name, each in classes.items()}
    columns |= {} if None in counts.values() else {"training pairs": counts}
    show_table([title, *columns], ([n, *(c[n] for c in columns.values())] for n in classes))


def _show_means(result: dict[str, Any]) -> None:
    from hoikit.evaluation.remarks import is_shown, span

    (name, first), *others = result["methods"].items()
    places = [p for p, value in first["figures"].items() if value is not None and is_shown(p)]
    header = [f"{result['protocol']} {result.get('variant', '')}", name if others else "percent"]
    rows = [[place, first["figures"][place]] for place in places]
    if "intervals" in first:
        header.append("95% interval")
        rows = [[*row, span(first["intervals"][row[0]])] for row in rows]
    show_table(header, rows)
    for other, each in others:
        gaps = {place: each["comparison"][place] for place in places}
        show_table(
            [f"{name} minus {other}", other, "difference", "95% interval"],
            ([p, g["other"], g["difference"], span(g["interval"])] for p, g in gaps.items()),
        )
        if largest := each["largest_differences"]:
            show_table(
                ["classes that differ most", name, other, "difference"],
                ([n, first["per_class"][n], each["per_class"][n], g] for n, g in largest.items()),
            )
