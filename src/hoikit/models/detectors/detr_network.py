"""DETR (Carion et al., 2020) from transformers, in the stages that our models need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from hoikit.models.pixels import STRIDE
from hoikit.pretrained import load_pretrained
from hoikit.runtime import int8
from hoikit.runtime.network import Example, Network

IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def normalise(pixels: Tensor) -> Tensor:
    """(B, H, W, 3) bytes -> (B, 3, H, W) with ImageNet's statistics."""
    mean, deviation = torch.tensor(IMAGENET, device=pixels.device)[..., None, None]
    return (pixels.permute(0, 3, 1, 2).float() - mean) / deviation


def feature_maps(detr: nn.Module, pixels: Tensor) -> list[Tensor]:
    """(B, H, W, 3) bytes -> the backbone's maps (B, C, h, w), finest first."""
    image = normalise(pixels)
    return [level for level, _ in detr.get_submodule("backbone")(image, image[:, 0])]


def encode(detr: nn.Module, maps: Tensor, positions: Tensor, mask: Tensor | None = None) -> Tensor:
    """The backbone's last map (B, C, h, w) -> memory (B, h * w, D).

    `mask` (B, 1, 1, h * w) is added to the attention logits, to hide padding.
    """
    memory = detr.get_submodule("input_projection")(maps).flatten(2).transpose(1, 2)
    for layer in detr.get_submodule("encoder.layers").children():
        memory = layer(memory, mask, spatial_position_embeddings=positions)
    return memory


def decode(
    detr: nn.Module, memory: Tensor, positions: Tensor, mask: Tensor | None = None
) -> list[Tensor]:
    """Memory -> the queries (B, Q, D) after each decoder layer.

    We step through the layers because transformers, when asked for every layer's output, feeds the
    normalised one to the next layer, which is not how the weights were trained.
    """
    queries = detr.get_parameter("query_position_embeddings.weight").expand(memory.shape[0], -1, -1)
    state, outputs = torch.zeros_like(queries), []
    for layer in detr.get_submodule("decoder.layers").children():
        state = layer(state, None, positions, queries, memory, encoder_attention_mask=mask)
        outputs.append(detr.get_submodule("decoder.layernorm")(state))
    return outputs


class _FrozenNorm(nn.Module):
    """Frozen BatchNorm as one kernel. transformers' takes two, and turns 16 bits back into 32."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        for name, value in norm.named_buffers():
            self.register_buffer(name, value)

    def forward(self, maps: Tensor) -> Tensor:
        mean, variance = self.get_buffer("running_mean"), self.get_buffer("running_var")
        weight, bias = self.get_buffer("weight"), self.get_buffer("bias")
        return nn.functional.batch_norm(maps, mean, variance, weight, bias)


def streamline(detr: nn.Module) -> Any:
    """The same function and the same weights, with fewer kernels."""
    for name, module in list(detr.named_modules()):
        if isinstance(module, DetrFrozenBatchNorm2d):
            detr.set_submodule(name, _FrozenNorm(module))
    return detr


def example_inputs(d_model: int) -> Example:
    pixels = torch.zeros(1, 3 * STRIDE, 5 * STRIDE, 3, dtype=torch.uint8)
    return {"pixels": (pixels, (1, 2)), "positions": (torch.zeros(1, 15, d_model), (1,))}


class DetrNetwork(Network):
    def __init__(self, source: str, maps: Sequence[str] = ()) -> None:
        super().__init__()
        self.net, self.maps = streamline(load_pretrained(DetrForObjectDetection, source)), maps

    def forward(self, pixels: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        """RGB bytes (1, H, W, 3) in whole 32-pixel cells, and each cell's sine code (1, cells, D)
        -> class logits (Q, K + 1), box logits (Q, 4), embeddings (Q, D) and the maps.
        """
        detr = self.net.model
        *_, c3, c4, c5 = feature_maps(detr, pixels)
        memory = encode(detr, c5, positions)
        found = decode(detr, memory, positions)[-1].flatten(0, 1)
        grid = memory.transpose(1, 2).reshape(c5.shape[0], -1, c5.shape[2], c5.shape[3])
        maps = {"c3": c3, "c4": c4, "c5": c5, "memory": grid}
        with torch.autocast(pixels.device.type, enabled=False):  # 16 bits would shift small boxes
            classes, xyxy = self.net.class_labels_classifier, self.net.bbox_predictor
            return classes(found), xyxy(found), found, *(maps[name] for name in self.maps)

    def example_inputs(self) -> Example:
        return example_inputs(self.net.config.d_model)

    def quantise(self, ranges: Path) -> None:
        int8.quantise(self, ranges, self._round_block_input)

    def _round_block_input(self, name: str, high: Tensor) -> Tensor | None:
        """A ResNet block rounds its input once for both of its paths."""
        block = name.removesuffix(".conv1").removesuffix(".downsample.0")
        if block == name or ".layer" not in block:
            return None
        first = block.endswith("layer1.0")
        # The first has no identity path, so each channel can have its step, even before pooling.
        units = high.clamp(min=0.01 * high.max()) / int8.LEVELS if first else torch.ones_like(high)
        gain, step = 1 / units[None, :, None, None], float(high.max()) / int8.LEVELS
        if name.endswith(".conv1"):
            self.get_submodule(block.replace("layer1.0", "maxpool")).register_forward_pre_hook(
                lambda _, x: int8.rounded(x[0] * gain, 1.0) if first else int8.rounded(x[0], step)
            )
        return units


class Memory(Network):
    """The frozen part of a DETR whose decoder is being trained."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.detr = load_pretrained(DetrForObjectDetection, source).model

    def forward(self, pixels: Tensor, positions: Tensor) -> tuple[Tensor]:
        return (encode(self.detr, feature_maps(self.detr, pixels)[-1], positions),)

    def example_inputs(self) -> Example:
        return example_inputs(self.detr.config.d_model)


def all_layers(detr: nn.Module, images: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
    """Pixels (B, H, W, 3) or cached memory (B, T, D) -> each layer's queries (L, B, Q, D)."""
    if images.dim() == 4:
        images = encode(detr, feature_maps(detr, images)[-1], positions, mask)
    return torch.stack(decode(detr, images.float(), positions, mask))
