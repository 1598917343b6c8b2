"""Plot duet's pair mAP against its time a photo, for each preset.

python benchmarks/presets.py val.jsonl presets.png
"""

import argparse
import statistics
from pathlib import Path

from speed import measure
from timing import apart

import hoikit
from hoikit.inference.opening import PRESETS, Choices, open_model
from hoikit.models.folder import read_arrays
from hoikit.plots import new_plot, save_plot
from hoikit.training.jobs.duet.dataset import extracted


def pair_aps(name: str | Path, preset: str, labels: Path) -> dict[str, float]:
    """Each verb's AP, through training's feature cache, so that a second run is quick."""
    model, scenes = (
        open_model(Choices(name, "cpu", preset=preset)),
        list(hoikit.read_scenes(labels)),
    )
    classes = hoikit.Vocabulary(model.config.vocabulary)
    paths, score = (
        extracted(scenes, model.predictor.extractor, classes.objects),
        model.predictor.scorer(classes),
    )
    found = (
        score(read_arrays(path)).scene(s.image, s.width, s.height)
        for s, path in zip(scenes, paths, strict=True)
    )
    return hoikit.evaluate(labels, found)["per_class"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("plot", type=Path)
    arguments = parser.parse_args()
    photos = [Path(scene.image) for scene in hoikit.read_scenes(arguments.labels)][:16]
    figure, axes = new_plot(5.5, 3.2)
    times = [apart(measure, "duet", preset, photos)[0] for preset in PRESETS]
    scores = [
        statistics.mean(pair_aps("duet", preset, arguments.labels).values()) for preset in PRESETS
    ]
    axes.plot(times, scores, "o-")
    for preset, took, score in zip(PRESETS, times, scores, strict=True):
        axes.annotate(preset, (took, score), (-6, 6), textcoords="offset points", ha="right")
        print(f"| `{preset}` | {took:.0f} | {score:.1f} |")
    axes.set(xlabel="ms a photo", ylabel="pair mAP", xlim=(0, None), ylim=(50, 70))
    save_plot(figure, arguments.plot)


if __name__ == "__main__":
    main()
