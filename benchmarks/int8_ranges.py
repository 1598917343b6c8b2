"""Measure what each layer of the frozen networks is given, and write the ranges that int8 needs.

    python benchmarks/int8_ranges.py datasets/wide/train.jsonl [--photos 32]

A layer whose output changes by more than a twentieth in int8 is left out, and stays in float.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from hoikit import pretrained, read_scenes
from hoikit.media import read_photo
from hoikit.models.vision import RANGES, pixels
from hoikit.models.vision.detr import Detr
from hoikit.models.vision.int8 import Int8
from hoikit.models.vision.siglip import RegionEncoder

TOLERANCE = 0.05


def measure(
    network: nn.Module, patterns: list[str], photos: Iterable[tuple[np.ndarray, ...]]
) -> dict[str, Tensor]:
    layers = {
        layer: name
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and any(fnmatchcase(name, p) for p in patterns)
    }
    seen, last = defaultdict(list), {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        last[layer] = inputs[0]
        rows = inputs[0][0] if isinstance(layer, nn.Linear) else inputs[0][0].flatten(1).T
        seen[layer].append(torch.stack([rows.amin(0), rows.amax(0), rows.mean(0)]))

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    for inputs in photos:
        network(*map(torch.from_numpy, inputs))
    for hook in hooks:
        hook.remove()
    ranges = {}
    for layer, name in layers.items():
        low, high, mean = torch.stack(seen[layer]).unbind(1)
        found = torch.stack([low.quantile(0.1, 0), high.quantile(0.9, 0), mean.mean(0)]).half()
        axis = -1 if isinstance(layer, nn.Linear) else 1
        exact, rough = layer(last[layer]), Int8(layer, found)(last[layer])
        error = ((rough - exact).norm(dim=axis) / exact.norm(dim=axis)).mean()
        if error <= TOLERANCE:
            ranges[name] = found
        else:
            print(f"{name}: changes by {error:.1%}, and stays in float")
    return ranges


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels")
    parser.add_argument("--photos", type=int, default=32)
    arguments = parser.parse_args()
    scenes = list(read_scenes(arguments.labels))[: arguments.photos]
    photos = [read_photo(scene.image, 480).pixels for scene in scenes]
    inputs = (pixels.detr_inputs(p, pixels.fit(*p.size, 480, 800), 256) for p in photos)
    patterns = ["*backbone*.layer[1-4].*", "*.input_projection", "*encoder.layers.*.mlp.*"]
    save_file(measure(Detr(pretrained.DETR).eval(), patterns, inputs), RANGES[pretrained.DETR])
    inputs = ((pixels.resize(p, (224, 224)), np.ones((1, 196), np.float32)) for p in photos)
    encoder = RegionEncoder(pretrained.SIGLIP).eval()
    save_file(measure(encoder, ["*encoder.layers.*"], inputs), RANGES[pretrained.SIGLIP])


if __name__ == "__main__":
    main()
