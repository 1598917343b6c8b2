"""Time hoikit from file to scene beside the least that its peers run, on the same photos.

The baseline is stock DETR-R50 in eager float32 PyTorch with a short side of 800, and no interaction
head at all. Each contender runs in a process of its own, so that its peak memory is its own.

    python benchmarks/speed.py PHOTOS... [--model DIR]... [--device D]
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path


def stock_detr(device: str) -> Callable[[Path], object]:
    import torch
    from PIL import Image
    from torchvision.transforms.v2 import functional
    from transformers import DetrForObjectDetection

    from hoikit import pretrained

    model = pretrained.load_pretrained(DetrForObjectDetection, pretrained.DETR).to(device)

    @torch.inference_mode()
    def run(path: Path) -> object:
        image = functional.resize(Image.open(path).convert("RGB"), 800, max_size=1333)
        pixels = functional.to_image(image).to(device) / 255
        pixels = functional.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        return model(pixels[None]).logits.cpu()

    return run


def measure(model: str | None, device: str, photos: list[Path]) -> tuple[float, float]:
    """Median milliseconds a photo, and peak gigabytes."""
    import hoikit

    run = stock_detr(device) if model is None else hoikit.load(model, device=device).detect
    run(photos[0])
    times = []
    for photo in photos:
        start = time.perf_counter()
        run(photo)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--model", action="append")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    print("| Model | ms a photo | Times the baseline's speed | Peak GB |\n|---|---|---|---|")
    baseline = None
    for model in [None, *(arguments.model or ["duet"])]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            took, memory = pool.apply(measure, (model, arguments.device, arguments.photos))
        baseline = baseline or took
        print(f"| {model or 'stock DETR'} | {took:.1f} | {baseline / took:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
