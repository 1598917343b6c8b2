"""Time PhraseHOI's training step at the paper's image size, beside plain float32 eager training.

    python benchmarks/training.py labels.jsonl [--batch 64] [--device cuda]

Both train the same network with the same loss on the same augmented batches, loaded in advance. The
plain one has transformers' backbone as it comes, float32 and the default AdamW.
"""

import argparse
import time
from unittest import mock

import torch
from lightning.fabric.utilities import move_data_to_device

from hoikit.training.jobs import phrasehoi
from hoikit.training.recipe import resolve
from hoikit.training.sources import read_sources
from hoikit.training.trainer import Batches

STEPS = 5


def measure(arguments: argparse.Namespace, plain: bool) -> float:
    changes = {"schedule.batch_size": arguments.batch, "phrases.method": "random", "heads": "detr"}
    sources = read_sources([arguments.labels])
    changes |= {"composition.similarity": 1.0}
    job_class, recipe = resolve("phrasehoi/end-to-end", changes, sources.photo_count)
    speed_up = (lambda detr: detr) if plain else phrasehoi.streamline
    with mock.patch.object(phrasehoi, "streamline", speed_up):
        job = job_class.create(recipe, sources, arguments.device)
    network, loader = job.network.to(arguments.device).train(), Batches(job, 0)
    batches = [torch.utils.data.default_convert(loader[step]) for step in range(STEPS)]
    batches = move_data_to_device(batches, arguments.device)
    optimiser = torch.optim.AdamW(job.parameter_groups())
    for _ in range(2):  # the first pass meets each shape
        start = time.perf_counter()
        for batch in batches:
            with torch.autocast(torch.device(arguments.device).type, torch.bfloat16, not plain):
                loss = sum(job.losses(batch).values())
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimiser.step()
            assert loss.isfinite()
    return STEPS * arguments.batch / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    plain, ours = measure(arguments, plain=True), measure(arguments, plain=False)
    print(f"images a second: {ours:.0f}, against {plain:.0f} in float32: {ours / plain:.2f} times")


if __name__ == "__main__":
    main()
