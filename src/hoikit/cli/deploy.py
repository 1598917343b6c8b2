"""hoikit serve and hoikit export"""

from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli import options
from hoikit.cli.options import Device, Model, show_table


def serve(
    folder: Annotated[
        Path | None, typer.Argument(help="Photos and videos to search, correct and teach.")
    ] = None,
    marks: Annotated[
        Path | None, typer.Option(help="The folder's file of marks. Default: in your data folder.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    model: Model = "duet",
    vocabulary: options.Vocabulary = None,
    phrases: options.Phrases = None,
    phrase_file: options.PhraseFile = None,
    detector: options.OtherDetector = None,
    preset: options.Preset = "default",
    max_upload_mb: Annotated[float, typer.Option(min=0, help="The largest photo.")] = 50,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests held at one time.")] = 32,
    device: Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Serve detection over HTTP, with a page for one photo or for a whole folder."""
    from hoikit import server
    from hoikit.apps.library.marks import Marks
    from hoikit.inference import Detector

    if marks and not folder:
        raise typer.BadParameter("--marks needs a folder to serve")
    kept = Marks(folder, marks) if folder else None
    with server.listen(host, port) as listener:
        loaded = Detector(options.choices(locals())).compiled()
        server.serve(loaded, listener, max_upload_mb, max_queue, kept)


def export(
    output: Annotated[Path, typer.Option(help="The new folder.")],
    model: Model = "duet",
    branch: options.Branch = None,
    int8: Annotated[bool, typer.Option(help="Keep the int8 that this processor would use.")] = True,
) -> None:
    """Write a model as ONNX, and check it against the original."""
    from hoikit.inference import exporting

    differences = exporting.export(model, output=output, branch=branch, int8=int8)
    rows = [(name, f"{gap:.3%}", "passed") for name, gap in differences.items()]
    show_table(["network", "difference from the original", "check"], rows)
