"""Time every feature through Python, the command line and the server, on small and large inputs.

    python benchmarks/features.py labels.jsonl [--model DIR]... [--only PART]...

The inputs are made from the labelled photos. The parts are photos, phrases, commands, server and
data.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import numpy as np
from msgspec.structs import replace
from timing import apart, command
from video import film, pan

import hoikit
from hoikit import cache
from hoikit.inference import detector as detecting
from hoikit.media import read_photo
from hoikit.runtime.openvino import OpenVinoBackend

Row = tuple[str, float, float | None, str]  # what, seconds, peak gigabytes, notes


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def by_stage(model: str, photo: Path, phrases: list[str] | None = None) -> tuple[float, str]:
    """Seconds a photo, and where they go."""
    spent, load = Counter[str](), OpenVinoBackend.load

    def stage(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            spent[name] -= time.perf_counter()
            result = function(*arguments)
            spent[name] += time.perf_counter()
            return result

        return run

    with (
        mock.patch.object(OpenVinoBackend, "load", lambda self, g: stage(g.name, load(self, g))),
        mock.patch.object(detecting, "read_photo", stage("reading", read_photo)),
        tempfile.TemporaryDirectory() as empty,  # so that no phrase has been encoded before
        mock.patch.object(
            cache,
            "stored_folder",
            lambda kind, usual=cache.stored_folder: (
                Path(empty, kind) if kind == "sentences" else usual(kind)
            ),
        ),
    ):
        detector = hoikit.load(model, device="cpu", phrases=phrases)
        first = timed(detector.detect, photo)
        spent.clear()
        total = sum(timed(detector.detect, photo) for _ in range(5))
    spent["the rest"] = total - spent.total()
    notes = ", ".join(f"{name} {200 * seconds:.0f}" for name, seconds in spent.items()) + " ms"
    return total / 5, notes + (f"; the first call {first:.1f} s" if phrases else "")


def serve_rates(photos: list[Path]) -> tuple[float, ...]:
    """Seconds a photo in the library, and through the server with 1 and with 16 clients."""
    detector, words = (
        hoikit.load(device="cpu"),
        [sys.executable, "-m", "hoikit", "serve", "--port", "0"],
    )
    with subprocess.Popen([*words, "--device", "cpu"], stderr=subprocess.PIPE, text=True) as server:
        try:
            client = httpx.Client(
                base_url=server.stderr.readline().split()[-1], timeout=600, trust_env=False
            )

            def ask(photo: Path) -> None:
                client.post("/detect", files={"image": photo.read_bytes()}).raise_for_status()

            def rate(function: Callable[[Path], object], clients: int) -> float:
                with ThreadPoolExecutor(clients) as pool:
                    return timed(lambda: list(pool.map(function, photos))) / len(photos)

            ways = (detector.detect, 1), (ask, 1), (ask, 16)
            return tuple(np.median([[rate(*way) for way in ways] for _ in range(3)], axis=0))
        finally:
            server.terminate()


class Parts:
    def __init__(self, arguments: argparse.Namespace, home: Path) -> None:
        self.arguments, self.home, self.models = arguments, home, ["duet", *arguments.model]
        self.scenes = [
            scene for scene in hoikit.read_scenes(arguments.labels) if scene.interactions
        ]
        ordered = sorted(self.scenes, key=lambda scene: len(scene.instances))
        self.one, self.crowd = (Path(ordered[end].image) for end in (0, -1))

    def photos(self) -> Iterator[Row]:
        pixels = read_photo(self.one).pixels
        scale = (12e6 / pixels.width / pixels.height) ** 0.5
        pixels.resize([round(side * scale) for side in pixels.size]).save(
            large := self.home / "12.jpg"
        )
        kinds = {"one person": self.one, "a crowd": self.crowd, "12 megapixels": large}
        for model, (kind, photo) in itertools.product(self.models, kinds.items()):
            (seconds, notes), memory = apart(by_stage, model, photo)
            yield f"Python: {Path(model).name}, {kind}", seconds, memory, notes

    def phrases(self) -> Iterator[Row]:
        known = hoikit.Vocabulary.load("default")
        every = [f"person {verb} {obj}" for verb in known.verbs for obj in known.objects]
        for count in (20, self.arguments.phrases):
            phrases = np.random.default_rng(0).permutation(every)[:count].tolist()
            (seconds, notes), memory = apart(by_stage, "duet", self.crowd, phrases)
            yield f"Python: duet, a crowd, {count:,} phrases", seconds, memory, notes

    def commands(self) -> Iterator[Row]:
        def best(*words: object) -> tuple[float, float]:
            return min(command(*words) for _ in range(3))

        yield "`--help`", *best("--help"), "the best of 3"
        for model in self.models:
            name, export = Path(model).name, self.home / f"export-{self.models.index(model)}"
            yield (
                f"`detect`: {name}, 1 photo",
                *best("detect", self.one, "--model", model),
                "the best of 3",
            )
            yield f"`export`: {name}", *command("export", "--model", model, "--output", export), ""
        asked = (f"{verb} at {time.time_ns()}" for verb in ("waving", "bowing", "waiting"))
        new = min(command("detect", self.one, "--phrase", phrase) for phrase in asked)
        yield "`detect`: duet, 1 photo, a new phrase", *new, "the best of 3"
        clip = film(pan(self.scenes[:2]), self.home / "clip.mp4")
        yield (
            "`events --draw`: 40 frames",
            *command("events", clip, "--draw", self.home / "drawn"),
            "",
        )
        hoikit.write_scenes(self.scenes[:20], labels := self.home / "20.jsonl")
        yield (
            "`train duet`: 20 photos",
            *command("train", "duet", "--data", labels, "--output", self.home / "run"),
            "",
        )

    def server(self) -> Iterator[Row]:
        (library, *served), _ = apart(serve_rates, [Path(s.image) for s in self.scenes[:16]])
        for clients, seconds in zip(("1 client", "16 clients"), served, strict=True):
            yield (
                f"Server: {clients}, a photo",
                seconds,
                None,
                f"{library / seconds:.0%} of the library's rate",
            )

    def data(self) -> Iterator[Row]:
        for count in (100, 100_000):
            numbered = zip(range(count), itertools.cycle(self.scenes))
            path = self.home / f"{count}.jsonl"
            hoikit.write_scenes((replace(s, image=f"{n}.jpg") for n, s in numbered), path)
            yield (
                f"`data convert` to CSV: {count:,} scenes",
                *command("data", "convert", path, "--output", path.with_suffix(".csv")),
                "",
            )
            yield (
                f"`evaluate`: {count:,} scenes",
                *command("evaluate", "--truth", path, "--predictions", path),
                "",
            )


def main() -> None:
    parts = ["photos", "phrases", "commands", "server", "data"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", action="append", default=[], help="besides duet")
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--phrases", type=int, default=1000)
    arguments = parser.parse_args()
    print("| What | Seconds | Peak GB | Notes |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        benchmarks = Parts(arguments, Path(home))
        for part in arguments.only or parts:
            for what, seconds, memory, notes in getattr(benchmarks, part)():
                print(
                    f"| {what} | {seconds:.2f} | {f'{memory:.2f}' if memory else ''} | {notes} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
