"""How duet does on six verbs that it never saw, and after a few photos of each.

    python benchmarks/few_labels.py train.jsonl val.jsonl --unseen DIR [--seed N]

DIR is a model that was trained without those verbs. The few photos are drawn from the training
file, and their features are extracted afresh, inside the time that is reported.
"""

import argparse
import os
import random
import shutil
import statistics
import tempfile
from pathlib import Path
from unittest import mock

from presets import pair_aps
from timing import command

import hoikit
from hoikit.cache import cache_folder, stored_folder

VERBS = ("ride", "sit on", "eat", "cut", "kick", "read")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("val", type=Path)
    parser.add_argument("--unseen", required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=10, help="photos for each verb")
    arguments = parser.parse_args()
    scenes = list(hoikit.read_scenes(arguments.train))
    random.Random(arguments.seed).shuffle(scenes)
    showing = ([s for s in scenes if any(x.verb == verb for x in s.interactions)] for verb in VERBS)
    few = {scene.image: scene for group in showing for scene in group[: arguments.each]}
    with tempfile.TemporaryDirectory() as scratch:
        labels, tuned, graphs = (
            Path(scratch, "few.jsonl"),
            Path(scratch, "run"),
            cache_folder("graphs"),
        )
        hoikit.write_scenes(few.values(), labels)
        shutil.copy(arguments.train.with_name("vocabulary.csv"), scratch)
        with mock.patch.dict(os.environ, HOIKIT_CACHE=scratch):  # with only the networks converted
            stored_folder("graphs").parent.mkdir()
            stored_folder("graphs").symlink_to(graphs)
            seconds, _ = command(
                "train", "duet", "--start", arguments.unseen, "--data", labels, "--output", tuned
            )
        models = {
            "shipped": "duet",
            "unseen": arguments.unseen,
            f"{len(few)} photos, {seconds:.0f} s": tuned,
        }
        for name, model in models.items():
            aps = pair_aps(model, "default", arguments.val)
            six = statistics.mean(aps.pop(verb) for verb in VERBS)
            print(f"| {name} | {six:.1f} | {statistics.mean(aps.values()):.1f} |")


if __name__ == "__main__":
    main()
