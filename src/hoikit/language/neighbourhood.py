"""A picture of one node of the consistency graph, and of the nodes linked to it."""

from difflib import get_close_matches

import numpy as np

from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.language.consistency import ConsistencyGraph
from hoikit.plots import new_plot, save_plot
from hoikit.vocabulary import normalise

COLOURS = {"human": "#e2e8f0", "object": "#9ae6b4", "action": "#fbd38d", "interaction": "#bee3f8"}
DRAWN = 28


def find_node(graph: ConsistencyGraph, name: str) -> int:
    """'ride', 'horse' or 'ride horse'; 'object:train' where a word is both a verb and an object."""
    kind, _, text = normalise(name).rpartition(":")
    text = text.strip()
    spellings = text, f"human {text}", "human" + text.removeprefix("person")
    for spelling in spellings:
        rows = [r for r, n in enumerate(graph.nodes) if n.name == spelling and kind in ("", n.kind)]
        if len(rows) > 1:
            raise HoikitError(f"{text!r} is both; write action:{text} or object:{text}")
        if rows:
            return rows[0]
    (nearest,) = get_close_matches(text, [node.name for node in graph.nodes], 1, 0)
    raise HoikitError(f"the graph has no node {name!r}; did you mean {nearest!r}?")


def neighbours(graph: ConsistencyGraph, row: int) -> list[int]:
    """Nodes of its own kind first, since those are the consistencies."""
    linked = [other for other in graph.edges[1, graph.edges[0] == row].tolist() if other != row]
    kind = graph.nodes[row].kind
    return sorted(
        linked, key=lambda n: (graph.nodes[n].kind != kind, graph.nodes[n][:2], graph.nodes[n].noun)
    )


def draw_neighbourhood(graph: ConsistencyGraph, row: int, path: PathLike) -> None:
    linked = neighbours(graph, row)
    shown = linked[:DRAWN]
    figure, axes = new_plot(9, 2.2 + 0.2 * len(shown))
    axes.set(xlim=(-1.7, 1.7), ylim=(-1.25, 1.25))
    axes.axis("off")
    # Two columns, bowed outwards: evenly spaced rows keep long names apart.
    places = {row: (0.0, 0.0)}
    for side, column in zip((-1, 1), np.array_split(shown, 2), strict=True):
        heights = np.linspace(1, -1, len(column)) if len(column) > 1 else np.zeros(len(column))
        places |= {n: (side * (1.2 - 0.25 * y**2), y) for n, y in zip(column, heights, strict=True)}
    for node, (x, y) in places.items():
        kind = graph.nodes[node].kind
        alike = kind == graph.nodes[row].kind
        axes.plot([0, x], [0, y], color="#c53030" if alike else "#a0aec0", linewidth=1.2)
        unseen = kind != "human" and not graph.prototypes[node].any()
        style = {"boxstyle": "round,pad=0.35", "fc": COLOURS[kind], "ls": "--" if unseen else "-"}
        weight = "bold" if node == row else "normal"
        name = graph.nodes[node].name[:36]
        axes.text(x, y, name, ha="center", va="center", bbox=style, weight=weight, parse_math=False)
    more = f" {len(linked) - DRAWN} more links are not drawn." if linked[DRAWN:] else ""
    key = "Red: consistency. Grey: composition. Dashed: no training example."
    axes.set_title(key + more, fontsize=9, color="#4a5568")
    save_plot(figure, path)
