"""hoikit graph and hoikit words: a look inside the language that the models use."""

from pathlib import Path
from typing import Annotated

import typer

from hoikit.cli.options import Overwrite, printable


def graph(
    node: Annotated[str, typer.Argument(help='An action, an object, or both: "ride horse".')],
    model: Annotated[Path, typer.Option(help="A trained ConsNet folder.")],
    output: Annotated[Path | None, typer.Option(help="Draw to this .png, .svg or .pdf.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """List and draw a node's neighbours in a ConsNet's consistency graph."""
    from hoikit.language.neighbourhood import draw_neighbourhood, find_node, neighbours
    from hoikit.models.consnet.predictor import open_graph
    from hoikit.outputs import Outputs
    from hoikit.plots import check_plot

    check_plot(output, Outputs(overwrite=overwrite))
    found = open_graph(model)
    row = find_node(found, node)
    if output is not None:
        draw_neighbourhood(found, row, output)
    for other in neighbours(found, row):
        print(printable(f"{found.nodes[other].kind}: {found.nodes[other].name}"))


def words(
    name: Annotated[str, typer.Argument(help='A word or a name, such as "kiss" or "sit on".')],
    obj: Annotated[
        str | None, typer.Argument(metavar="OBJECT", help="The object, if it is a verb.")
    ] = None,
    source: Annotated[
        str | None, typer.Option("--words", help="A file of word vectors, or a language model.")
    ] = None,
    similarity: Annotated[float, typer.Option(min=0, max=1, help="The least cosine.")] = 0.7,
    count: Annotated[int, typer.Option(min=1, max=1000, help="Neighbours, and samples.")] = 10,
) -> None:
    """Show the neighbours that PhraseHOI's label composition swaps a word for."""
    import numpy as np

    from hoikit import pretrained
    from hoikit.language.composition import Composer, CompositionSettings
    from hoikit.language.words import WordSettings, open_words
    from hoikit.vocabulary import Vocabulary

    classes, random = Vocabulary([(name, obj)]), np.random.default_rng(0)
    space = open_words(WordSettings(source or pretrained.MINILM, contextual=False))
    composer = Composer(classes, space, CompositionSettings(count, similarity))
    for word in filter(None, classes.classes[0]):
        near = ", ".join(f"{other} {cosine:.2f}" for other, cosine in composer.neighbours[word])
        print(printable(f"{word}: {near or 'none'}"))
    for _ in range(count):
        phrase = composer.compose(classes.classes[0], random)
        print(printable(" ".join(filter(None, ["human", *phrase]))))
