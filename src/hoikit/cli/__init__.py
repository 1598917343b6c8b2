"""The command line. Each command imports its work only when it runs, so `--help` is quick."""

import logging
import os
import sys
from glob import glob

import typer

from hoikit.cli import cache, data, deploy, detect, evaluate, events, info, language, search, train
from hoikit.errors import HoikitError, first_line

app = typer.Typer(
    callback=info.root,
    add_completion=False,
    rich_markup_mode=None,  # plain help, since importing Rich's would double its time
    pretty_exceptions_enable=False,
)
app.command()(detect.detect)
app.command()(events.events)
app.command()(search.search)
app.command()(deploy.serve)
app.command()(deploy.export)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(language.graph)
app.command()(language.words)
app.command()(cache.cache)
app.command()(info.info)
app.add_typer(data.app, name="data")


class _Messages(logging.Handler):
    """Looks standard error up for each message, so that a progress bar can stay below them."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"hoikit: {record.getMessage()}", file=sys.stderr)


def spread(arguments: list[str]) -> list[str]:
    """Read `--data a b` as `--data a --data b`, so that a shell pattern can follow the option."""
    result: list[str] = []
    option = None
    for word in arguments:
        if word.startswith("-"):
            option = word if word in ("--data", "--boxes-only") else None
        elif option and result[-1] != option:
            result.append(option)
        result.append(word)
    return result


def expand_wildcards(arguments: list[str]) -> list[str]:
    """As a Unix shell does, except for brackets, which are common in Windows' file names."""

    def matches(word: str) -> list[str]:
        wild = ("*" in word or "?" in word) and not word.startswith("-")
        return sorted(glob(word.replace("[", "[[]"))) if wild else []  # noqa: PTH207

    return [name for word in arguments for name in matches(word) or [word]]


def main() -> None:
    log = logging.getLogger("hoikit")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    # The hub client narrates every retry; our one line says why a download failed.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    arguments = expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    try:
        sys.exit(app(spread(arguments) or ["--help"], "hoikit", standalone_mode=False))
    except typer.TyperException as error:  # a mistake in the command itself
        print(f"hoikit: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    except HoikitError as error:
        sys.exit(f"hoikit: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"hoikit: {place}{first_line(error)}")
