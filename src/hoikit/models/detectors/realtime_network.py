"""RT-DETR, D-FINE and RF-DETR from transformers, with their processors' scaling built in."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForObjectDetection

from hoikit import pretrained
from hoikit.runtime.network import Example, Network


def _fix_positions(embeddings: Any, width: int, height: int) -> None:
    """Resize the position embeddings once, since OpenVINO ignores ONNX's antialiasing."""
    patches = (height // embeddings.patch_size) * (width // embeddings.patch_size)
    tokens = torch.empty(1, 1 + patches, embeddings.position_embeddings.shape[-1])
    resized = embeddings.interpolate_pos_encoding(tokens, height, width).detach()
    embeddings.position_embeddings = torch.nn.Parameter(resized)
    embeddings.interpolate_pos_encoding = lambda *_: embeddings.position_embeddings


class RealtimeNetwork(Network):
    mean: Tensor
    deviation: Tensor

    def __init__(self, source: str, size: tuple[int, int], with_map: bool) -> None:
        super().__init__()
        self.net = pretrained.load_pretrained(AutoModelForObjectDetection, source)
        self.size, self.with_map, processor = size, with_map, pretrained.read_processor(source)
        self.is_rf_detr = self.net.config.model_type == "rf_detr"
        scale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
        normalised = processor.get("do_normalize", self.is_rf_detr)
        for name, key, plain in (("mean", "image_mean", 0.0), ("deviation", "image_std", 1.0)):
            values = torch.tensor(processor[key] if normalised else [plain] * 3)
            self.register_buffer(name, values[:, None, None] / scale)
        for module in self.net.modules():
            if self.is_rf_detr and hasattr(module, "interpolate_pos_encoding"):
                _fix_positions(module, *size)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """RGB bytes (1, H, W, 3) -> class logits (Q, K), boxes (Q, 4) as centre and size in 0..1,
        embeddings (Q, D), and for ConsNet a feature map.
        """
        found = self.net((pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation)
        rows = [t.flatten(0, 1) for t in (found.logits, found.pred_boxes, found.last_hidden_state)]
        if not self.with_map:
            return tuple(rows)
        return (
            *rows,
            found.backbone_features if self.is_rf_detr else found.encoder_last_hidden_state[-2],
        )

    def example_inputs(self) -> Example:
        return {"pixels": (torch.zeros(1, *self.size[::-1], 3, dtype=torch.uint8), ())}
