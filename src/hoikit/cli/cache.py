"""hoikit cache"""

from collections import Counter
from typing import Annotated

import typer

from hoikit.cli.options import printable, show_table


def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Remove what is old or unused.")] = False,
    days: Annotated[float, typer.Option(min=0, help="Unused for so long; 0 prunes it all.")] = 30,
) -> None:
    """Show what is cached. All of it can be computed again."""
    import hoikit.cache

    if prune:
        print(f"removed {hoikit.cache.prune(days) / 1e6:,.1f} MB")
    sizes = Counter[str]()
    for path, size, age in hoikit.cache.entries():
        sizes["other releases" if age == float("inf") else path.parent.name] += size
    print(printable(str(hoikit.cache.root())))
    show_table(["kind", "MB"], [(kind, size / 1e6) for kind, size in sizes.most_common()])
