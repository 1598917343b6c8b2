"""Measure what each layer of the frozen networks is given, and write the ranges that int8 needs.

    python benchmarks/int8_ranges.py datasets/wide/train.jsonl [--photos 128]

A layer whose output changes by more than a twentieth in int8 stays in float, unless it is enough
that its widest inputs do. DETR's blocks lose the units that never fire.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from fnmatch import fnmatchcase

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from hoikit import pretrained, read_scenes
from hoikit.media import read_photo
from hoikit.models import pixels
from hoikit.models.detectors import detr
from hoikit.models.detectors.detr_network import DetrNetwork
from hoikit.models.encoders import siglip
from hoikit.models.encoders.siglip_network import RegionEncoder
from hoikit.runtime.int8 import Int8, Unit

TOLERANCE = 0.05
OUTLIERS = 64


def without_dead(seen: Tensor) -> Tensor:
    """Each photo's low, high and mean of a block's units (N, 3, H) -> their units.

    Units that fire rarely must stay: they fire on the few cells that hold an object.
    """
    highs = seen[:, 1].amax(0)
    dead = highs.argsort()[: int((highs == 0).sum()) // 16 * 16]  # kernels take 16 at a time
    return torch.full(highs.shape, Unit.USUAL).index_fill(0, dead, Unit.DEAD)


def without_outliers(layer: nn.Linear, seen: Tensor) -> Tensor:
    reach = (seen[:, 1].amax(0) - seen[:, 0].amin(0)) * layer.weight.norm(dim=0)
    return torch.full(reach.shape, Unit.USUAL).index_fill(0, reach.topk(OUTLIERS)[1], Unit.OUTLIER)


def limits(seen: Tensor) -> Tensor:
    """Clipping a rare high value costs more than coarser steps do."""
    low, high, mean = seen.unbind(1)
    return torch.stack([low.quantile(0.01, 0), high.quantile(0.99, 0), mean.mean(0)]).half()


def change(layer: nn.Module, seen: Tensor, inputs: Tensor, units: Tensor | None = None) -> float:
    """What int8 does to the layer's output, as a share of it."""
    axis, size = -1 if isinstance(layer, nn.Linear) else 1, layer(inputs)
    if units is not None:
        usual, layer = units == Unit.USUAL, deepcopy(layer)
        layer.weight.data, seen, inputs = (
            layer.weight[:, usual],
            seen[..., usual],
            inputs[..., usual],
        )
    error = Int8(layer, limits(seen))(inputs) - layer(inputs)
    return float((error.norm(dim=axis) / size.norm(dim=axis)).mean())


def measure(
    network: nn.Module, patterns: list[str], photos: Sequence[tuple[np.ndarray, ...]]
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
        rows, units = torch.stack(seen[layer]), None
        if name.endswith(".fc2") and isinstance(network, DetrNetwork):
            units = without_dead(rows)
        elif name.endswith(".fc2") and change(layer, rows, last[layer]) > TOLERANCE:
            units = without_outliers(layer, rows)
        if (error := change(layer, rows, last[layer], units)) > TOLERANCE:
            print(f"{name}: changes by {error:.1%}, and stays in float")
        elif units is None:
            ranges[name] = limits(rows)
        else:
            ranges[name.removesuffix(".fc2")] = units.byte()
            ranges[name] = limits(rows[..., units == Unit.USUAL])
            print(f"{name}: has {(units == Unit.USUAL).sum()} of its {len(units)} inputs in int8")
    return ranges


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("labels")
    parser.add_argument("--photos", type=int, default=128)
    arguments = parser.parse_args()
    scenes = list(read_scenes(arguments.labels))[: arguments.photos]
    photos = [read_photo(scene.image, 480) for scene in scenes]
    inputs = [detr.detr_inputs(p, (480, 800), 256) for p in photos]
    patterns = ["*backbone*", "*.input_projection", "*.mlp.*", "*encoder.layers.*"]
    patterns += ["*.encoder_attn.[kv]_proj"]
    save_file(
        measure(DetrNetwork(pretrained.DETR).eval(), patterns, inputs), detr.RANGES[pretrained.DETR]
    )
    inputs = [(pixels.resize(p.pixels, (224, 224)), np.ones((1, 196), np.float32)) for p in photos]
    encoder = RegionEncoder(pretrained.SIGLIP, 224).eval()
    # Layers 8 to 10 answer a new photo with spikes that no range covers, so their fc2 is left out.
    patterns = ["*encoder*_proj", "*encoder*.fc1", "*layers.[0-7].*.fc2", "*layers.11.*.fc2"]
    save_file(measure(encoder, patterns, inputs), siglip.RANGES[pretrained.SIGLIP])


if __name__ == "__main__":
    main()
