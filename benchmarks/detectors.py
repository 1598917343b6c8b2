"""Time the real-time detectors on the tuned path, beside transformers' own processor and model.

    python benchmarks/detectors.py PHOTOS... [--source NAME]...

Without a source, each family has random weights and transformers' default configuration.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from timing import apart

from hoikit.media import read_photo
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.models.detectors.auto import open_auto
from hoikit.runtime import open_backend

SIDES = {"rt_detr_v2": 640, "d_fine": 640, "rf_detr": 560}


def save_random(family: str, folder: Path) -> str:
    import transformers

    labels = {n: f"class {n}" if n else "person" for n in range(80)}
    config = transformers.AutoConfig.for_model(family, id2label=labels)
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    kind = "RfDetrImageProcessor" if family == "rf_detr" else "RTDetrImageProcessor"
    size = dict.fromkeys(("height", "width"), SIDES[family])
    getattr(transformers, kind)(size=size).save_pretrained(folder)
    return str(folder)


def measure(source: str, tuned: bool, photos: list[Path]) -> float:
    """Median milliseconds a photo."""
    opener, times = open_detector if tuned else open_auto, []
    detector = opener(DetectorSettings(source), open_backend("cpu"), ())
    for photo in map(read_photo, [photos[0], *photos]):
        start = time.perf_counter()
        detector(photo)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--source", action="append")
    arguments = parser.parse_args()
    print("| Detector | transformers, ms | hoikit, ms | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        for name in arguments.source or SIDES:
            source = name if arguments.source else save_random(name, Path(home, name))
            stock, tuned = (apart(measure, source, t, arguments.photos)[0] for t in (False, True))
            print(f"| {name} | {stock:.0f} | {tuned:.0f} | {stock / tuned:.1f} |", flush=True)


if __name__ == "__main__":
    main()
