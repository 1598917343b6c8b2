"""DETR (Carion et al., 2020) from transformers, in the stages that our models need."""

import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection

from hoikit.models.vision.pixels import STRIDE
from hoikit.pretrained import load_pretrained


def feature_maps(detr: nn.Module, pixels: Tensor) -> list[Tensor]:
    """(B, H, W, 3) bytes -> the backbone's maps (B, C, h, w), finest first."""
    mean = torch.tensor([123.675, 116.28, 103.53], device=pixels.device)  # ImageNet's
    deviation = torch.tensor([58.395, 57.12, 57.375], device=pixels.device)
    image = ((pixels.float() - mean) / deviation).permute(0, 3, 1, 2)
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


def example_inputs(width: int) -> list[tuple[Tensor, tuple[int, ...]]]:
    pixels = torch.zeros(1, 3 * STRIDE, 5 * STRIDE, 3, dtype=torch.uint8)
    return [(pixels, (1, 2)), (torch.zeros(1, 15, width), (1,))]


class Detr(nn.Module):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.net = load_pretrained(DetrForObjectDetection, source)

    def forward(self, pixels: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        """One image -> class logits (Q, K + 1), box logits (Q, 4) and embeddings (Q, D)."""
        detr = self.net.model
        maps = feature_maps(detr, pixels)
        queries = decode(detr, encode(detr, maps[-1], positions), positions)[-1][0]
        with torch.autocast(pixels.device.type, enabled=False):  # 16 bits would shift small boxes
            return (
                self.net.class_labels_classifier(queries),
                self.net.bbox_predictor(queries),
                queries,
            )

    def example(self) -> list[tuple[Tensor, tuple[int, ...]]]:
        return example_inputs(self.net.config.d_model)
