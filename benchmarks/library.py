"""Search and teaching: how well they work, and how fast.

    python benchmarks/library.py DATA [--only PART]... [--splits FOLDER]

DATA has the folders actions, helmets and vcoco. FOLDER has split0 to split3, from
`person_head.py --split`, without which the part "unseen" is left out.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from timing import apart, command

import hoikit
from hoikit import Scene, boxes
from hoikit.apps.search.index import FIRST_SIDE, Index
from hoikit.apps.search.store import PHOTO, Summarised
from hoikit.files import stamp
from hoikit.media import read_photo
from hoikit.runtime.streams import in_streams

Rows = Iterator[tuple[str, str]]
BARE = "not wearing a helmet"


def copied(scenes: Sequence[Scene], folder: Path) -> Path:
    folder.mkdir(parents=True)
    for scene in scenes:
        shutil.copy(scene.image, folder)
    return folder


def class_folders(scenes: Sequence[Scene], phrases: Sequence[str], count: int, home: Path) -> Path:
    for phrase in phrases:
        copied([s for s in scenes if s.interactions[0].verb == phrase][:count], home / phrase)
    return home


def encoder_pass(folder: Path) -> float:
    """Decoding and embedding alone, with the encoder loaded and warm."""
    model = hoikit.load().model

    def embed(path: Path) -> None:
        model.predictor.embed_whole(read_photo(path, FIRST_SIDE))

    paths = sorted(folder.iterdir())
    for some in (paths[:12], paths):
        start = time.perf_counter()
        for result in in_streams(embed, some, model.backend):
            result()
    return time.perf_counter() - start


def fill(photos: Path, folder: Path, count: int) -> None:
    """An index of so many links to these photos, each with its real summary."""
    detector, paths = hoikit.load(), sorted(photos.iterdir())
    for number in range(count):
        (place := folder / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        os.link(paths[number % len(paths)], place / f"{number}.jpg")
    with Index(folder, detector) as index:
        seen = [read_photo(path, FIRST_SIDE) for path in paths]
        entries = [Summarised(PHOTO, None, *p[1:3], [index.retriever.summarise(p)]) for p in seen]
        stamps = list(map(stamp, paths))
        index.store.put(
            (f"{n // 1000}/{n}.jpg", stamps[n % len(paths)], [entries[n % len(paths)]], True)
            for n in range(count)
        )


@contextmanager
def serving(folder: Path) -> Iterator[tuple[httpx.Client, int]]:
    words = [sys.executable, "-m", "hoikit", "serve", folder, "--port", "0"]
    words += ["--marks", folder.with_suffix(".json")]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            client = httpx.Client(base_url=f"{address}/library", timeout=600, trust_env=False)
            while not client.get("status").json()["scanned"]:
                time.sleep(1)
            yield client, server.pid
        finally:
            server.terminate()


class Parts:
    def __init__(self, data: Path, home: Path, splits: Path | None) -> None:
        self.data, self.home, self.splits = data, home, splits
        self.train, self.val, self.helmets, self.vcoco = (
            list(hoikit.read_scenes(data / f"{name}.jsonl"))
            for name in ("actions/train", "actions/val", "helmets/val", "vcoco/val")
        )
        self.phrases = sorted({scene.interactions[0].verb for scene in self.val})

    def precision(self) -> Rows:
        detector, folder = hoikit.load(), copied(self.val, self.home / "actions")
        truth = {Path(scene.image).name: scene.interactions[0].verb for scene in self.val}
        shares = [
            sum(truth[Path(s.image).name] == phrase for s in found) / 20
            for phrase in self.phrases
            for found in [hoikit.search(phrase, folder, model=detector)]
        ]
        yield "Right among the first 20, on actions", f"{statistics.mean(shares):.1%}"
        labels, bare = {Path(scene.image).name: scene for scene in self.helmets}, 0
        folder = copied(self.helmets, self.home / "helmets")
        for scene in hoikit.search(BARE, folder, model=detector, thorough=True):
            box = np.array(next(scene.resolved()).person.box)
            people = [
                t.person.box for t in labels[Path(scene.image).name].actions() if t.verb == BARE
            ]
            bare += (boxes.iou(np.reshape(people, (-1, 4)), box) >= 0.5).any()
        yield "Bare heads among the first 20, thorough", str(bare)

    def first(self) -> Rows:
        folder = copied(self.val + self.vcoco[:200], self.home / "thousand")
        floor, _ = apart(encoder_pass, folder)
        for what in ("The first search of 1,000 photos", "The same search again"):
            seconds, peak = command("search", f"stirring a pot of {self.home.name}", folder)
            yield (
                what,
                f"{seconds:.1f} s, {seconds / floor:.2f} of the encoder's pass, {peak:.1f} GB",
            )

    def large(self) -> Rows:
        for count in (100_000, 1_000_000):
            photos, folder = (
                copied(self.train[::24], self.home / f"for-{count}"),
                self.home / str(count),
            )
            apart(fill, photos, folder, count)
            with serving(folder) as (client, process):
                times = []
                for number in range(5):
                    time.sleep(3)
                    asked = {"phrase": f"carrying {number + 2} {self.home.name} crates", "top": 24}
                    answer = client.get("search", params=asked)
                    times.append(answer.elapsed.total_seconds())
                    assert answer.json()["results"]
                status = Path(f"/proc/{process}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1e6
            figures = f"{statistics.median(times):.2f} s, at most {max(times):.2f} s, {peak:.1f} GB"
            yield f"A new phrase's first results, of {count:,}", figures

    def _map(self, model: object, phrases: Sequence[str], truth: Sequence[Scene]) -> float:
        found = hoikit.load(model, phrases=phrases, threshold=0).stream([s.image for s in truth])
        per_class = hoikit.evaluate(truth, found, protocol="action")["per_class"]
        return statistics.mean(per_class[phrase] for phrase in phrases)

    def teaching(self) -> Rows:
        hoikit.train("duet", data=self.data / "helmets/train.jsonl", output=self.home / "taught")
        for model in ("duet", self.home / "taught"):
            figure = self._map(model, [BARE, BARE[4:]], self.helmets)
            yield f"mAP on helmets: {Path(model).name}", f"{figure:.1f}"
        classes = class_folders(self.train[::-1], self.phrases[:15], 10, self.home / "classes")
        for path in classes.glob("*/*"):  # so that no cached features are found
            path.write_bytes(path.read_bytes() + os.urandom(8))
        seconds, _ = command("train", "duet", "--data", classes, "--output", self.home / "150")
        yield "Teaching from 150 new photos", f"{seconds:.0f} s"
        with serving(copied(self.helmets[:40], self.home / "marked")) as (client, _):
            while (state := client.get("status").json())["extracted"] < state["files"]:
                time.sleep(1)
            while (found := client.get("search", params={"phrase": BARE}).json())["pending"]:
                time.sleep(1)
            for place, result in enumerate(found["results"]):
                verdict = {"id": result["id"], "box": result["person"], "right": place < 20}
                client.post("marks", json=verdict | {"phrase": BARE}).raise_for_status()
            seconds = client.post("teach").raise_for_status().elapsed.total_seconds()
        yield f"Teach, from {len(found['results'])} marks", f"{seconds:.1f} s"

    def unseen(self) -> Rows:
        for split in range(4 if self.splits else 0):
            phrases, models = self.phrases[split::4], [self.splits / f"split{split}"]
            for count in (1, 10):
                data = class_folders(self.train, phrases, count, self.home / f"{split}-{count}")
                models.append(data.with_suffix(".model"))
                hoikit.train("duet", data=data, output=models[-1], start=models[0])
            figures = ", ".join(f"{self._map(model, phrases, self.val):.1f}" for model in models)
            yield f"Split {split}: mAP from 0, 1 and 10 photos a phrase", figures


def main() -> None:
    parts = ["precision", "first", "large", "teaching", "unseen"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--splits", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        benchmarks = Parts(arguments.data, Path(home), arguments.splits)
        for part in arguments.only or parts:
            for what, figure in getattr(benchmarks, part)():
                print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
