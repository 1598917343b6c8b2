"""Memory and time of ConsNet's cached training at HICO-DET's size, on synthetic features.

    python benchmarks/consnet_scale.py [--images 38000]

Each image has 30 detections with 1,024 features, and three labelled pairs. One epoch of a narrow
network reads every pair that an epoch reads; then the paper's network takes three steps.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from hoikit import Instance, Interaction, Scene, Vocabulary, pretrained, tables
from hoikit.models.folder import write_arrays
from hoikit.training.jobs.consnet import ConsNetJob
from hoikit.training.recipe import resolve
from hoikit.training.sources import Source, Sources
from hoikit.training.trainer import fit

DISTINCT, BOXES, PEOPLE = 300, 30, 5  # the cache files recur, but each image gets its own rows


def synthesise(folder: Path, images: int) -> Sources:
    random, classes = np.random.default_rng(0), Vocabulary.load("hico-det")
    labels, scenes = list(tables.coco_objects().values()), []
    for number in range(DISTINCT):
        names = [classes.classes[n] for n in random.integers(600, size=3)]
        class_ids = [0] * PEOPLE + [labels.index(names[n % 3][1]) for n in range(BOXES - PEOPLE)]
        xyxy = random.uniform(0, 300, (BOXES, 2))
        boxes = np.hstack([xyxy, xyxy + random.uniform(30, 200, (BOXES, 2))]).astype("f4")
        looks = random.normal(size=(BOXES, 1024)).astype(np.float16)
        rows = [0, PEOPLE, PEOPLE + 1, PEOPLE + 2]
        arrays = {
            "boxes": boxes,
            "class_ids": np.array(class_ids),
            "scores": np.eye(80, dtype="f4")[class_ids],
        }
        write_arrays(folder / str(number), arrays | {"appearance": looks, "labelled": looks[rows]})
        instances = [Instance(tuple(boxes[row].tolist()), labels[class_ids[row]]) for row in rows]
        links = [Interaction(0, verb, n + 1) for n, (verb, _) in enumerate(names)]
        scenes.append(Scene(str(folder / str(number)), 500, 500, instances, links))
    scenes = [scenes[number % DISTINCT] for number in range(images)]
    return Sources(
        [Source(folder, scenes, classes, [np.zeros((0, 2, 4))] * images)], [], None, classes
    )


class SyntheticJob(ConsNetJob):
    def features(self, scenes: list[Scene], labelled: bool) -> list[Path]:
        return [Path(scene.image) for scene in scenes]


def run(images: int, changes: dict[str, Any], note: str) -> None:
    changes |= {"detector.source": pretrained.DETR, "schedule.epochs": 1}
    _, recipe = resolve("consnet/hico-det", changes, images)
    with tempfile.TemporaryDirectory() as folder:
        sources, start = synthesise(Path(folder), images), time.perf_counter()
        job = SyntheticJob.create(recipe, sources, "cpu")
        fit(job, Path(folder), None, "cpu")
    took, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{images:,} images, {job.size:,} pairs, {note}: {took:.0f} s, peak {peak / 1e6:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=int, default=38_000)
    images = parser.parse_args().images
    narrow = {"visual.embed_dim": 16, "semantic.hidden_dim": 16, "schedule.batch_size": 2048}
    for count in (images // 10, images):
        run(count, dict(narrow), "one narrow epoch")
    run(images, {"schedule.steps_per_epoch": 3}, "three steps of the paper's network")


if __name__ == "__main__":
    main()
