"""Events on a clip that pans over labelled photos, with cuts at known times; then speed and memory.

    python benchmarks/video.py labels.jsonl [--shots 8] [--keep DIR]

The shots are the first photos that have one person, and in which the model finds a labelled
interaction. So this measures tracking and timing, and not recognition.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

from PIL import Image, ImageOps
from timing import peak_gigabytes

import hoikit
from hoikit import Detector, Scene
from hoikit.media import read_photo
from hoikit.video.encoding import recording

RATE, SECONDS, SIZE = 10, 2, (640, 480)


def choose_shots(detector: Detector, labels: Path) -> Iterator[tuple[Scene, tuple[str, str]]]:
    for scene in hoikit.read_scenes(labels):
        people = sum(instance.label == "person" for instance in scene.instances)
        if people == 1 and scene.interactions and 1.2 < scene.width / scene.height < 1.6:
            best = next(detector.detect(scene.image).triplets(), None)
            if best and best.name in {triplet.name for triplet in scene.triplets()}:
                yield scene, best.name


def pan(scenes: Iterable[Scene]) -> Iterator[Image.Image]:
    for scene in scenes:
        wide = ImageOps.fit(read_photo(scene.image).pixels, (SIZE[0] + 80, SIZE[1] + 20))
        for step in range(RATE * SECONDS):
            share = step / (RATE * SECONDS)
            yield wide.crop((80 * share, 20 * share, 80 * share + SIZE[0], 20 * share + SIZE[1]))


def film(pictures: Iterable[Image.Image], path: Path) -> Path:
    with recording(path, Fraction(RATE)) as add:
        for number, picture in enumerate(pictures):
            add(picture, Fraction(number, RATE))
    return path


def check_events(scenes: list[Scene], names: list[tuple[str, str]]) -> None:
    events, gaps, whole = list(hoikit.find_events(scenes)), [], 0
    for shot, name in enumerate(names):
        start, end = shot * SECONDS, (shot + 1) * SECONDS
        own = [e for e in events if (e.verb, e.object) == name and e.start < end and e.end > start]
        gaps += [max(abs(own[0].start - start), abs(own[-1].end - end))] if own else [SECONDS]
        whole += len({(event.person_track, event.object_track) for event in own}) == 1
    crossing = sum(e.start // SECONDS != (e.end - 0.01) // SECONDS for e in events)
    print(f"seconds from the cuts, for each shot: {' '.join(f'{gap:.1f}' for gap in gaps)}")
    print(f"shots that keep one pair of tracks: {whole} of {len(names)}")
    print(f"events that run across a cut: {crossing} of {len(events)}")


def compare_rates(detector: Detector, clip: Path, folder: Path) -> list[Scene]:
    """In turns, since the machine's speed drifts. The photos are the same frames, as JPEG files."""
    for frame in hoikit.Video(clip).frames():
        frame.photo.pixels.save(folder / f"{frame.number:05}.jpg", quality=90)
    frames, photos, scenes, ratios = detector.stream(clip), detector.stream(folder), [], []
    while True:
        start = time.perf_counter()
        shot = list(islice(frames, RATE * SECONDS))
        middle = time.perf_counter()
        if not list(islice(photos, RATE * SECONDS)):
            print(f"video runs at {statistics.median(ratios):.0%} of the photo rate")
            return scenes
        ratios.append((time.perf_counter() - middle) / (middle - start))
        scenes += shot


def watch_memory(clip: Path, folder: Path, count: int) -> None:
    """The networks answer the first two shots, and their answers are then replayed."""
    detector, answers = hoikit.load(), []
    predictor, length = detector.model.predictor, 2 * RATE * SECONDS
    predict, turns = predictor.prepare(detector.vocabulary), cycle(range(length))

    def replay(*arguments: object) -> object:
        if len(answers) < length:
            answers.append(predict(*arguments))
        return answers[next(turns)]

    predictor.prepare = lambda _: replay
    pictures = [frame.photo.pixels for frame in islice(hoikit.Video(clip).frames(), length)]
    long = film(islice(cycle(p.reduce(2) for p in pictures), count), folder / "long.mp4")

    def noted() -> Iterator[Scene]:
        for scene in detector.stream(long):
            if scene.frame in (count // 10, count - 1):
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
                print(f"frame {scene.frame}: {resident:.0f} MB, peak {peak_gigabytes():.2f} GB")
            yield scene

    print(f"{sum(1 for _ in hoikit.find_events(noted()))} events")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--shots", type=int, default=8)
    parser.add_argument("--frames", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="a folder for the clip and its scenes")
    arguments, detector = parser.parse_args(), hoikit.load()
    photos, names = zip(
        *islice(choose_shots(detector, arguments.labels), arguments.shots), strict=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        kept = arguments.keep or Path(scratch)
        clip = film(pan(photos), kept / "clip.mp4")
        scenes = compare_rates(detector, clip, Path(scratch))
        hoikit.write_scenes(scenes, kept / "clip.jsonl")
        check_events(scenes, list(names))
        del detector
        watch_memory(clip, Path(scratch), arguments.frames)


if __name__ == "__main__":
    main()
