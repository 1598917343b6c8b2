"""SigLIP 2's towers. The image tower is made to embed many regions in one pass."""

from math import isqrt

import torch
from torch import Tensor, nn
from transformers import SiglipTextModel, SiglipVisionModel

from hoikit.pretrained import load_pretrained
from hoikit.runtime.network import Example, Network


class RegionEncoder(Network):
    """SigLIP sums its patches up with one attention query. Confining that query to a box gives an
    embedding of the box that text can still be compared with, at a small fraction of a second
    pass's cost.

    With a `side` other than its own, the tower's position codes are resampled to that grid.
    """

    def __init__(self, source: str, side: int) -> None:
        super().__init__()
        tower = load_pretrained(SiglipVisionModel, source)
        self.tower = getattr(tower, "vision_model", tower)
        self.side, cells = side, side // tower.config.patch_size
        codes = self.tower.embeddings.position_embedding.weight.detach()
        grid = codes.T.unflatten(1, (isqrt(len(codes)), -1))[None]
        grid = nn.functional.interpolate(grid, (cells, cells), mode="bicubic")
        self.register_buffer("positions", grid.flatten(2).transpose(1, 2).contiguous())
        self.cells = cells**2
        if tower.config.hidden_act == "gelu_pytorch_tanh":  # within 0.0005 of GELU, and slower
            for layer in self.tower.encoder.layers:
                layer.mlp.activation_fn = nn.GELU()

    def forward(self, pixels: Tensor, regions: Tensor) -> tuple[Tensor]:
        """RGB bytes (B, S, S, 3) and each patch's share in each region (B * R, T) -> (B * R, E)."""
        tower, head = self.tower, self.tower.head
        image = (pixels.float() / 127.5 - 1).permute(0, 3, 1, 2)
        tokens = tower.embeddings.patch_embedding(image).flatten(2).transpose(1, 2) + self.positions
        for layer in tower.encoder.layers:
            tokens = layer(tokens, None)
        tokens = tower.post_layernorm(tokens)

        attention, heads = head.attention, (head.attention.num_heads, head.attention.head_dim)
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        query = nn.functional.linear(head.probe[0, 0], weights[0], biases[0]).view(heads)
        # There is one query, so it can meet the keys' weights first, and no key is ever computed.
        probe = (query[:, None] @ weights[1].view(*heads, -1))[:, 0] / heads[1] ** 0.5
        shown = nn.functional.linear(tokens, probe).softmax(1)  # (B, T, heads)
        values = nn.functional.linear(tokens, weights[2], biases[2]).unflatten(2, heads)
        # A region's attention is that times its shares, normalised, which is never laid out whole.
        shares = regions.reshape(tokens.shape[0], -1, self.cells).clamp(min=1e-9)
        sums = (shares @ (shown[..., None] * values).flatten(2)).unflatten(2, heads)
        pooled = (sums / (shares @ shown)[..., None]).reshape(-1, attention.embed_dim)
        pooled = attention.out_proj(pooled)
        return (pooled + head.mlp(head.layernorm(pooled)),)

    def example_inputs(self) -> Example:
        pixels = torch.zeros(1, self.side, self.side, 3, dtype=torch.uint8)
        return {"pixels": (pixels, ()), "regions": (torch.ones(3, self.cells), (0,))}


class TextEncoder(Network):
    def __init__(self, source: str) -> None:
        super().__init__()
        tower = load_pretrained(SiglipTextModel, source)
        self.tower = getattr(tower, "text_model", tower)
        del self.tower.embeddings.token_embedding

    def forward(self, tokens: Tensor) -> tuple[Tensor]:
        """The tokens' embeddings (B, T, D), padded to the tower's length -> (B, E)."""
        tower = self.tower
        *layers, last = tower.encoder.layers
        tokens = tokens + tower.embeddings.position_embedding.weight
        for layer in layers:
            tokens = layer(tokens, None)
        # Only the last position is read, so the others need no last feed-forward block.
        token = (tokens + last.self_attn(last.layer_norm1(tokens), None)[0])[:, -1]
        token = token + last.mlp(last.layer_norm2(token))
        return (tower.head(tower.final_layer_norm(token)),)

    def example_inputs(self) -> Example:
        positions = self.tower.embeddings.position_embedding.weight
        return {"tokens": (torch.zeros(1, *positions.shape), ())}
