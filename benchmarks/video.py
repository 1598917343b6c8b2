"""Time `hoikit events` beside stock DETR: on clips, at 1080p, and on an hour of an empty room.

    python benchmarks/video.py clips.jsonl EMPTY_ROOM.jpg [--minutes 60]

Each line of clips.jsonl has a `video`, its `seconds`, its `events` with their `phrase`, and the
`absent` phrases. Memory over a long video with people is measured with one look's answer replayed.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps
from speed import measure
from timing import apart, command

import hoikit
from hoikit import Scene, Video
from hoikit.apps.video.job import RATE
from hoikit.media import read_photo
from hoikit.video.encoding import recording

FULL_HD = 1920, 1080


def pan(scenes: Iterable[Scene]) -> Iterator[Image.Image]:
    for scene in scenes:
        wide = ImageOps.fit(read_photo(scene.image).pixels, (720, 500))
        yield from (wide.crop((4 * step, step, 4 * step + 640, step + 480)) for step in range(20))


def film(pictures: Iterable[Image.Image], path: Path, rate: int = 10) -> Path:
    with recording(path, Fraction(rate)) as add:
        for number, picture in enumerate(pictures):
            add(picture, Fraction(number, rate))
    return path


def repeated(clip: Path, times: int, path: Path) -> Path:
    with av.open(str(path), "w") as file:
        for turn in range(times):
            with av.open(str(clip)) as source:
                stream = source.streams.video[0]
                copy = file.streams[0] if turn else file.add_stream_from_template(stream)
                for packet in (p for p in source.demux(stream) if p.size):
                    packet.pts = packet.dts = packet.pts + turn * stream.duration
                    packet.stream = copy
                    file.mux(packet)
    return path


def cost(videos: list[tuple[Path, float, list[str]]]) -> float:
    """Seconds for a second of video, once the model is loaded and has seen each phrase."""
    detector = hoikit.load(threshold=0.4)
    for _ in range(2):
        start = time.perf_counter()
        for path, _, phrases in videos:
            list(hoikit.find_events(detector.stream(path, phrases=phrases, rate=RATE)))
    return (time.perf_counter() - start) / sum(seconds for _, seconds, _ in videos)


def resident(clip: Path, phrases: list[str], long: Path, seconds: float) -> list[int]:
    """Megabytes after a tenth of the video, and at its end."""
    detector = hoikit.load(threshold=0)
    predictor, prepare = detector.model.predictor, detector.model.predictor.prepare_phrases
    photo, sizes = next(Video(clip).frames()).photo, []

    def replaying(asked: list) -> object:
        answer = prepare(asked)(photo, None)
        return lambda *_: answer

    def noted() -> Iterator[Scene]:
        for scene in detector.stream(long, phrases=phrases, rate=RATE):
            if scene.time >= (0.1, 0.99, 2)[len(sizes)] * seconds:
                sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 // 10**6)
            yield scene

    predictor.prepare_phrases = replaying
    list(hoikit.find_events(noted()))
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("room", type=Path)
    parser.add_argument("--minutes", type=int, default=60)
    args = parser.parse_args()
    clips = []
    for clip in map(json.loads, args.clips.read_text(encoding="utf-8").splitlines()):
        asked = [event["phrase"] for event in clip["events"]] + clip["absent"]
        clips.append((args.clips.parent / clip["video"], clip["seconds"], asked))
    (first, seconds, phrases), hour = clips[0], 60 * args.minutes
    with tempfile.TemporaryDirectory() as scratch:
        home, frames = Path(scratch), [frame.photo.pixels for frame in Video(first).frames()]
        frames[0].save(home / "frame.jpg")
        peer = apart(measure, "stock DETR", "default", [home / "frame.jpg"] * 5)[0] / 1000
        print(f"stock DETR: {peer:.2f} s a photo")
        large = film((ImageOps.fit(f, FULL_HD) for f in frames), home / "large.mp4", 30)
        for name, videos in ("the clips", clips), ("1080p", [(large, seconds, phrases)]):
            took = apart(cost, videos)[0]
            print(f"{name}: {took:.2f} s a second, or {took / peer:.2f} of stock DETR's photo")

        room, random = (
            np.asarray(ImageOps.fit(read_photo(args.room).pixels, FULL_HD)),
            np.random.default_rng(0),
        )
        grains = [
            Image.fromarray((room + random.normal(0, 2, room.shape)).clip(0, 255).astype("u1"))
            for _ in range(5)
        ]
        still = repeated(film(grains * 30, home / "still.mp4", 30), hour // 5, home / "empty.mp4")
        took, memory = command("events", still, "--phrase", "not wearing a helmet")
        print(f"an empty room at 1080p: {hour / took:.0f} times real time, {memory:.2f} GB")
        busy = film((frame.reduce(2) for frame in frames[:300:3]), home / "busy.mp4")
        sizes = apart(resident, busy, phrases, repeated(busy, hour // 10, home / "long.mp4"), hour)[
            0
        ]
        print(f"with a person: {sizes[0]} MB after a tenth, and {sizes[1]} MB at the end")


if __name__ == "__main__":
    main()
