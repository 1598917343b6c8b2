"""SigLIP 2's image tower (Tschannen et al., 2025), made to describe many regions in one pass."""

import torch
from torch import Tensor, nn
from transformers import SiglipVisionModel

from hoikit.pretrained import load_pretrained


class RegionEncoder(nn.Module):
    """SigLIP sums its patches up with one attention query. Confining that query to a box gives an
    embedding of the box that text can still be compared with, at a small fraction of a second
    pass's cost.
    """

    def __init__(self, source: str) -> None:
        super().__init__()
        tower = load_pretrained(SiglipVisionModel, source)
        self.tower = getattr(tower, "vision_model", tower)
        self.config = tower.config

    def forward(self, pixels: Tensor, regions: Tensor) -> tuple[Tensor]:
        """Pixels (1, S, S, 3) and each patch's share in each region (R, T) -> (R, D)."""
        tower, head = self.tower, self.tower.head
        tokens = tower.embeddings((pixels.float() / 127.5 - 1).permute(0, 3, 1, 2))
        for layer in tower.encoder.layers:
            tokens = layer(tokens, None)
        tokens = tower.post_layernorm(tokens)[0]

        attention = head.attention
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        query, keys, values = (
            nn.functional.linear(source, weight, bias)
            .reshape(-1, attention.num_heads, attention.head_dim)
            .transpose(0, 1)
            for source, weight, bias in zip(
                (head.probe[0], tokens, tokens), weights, biases, strict=True
            )
        )
        logits = query @ keys.transpose(1, 2) / attention.head_dim**0.5  # (heads, 1, T)
        focus = (logits + regions.clamp(min=1e-9).log()).softmax(-1)  # (heads, R, T)
        pooled = attention.out_proj((focus @ values).transpose(0, 1).flatten(1))
        return (pooled + head.mlp(head.layernorm(pooled)),)

    def example(self) -> list[tuple[Tensor, tuple[int, ...]]]:
        side = self.config.image_size
        regions = torch.ones(3, (side // self.config.patch_size) ** 2)
        return [(torch.zeros(1, side, side, 3, dtype=torch.uint8), ()), (regions, (0,))]
