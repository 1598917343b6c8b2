"""Time HICO-DET scoring beside a plain per-detection loop, on 100 generated predictions an image.

python benchmarks/evaluation.py TEST_LABELS anno.mat [--scale 10]
"""

import argparse
import os
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

from hoikit import Instance, Interaction, Scene, read_scenes, tables, write_scenes
from hoikit.evaluation.inputs import read_predictions, read_truth
from hoikit.evaluation.protocols import Options
from hoikit.evaluation.protocols.hico_det import HicoDet


def generate(truth: list[Scene], count: int) -> Iterator[Scene]:
    """Shifted copies of the labelled pairs, each with its own boxes; half get another class."""
    chance, classes = random.Random(0), tables.hico_classes()
    for scene in truth:
        pairs = [(t.person.box, t.object.box, t.verb, t.object.label) for t in scene.triplets()]
        pairs = pairs or [((0, 0, 50, 50), (20, 20, 90, 90), *classes[0])]
        instances, links = [], []
        for _ in range(count):
            person, obj, *name = chance.choice(pairs)
            verb, label = name if chance.random() < 0.5 else chance.choice(classes)
            links.append(Interaction(len(instances), verb, len(instances) + 1, chance.random()))
            for box, kind in ((person, "person"), (obj, label)):
                shift = chance.gauss(0, 15)
                instances.append(Instance(tuple(round(v + shift, 1) for v in box), kind))
        yield Scene(scene.image, scene.width, scene.height, instances, links)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels")
    parser.add_argument("image_labels")
    parser.add_argument("--scale", type=int, default=1, help="also time this many times as many")
    arguments = parser.parse_args()
    truth = read_truth(arguments.labels)
    with tempfile.TemporaryDirectory() as folder:
        for scale in sorted({1, arguments.scale}):
            path = Path(folder, f"{scale}.jsonl")
            write_scenes(generate(truth.scenes, 100 * scale), path)
            command = [sys.executable, "-m", "hoikit", "evaluate", "--protocol", "hico-det"]
            command += ["--truth", arguments.labels, "--image-labels", arguments.image_labels]
            start = time.perf_counter()
            child = subprocess.Popen([*command, "--predictions", path], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            count, took = 100 * scale * len(truth.scenes), time.perf_counter() - start
            print(f"command, {count:,} predictions: {took:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB")
        scenes = list(read_scenes(Path(folder, "1.jsonl")))

    # Each starts from the predictions as it holds them after reading: arrays, or records.
    predictions, protocol = read_predictions(scenes, truth), HicoDet(truth, Options())
    loop = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "loops.py"))["hico_det"]
    ours, theirs = protocol.score(predictions).figures(), loop(truth.scenes, scenes)
    assert abs(ours["default.full"] - sum(theirs.values()) / len(theirs)) < 1e-9
    runs = lambda: protocol.score(predictions).figures(), lambda: loop(truth.scenes, scenes)
    fast, slow = (statistics.median(timeit.repeat(run, number=1, repeat=3)) for run in runs)
    print(f"scoring: {fast:.2f} s, against {slow:.2f} s for the loop: {slow / fast:.1f} times")


if __name__ == "__main__":
    main()
