"""Time hoikit from file to scene beside the least that its peers run, on the same photos.

    python benchmarks/speed.py PHOTOS... [--model DIR]... [--preset NAME]...

The baseline is stock DETR-R50 in eager float32 PyTorch with a short side of 800, and no interaction
head at all. The tuned peer is that network in OpenVINO, in bf16 where the processor has it. Each
contender runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from timing import apart

import hoikit
from hoikit import pretrained
from hoikit.media import read_photo
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.runtime import open_backend
from hoikit.runtime.graph import Graph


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


def arithmetic(photos: list[Path]) -> tuple[float, float]:
    """The median GFLOP in duet's networks, and a large matrix product's GFLOP/s."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    def frozen(graph: Graph, build: Callable[[Graph], Any] = Graph.build) -> Any:
        return build(graph).requires_grad_(False)  # the counter fails on weights that want one

    with mock.patch.object(Graph, "build", frozen):
        detector, counts = hoikit.load(device="torch-cpu"), []
    for photo in photos:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            detector.detect(photo)
        counts.append(counter.get_total_flops() / 1e9)
    bf16 = open_backend("cpu").fingerprint.endswith("bf16")
    matrix, times = torch.randn(2048, 2048).to(torch.bfloat16 if bf16 else torch.float32), []
    for _ in range(10):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return statistics.median(counts), 2 * 2048**3 / 1e9 / min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--model", action="append", default=[], help="besides duet")
    parser.add_argument("--preset", action="append", default=[], help="besides the default")
    arguments = parser.parse_args()
    contenders = [(name, "default") for name in (*PEERS, "duet", *arguments.model)]
    contenders[3:3] = [("duet", preset) for preset in arguments.preset]
    print(
        "| Model | ms a photo | Times stock DETR | Times tuned DETR | Peak GB |\n"
        + "|---" * 5
        + "|"
    )
    results = [apart(measure, *each, arguments.photos) for each in contenders]
    (stock, _), (tuned, _), (duet, _), *_ = results
    for (model, preset), (took, memory) in zip(contenders, results, strict=True):
        name = model if preset == "default" else f"{model}, {preset}"
        print(f"| {name} | {took:.0f} | {stock / took:.1f} | {tuned / took:.1f} | {memory:.2f} |")
    (work, peak), _ = apart(arithmetic, arguments.photos[:5])
    print(f"\nduet: {work:.0f} GFLOP, at {work / duet * 1000 / peak:.0%} of {peak:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
