"""Images a second on one GPU: duet beside stock DETR-R50 at a short side of 800.

    python benchmarks/gpu.py PHOTOS... [--processes 4]...

Each is timed from files, after a warm-up, and stock DETR also on inputs that lie on the card.
Stock DETR has float32, its best batch size, and a loader process for each core.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from speed import stock_pixels
from timing import apart
from torch import distributed
from transformers import DetrForObjectDetection

import hoikit
from hoikit import launch, pretrained
from hoikit.media import image_size

SECONDS = 3


def rate(work: Callable[[], object], images: int) -> float:
    work()
    torch.cuda.synchronize()
    start, done = time.perf_counter(), 0
    while time.perf_counter() < start + SECONDS:
        work()
        torch.cuda.synchronize()
        done += images
    return done / (time.perf_counter() - start)


def usual(photos: list[Path]) -> Path:
    """A photo of the most common size."""
    sizes = list(map(image_size, photos))
    return photos[sizes.index(Counter(sizes).most_common(1)[0][0])]


def padded(images: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    pixels = torch.zeros(len(images), 3, *(max(i.shape[axis] for i in images) for axis in (1, 2)))
    mask = torch.zeros_like(pixels[:, 0], dtype=torch.bool)
    for slot, seen, image in zip(pixels, mask, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
        seen[: image.shape[1], : image.shape[2]] = True
    return pixels, mask


@torch.inference_mode()
def stock(photos: list[Path]) -> tuple[dict[int, float], dict[int, float]]:
    """For each batch size, the network alone, and from files sorted so as to need least padding."""
    model = pretrained.load_pretrained(DetrForObjectDetection, pretrained.DETR).cuda()
    one, alone, from_files = stock_pixels(usual(photos)).cuda(), {}, {}
    for size in (4, 16, 64):
        pixels = one.repeat(size, 1, 1, 1)
        alone[size] = rate(lambda pixels=pixels: model(pixels), size)
    ordered = sorted(photos * 8, key=lambda photo: (s := image_size(photo))[0] / s[1])
    for size in (4, 16):
        loader = torch.utils.data.DataLoader(
            ordered, size, num_workers=(os.cpu_count() or 2) - 1, persistent_workers=True,
            collate_fn=lambda paths: padded(list(map(stock_pixels, paths))), pin_memory=True,
            multiprocessing_context="fork",
        )  # fmt: skip

        def work(loader: Any = loader) -> None:
            for batch in loader:
                model(*(tensor.cuda(non_blocking=True) for tensor in batch)).logits.cpu()

        from_files[size] = rate(work, len(ordered))
    return alone, from_files


def share(photos: list[Path]) -> None:
    """One of torchrun's processes. The first prints the rate of them all."""
    distributed.init_process_group("gloo")
    detector = hoikit.load(device="cuda")
    for _ in range(2):  # the first pass meets each shape
        distributed.barrier()
        start = time.perf_counter()
        count = sum(1 for _ in detector.stream(photos * 4))
    distributed.barrier()
    if launch.rank() == 0:
        speed = count * launch.processes() / (time.perf_counter() - start)
        print(f"| duet, from files to scenes, processes: {launch.processes()} | {speed:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--processes", type=int, action="append", default=[1])
    arguments = parser.parse_args()
    if launch.launched():
        return share(arguments.photos)
    print("| What | Images a second |\n|---|---|")
    for kind, rates in zip(("alone", "from files"), apart(stock, arguments.photos)[0], strict=True):
        size = max(rates, key=rates.__getitem__)
        print(f"| Stock DETR, {kind}, batch {size} | {rates[size]:.0f} |")
    for count in arguments.processes:
        torchrun = "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"
        subprocess.run([sys.executable, *torchrun, __file__, *arguments.photos], check=True)


if __name__ == "__main__":
    main()
