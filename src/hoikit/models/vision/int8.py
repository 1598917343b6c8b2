"""Frozen networks in 8-bit arithmetic, from the ranges that their layers see in real photos.

The modules here only simulate it. OpenVINO recognises their pattern, and runs integer kernels.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = 255
WEIGHT_LEVELS = (
    63  # without VNNI, a processor adds pairs of products in 16 bits, which 127 overflows
)
SMOOTHING = 0.6  # the share of each input channel's range that moves to the weights (SmoothQuant)


def rounded(values: Tensor, step: float) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(values, step, 0, 0, LEVELS)


class Int8(nn.Module):
    """A linear or convolutional layer. `seen` (3, C) is its input's low, high and mean.

    `given` is the step of an input that is rounded already.
    """

    gain: Tensor
    offset: Tensor
    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, layer: Any, seen: Tensor, given: float | None = None) -> None:
        super().__init__()
        self.linear, self.given = isinstance(layer, nn.Linear), given
        self.walk = () if self.linear else (layer.stride, layer.padding, layer.dilation)
        weight = layer.weight.detach()[..., None, None] if self.linear else layer.weight.detach()
        low, high, mean = seen.float()
        low = low if self.linear else torch.zeros_like(low)  # after a ReLU; padding must stay zero
        span, strength = high - low, weight.abs().amax((0, 2, 3))
        span, strength = (v.clamp(min=0.05 * v.median() + 1e-6) for v in (span, strength))
        step = span**SMOOTHING / strength ** (1 - SMOOTHING)
        step *= (span / step).max() / LEVELS
        if given:
            step = torch.ones_like(step)
        smoothed = weight * step[:, None, None]
        scale = smoothed.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
        whole = (smoothed / scale).round()
        # The bias makes up for the shift, and for what rounding does to the mean input.
        bias = weight.sum((2, 3)) @ mean - (whole * scale).sum((2, 3)) @ ((mean - low) / step)
        buffers = {
            "gain": 1 / step[None, :, None, None],
            "offset": -(low / step)[None, :, None, None],
            "weight": whole.to(torch.int8),
            "scale": scale,
            "bias": bias if layer.bias is None else bias + layer.bias.detach(),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, inputs: Tensor) -> Tensor:
        # (B, T, C) goes through a 1 x 1 convolution, whose integer kernel is twice as fast on AVX2.
        maps = inputs[:, None].permute(0, 3, 1, 2) if self.linear else inputs
        if not self.given:
            maps = rounded(maps * self.gain + self.offset if self.linear else maps * self.gain, 1.0)
        maps = F.conv2d(maps, self.weight.float() * self.scale, self.bias, *self.walk)
        return maps.permute(0, 2, 3, 1).flatten(1, 2) if self.linear else maps


def quantise(network: nn.Module, ranges: Path) -> None:
    """Replace the layers that the file names. `benchmarks/int8_ranges.py` writes it."""
    for name, seen in load_file(ranges).items():
        block, step = name.removesuffix(".conv1").removesuffix(".downsample.0"), None
        if block != name:  # a ResNet block rounds its input once, so that its shortcut is int8 too
            step = float(seen[1].max()) / LEVELS
        if name.endswith(".conv1"):
            network.get_submodule(block).register_forward_pre_hook(
                lambda _, inputs, step=step: rounded(inputs[0], step)
            )
        network.set_submodule(name, Int8(network.get_submodule(name), seen, step))
