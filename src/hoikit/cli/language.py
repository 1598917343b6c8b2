"""hoikit graph: a look inside the language that a model uses."""

from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli.options import printable


def graph(
    node: Annotated[str, typer.Argument(help='An action, an object, or both: "ride horse".')],
    model: Annotated[Path, typer.Option(help="A trained ConsNet folder.")],
    output: Annotated[Path | None, typer.Option(help="Draw to this .png, .svg or .pdf.")] = None,
) -> None:
    """List and draw a node's neighbours in a ConsNet's consistency graph."""
    from hoikit.language.neighbourhood import draw_neighbourhood, find_node, neighbours
    from hoikit.models.consnet.predictor import open_graph

    found = open_graph(model)
    row = find_node(found, node)
    for other in neighbours(found, row):
        print(printable(f"{found.nodes[other].kind}: {found.nodes[other].name}"))
    if output is not None:
        draw_neighbourhood(found, row, output)
