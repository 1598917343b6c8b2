"""Frozen networks in 8-bit arithmetic, from the ranges that their layers see in real photos.

The modules here only simulate it. OpenVINO recognises their pattern, and runs integer kernels. NNCF
would be less code, but is less accurate at the same speed (docs/performance.md#int8).
"""

from collections.abc import Callable
from copy import deepcopy
from enum import IntEnum
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = 255
WEIGHT_LEVELS = 63  # without VNNI, pairs of products are added in 16 bits, which 127 overflows
SMOOTHING = 0.6  # the share of each input channel's range that moves to the weights (SmoothQuant)

SharedInput = Callable[[str, Tensor], Tensor | None]
"""A layer's name and its input's highs -> that input's units, if the network rounds it itself."""


class Unit(IntEnum):
    DEAD = 0  # never fires
    USUAL = 1
    OUTLIER = 2  # its few huge values would cost the others their resolution, so it stays in float


@torch.library.register_fake("aten::fake_quantize_per_tensor_affine_cachemask", allow_override=True)
def _shapes(values: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """Without it, torch.export cannot trace `rounded` at a varying image size."""
    return torch.empty_like(values), torch.empty_like(values, dtype=torch.bool)


def rounded(values: Tensor, step: float) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(values, step, 0, 0, LEVELS)


def _balanced(weight: Tensor) -> Tensor:
    """Round (O, C, h, w) so that each kernel's errors cancel, as in SQuant (Guo et al., 2022).

    Neighbouring cells hold similar values, so it is the sum of those errors that shows.
    """
    whole = weight.round().flatten(2)
    errors = weight.flatten(2) - whole
    owed = errors.sum(2, keepdim=True).round()
    ranks = (errors * owed.sign()).argsort(2, descending=True).argsort(2)
    return (whole + owed.sign() * (ranks < owed.abs())).view_as(weight)


class Int8(nn.Module):
    """A linear or convolutional layer. `seen` (3, C) is its input's low, high and mean.

    An input that is rounded already comes in units of `given` (C,). A linear layer's (B, T, C) goes
    through a 1 x 1 convolution, whose integer kernel is twice as fast on AVX2.
    """

    gain: Tensor
    offset: Tensor
    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, layer: Any, seen: Tensor, given: Tensor | None = None) -> None:
        super().__init__()
        linear, self.rounds = isinstance(layer, nn.Linear), given is None
        self.takes_rows = self.gives_rows = linear
        self.stride: int = 1 if linear else layer.stride[0]
        self.padding: int = 0 if linear else layer.padding[0]
        weight = layer.weight.detach()[..., None, None] if linear else layer.weight.detach()
        low, high, mean = seen.float()
        self.shifted = bool(low.min() < 0)
        low = low if self.shifted else torch.zeros_like(low)  # after a ReLU
        span, strength = high - low, weight.abs().amax((0, 2, 3))
        span, strength = (v.clamp(min=0.05 * v.median() + 1e-6) for v in (span, strength))
        step = span**SMOOTHING / strength ** (1 - SMOOTHING)
        step *= (span / step).max() / LEVELS
        step = step if given is None else given
        smoothed = weight * step[:, None, None]
        scale = smoothed.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
        whole = _balanced(smoothed / scale)
        # The bias makes up for the shift, and for what rounding does to the mean input.
        bias = weight.sum((2, 3)) @ mean - (whole * scale).sum((2, 3)) @ ((mean - low) / step)
        buffers = {
            "gain": 1 / step,
            "offset": -low / step,
            "weight": whole.to(torch.int8),
            "scale": scale,
            "bias": bias if layer.bias is None else bias + layer.bias.detach(),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, inputs: Tensor) -> Tensor:
        maps, padding = inputs, self.padding
        if self.shifted and padding:  # first, because the shift moves zero
            maps, padding = F.pad(maps, [padding] * 4), 0
        if self.rounds:
            shape = (-1,) if self.takes_rows else (1, -1, 1, 1)
            maps = maps * self.gain.view(shape)
            maps = rounded(maps + self.offset.view(shape) if self.shifted else maps, 1.0)
        if self.takes_rows:  # only now: rounded with channels last, they need no copy
            maps = maps[:, None].permute(0, 3, 1, 2)
        maps = F.conv2d(maps, self.weight.float() * self.scale, self.bias, self.stride, padding)
        return maps.permute(0, 2, 3, 1).flatten(1, 2) if self.gives_rows else maps


def _keep_units(mlp: Any, kept: Tensor) -> None:
    first, second = mlp.fc1, mlp.fc2
    first.weight.data, first.bias.data = first.weight.data[kept], first.bias.data[kept]
    second.weight.data = second.weight.data[:, kept]


def _narrow(mlp: Any, units: Tensor) -> None:
    """Leave a feed-forward block only its usual units. `units` (H,) has each one's `Unit`."""
    if (units == Unit.OUTLIER).any():
        mlp.outliers = deepcopy(mlp)
        _keep_units(mlp.outliers, units == Unit.OUTLIER)
        mlp.outliers.fc2.bias = None
        mlp.register_forward_hook(lambda _, inputs, output: output + mlp.outliers(*inputs))
    _keep_units(mlp, units == Unit.USUAL)


def quantise(network: nn.Module, ranges: Path, shared: SharedInput | None = None) -> None:
    """Narrow or replace the layers that the file names. `benchmarks/int8_ranges.py` writes it."""
    measured = load_file(ranges)
    for name in [name for name in measured if name.endswith(".mlp")]:
        _narrow(network.get_submodule(name), measured.pop(name))
    for name, seen in measured.items():
        given = shared(name, seen[1].float()) if shared else None
        network.set_submodule(name, Int8(network.get_submodule(name), seen, given))
    for module in network.modules():
        first, second = getattr(module, "fc1", None), getattr(module, "fc2", None)
        if isinstance(first, Int8) and isinstance(second, Int8):  # only an activation lies between
            first.gives_rows = second.takes_rows = False
