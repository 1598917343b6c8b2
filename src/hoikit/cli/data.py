"""hoikit data"""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli.options import AsJson, Coco, ImageLabels, Images, Overwrite, printable, show_table

app = typer.Typer(help="Check, describe and convert label files.")

Part = Annotated[str | None, typer.Option(help="train or test, for HICO-DET's anno_bbox.mat.")]
Names = Annotated[list[str] | None, typer.Option(help="Leave this out; may be repeated.")]

SHOWN = 10  # problems of each kind; --json has them all


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(help="Label files to train on.")],
    val: Annotated[Path | None, typer.Option(help="Must share no image with them.")] = None,
    boxes_only: Annotated[bool, typer.Option("--no-photos", help="Skip the photos.")] = False,
    part: Part = None,
    images: Images = None,
    coco: Coco = None,
    as_json: AsJson = False,
) -> None:
    """List what is wrong with label files. The exit status is 1 if anything is."""
    from hoikit.data import checking

    problems = checking.check(
        files, val, boxes_only=boxes_only, part=part or "train", images=images, coco=coco
    )
    counts = Counter[str]()
    for kind, message in problems:
        counts[kind] += 1
        if not as_json and counts[kind] <= SHOWN:
            print(printable(f"{kind}: {message}"))
    if as_json:
        print(json.dumps([problem._asdict() for problem in problems], indent=2))
    elif not problems:
        print("no problems found")
    if problems:
        summary = ", ".join(f"{kind} ({count})" for kind, count in counts.items())
        raise SystemExit(f"hoikit: found {len(problems)} problem(s): {summary}")


@app.command()
def stats(
    file: Annotated[Path, typer.Argument(help="A label file.")],
    plot: Annotated[Path | None, typer.Option(help="Save the long-tail plot here.")] = None,
    part: Part = None,
    coco: Coco = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Count the images, verbs, objects and classes of a label file."""
    from hoikit.data import files_read, read_scenes, statistics
    from hoikit.outputs import Outputs
    from hoikit.plots import check_plot

    check_plot(plot, Outputs(files_read(file, coco), overwrite))
    result = statistics.stats(read_scenes(file, part=part, coco=coco))
    if plot is not None:
        statistics.plot_long_tail(result["classes"], plot)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    show_table(["verb", "interactions"], result["verbs"].items())
    for name, value in result.items():
        print(f"{name.replace('_', ' ')}: {value if isinstance(value, int) else len(value):,}")


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(help="Labels or predictions, in any format.")],
    output: Annotated[Path | None, typer.Option(help="Default: standard output.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="scenes, csv, ppdm, label-studio, label-studio-interface, hico-det-detections, "
            "v-coco-detections or ppdm-detections. Default: by the output's ending."
        ),
    ] = None,
    part: Part = None,
    images: Images = None,
    coco: Coco = None,
    image_labels: ImageLabels = None,
    dataset: Annotated[
        str | None, typer.Option(help="Whose ids a PPDM file has: hico-det, v-coco or hoi-a.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Leave out this zero-shot split's unseen classes.")
    ] = None,
    unseen_verb: Names = None,
    unseen_object: Names = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite a file in another format, optionally without its unseen classes."""
    from hoikit import data

    unseen = data.Unseen(split, tuple(unseen_verb or ()), tuple(unseen_object or ()))
    options = {"part": part, "images": images, "coco": coco, "image_labels": image_labels}
    data.convert(
        file, output, format, unseen=unseen, overwrite=overwrite, dataset=dataset, **options
    )
