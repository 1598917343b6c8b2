"""Time hoikit from file to scene beside the least that its peers run, on the same photos.

    python benchmarks/speed.py FOLDER [--model DIR]... [--preset NAME]...

The baseline is stock DETR-R50 in eager float32 PyTorch with a short side of 800, and no interaction
head at all. The tuned peer is that network in OpenVINO, in its fastest number format. Each
contender runs in a process of its own, so that its peak memory is its own. Each takes the first 12
photos one at a time. Then `hoikit detect` takes the whole folder, with its start-up.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import apart, command

import hoikit
from hoikit import pretrained
from hoikit.media import read_photo
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.runtime import open_backend


def stock_pixels(path: Path) -> Any:
    from PIL import Image
    from torchvision.transforms.v2 import functional

    image = functional.resize(Image.open(path).convert("RGB"), 800, max_size=1333)
    pixels = functional.to_image(image) / 255
    return functional.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def stock_detr() -> Callable[[Path], object]:
    import torch
    from transformers import DetrForObjectDetection

    model = pretrained.load_pretrained(DetrForObjectDetection, pretrained.DETR)
    return torch.inference_mode()(lambda path: model(stock_pixels(path)[None].contiguous()))


def tuned_detr() -> Callable[[Path], object]:
    detector = open_detector(DetectorSettings(short_side=800, long_side=1333), open_backend("cpu"))
    return lambda path: detector(read_photo(path))


PEERS = {"stock DETR": stock_detr, "tuned DETR": tuned_detr}


def measure(model: str, preset: str, photos: list[Path]) -> float:
    """Median milliseconds a photo."""
    peer = PEERS.get(model)
    run = peer() if peer else hoikit.load(model, device="cpu", preset=preset).detect
    run(photos[0])
    times = []
    for photo in photos:
        start = time.perf_counter()
        run(photo)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="of JPEGs")
    parser.add_argument("--model", action="append", default=[], help="besides duet")
    parser.add_argument("--preset", action="append", default=[], help="besides the default")
    arguments = parser.parse_args()
    photos = sorted(arguments.folder.glob("*.jpg"))
    contenders = [(name, "default") for name in (*PEERS, "duet", *arguments.model)]
    contenders[3:3] = [("duet", preset) for preset in arguments.preset]
    print(
        "| Model | ms a photo | Times stock DETR | Times tuned DETR | Peak GB |\n"
        + "|---" * 5
        + "|"
    )
    results = [apart(measure, *each, photos[:12]) for each in contenders]
    (stock, _), (tuned, _), *_ = results
    seconds, memory = command("detect", arguments.folder, "--device", "cpu")
    contenders.append((f"`detect`, {len(photos):,} photos", "default"))
    results.append((1000 * seconds / len(photos), memory))
    for (model, preset), (took, memory) in zip(contenders, results, strict=True):
        name = model if preset == "default" else f"{model}, {preset}"
        print(f"| {name} | {took:.0f} | {stock / took:.1f} | {tuned / took:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
