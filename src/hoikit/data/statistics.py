"""What a label file holds, and how unevenly."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from hoikit.files import PathLike
from hoikit.plots import new_plot, save_plot
from hoikit.scene import Scene

RARE = 10  # HICO-DET's line between rare and common classes


def stats(scenes: Iterable[Scene]) -> dict[str, Any]:
    """Totals, and the interactions of each verb, object and class, most frequent first."""
    totals = Counter({"images": 0, "images_without_interactions": 0, "instances": 0})
    verbs, objects, classes = Counter[str](), Counter[str](), Counter[str]()
    for scene in scenes:
        totals.update(images=1, images_without_interactions=int(not scene.interactions))
        totals.update(instances=len(scene.instances))
        for _, verb, obj, _ in scene.resolved():
            verbs[verb] += 1
            classes[f"{verb} {obj.label}" if obj else verb] += 1
            if obj:
                objects[obj.label] += 1
    return {
        **totals,
        "interactions": verbs.total(),
        "rare_classes": sum(count < RARE for count in classes.values()),
        "verbs": dict(verbs.most_common()),
        "objects": dict(objects.most_common()),
        "classes": dict(classes.most_common()),
    }


def plot_long_tail(counts: dict[str, int], path: PathLike) -> None:
    """Interactions a class, most frequent first, with up to 40 of the classes named."""
    figure, axes = new_plot(9, 4.5)
    values = list(counts.values())
    colours = ["#d9822b" if count < RARE else "#2b6cb0" for count in values]
    axes.bar(range(len(values)), values, 1.0 if len(values) > 80 else 0.8, color=colours, log=True)
    axes.axhline(RARE, color="#555", linewidth=0.8, linestyle="--")
    step = len(values) // 40 + 1
    names = [name[:28] for name in list(counts)[::step]]
    axes.set_xticks(range(0, len(values), step), names, rotation=60, ha="right", parse_math=False)
    axes.tick_params("x", labelsize=8)
    axes.set(ylabel="labelled interactions", ylim=(0.7, None), xmargin=0.01)
    rare = sum(count < RARE for count in values)
    axes.set_title(f"{len(values)} classes, of which {rare} have fewer than {RARE} interactions")
    save_plot(figure, path)
