"""hoikit --version and hoikit info"""

from typing import Annotated

import typer

from hoikit.cli.options import printable, show_table


def _version() -> str:
    from importlib.metadata import version

    return f"hoikit {version('hoikit')}"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(_version())
        raise typer.Exit


def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it.")
    ] = False,
) -> None:
    """Find who is doing what to what in photos and video."""


def info() -> None:
    """Show the version, the cores, and each network's number format on this processor."""
    from hoikit import cores
    from hoikit.runtime import choosing

    threads = cores.threads()
    print(printable(f"{_version()} on {choosing.processor()[0].strip()}"))
    print(f"threads: {threads}; photos at once: {cores.streams(threads)}")
    if not (choices := choosing.remembered()):
        print("no network has been timed yet; the first detect does that")
        return
    names = list(map(str, choosing.FORMATS))

    def cell(times: dict[str, float | None], name: str) -> str:
        return (
            "" if name not in times else "unfit" if (ms := times[name]) is None else f"{ms:.0f} ms"
        )

    rows = (
        [
            c.network,
            "x".join(map(str, c.shape[1:])),
            str(c.format),
            *(cell(c.milliseconds, n) for n in names),
        ]
        for c in choices
    )
    show_table(["network", "input", "chosen", *names], rows)
