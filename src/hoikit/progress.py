"""Progress bars on standard error. They show only on a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from hoikit import launch

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Pass `items` through while a bar shows the count and the time left."""
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal or launch.rank() > 0,
        redirect_stdout=Console().is_terminal,  # data that is piped must stay on standard output
    ) as bar:
        yield from bar.track(items, total=total, description=label)
