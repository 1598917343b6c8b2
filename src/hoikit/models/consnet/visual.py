"""The visual embedding network (Sec. 3.2), and the four-level scores of Eq. 1 and 3."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hoikit.models.consnet.config import VisualSettings
from hoikit.models.folder import load_weights
from hoikit.runtime.network import Example, Network


def hidden(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class Mapper(nn.Module):
    """Fig. 4a: one box's appearance (P, A) -> embedding (P, D) and interactiveness logit (P, 1)."""

    def __init__(self, appearance: int, dim: int) -> None:
        super().__init__()
        self.trunk = hidden(appearance, dim)
        self.embed = nn.Linear(dim, dim)
        self.interactive = nn.Sequential(hidden(dim, dim // 2), nn.Linear(dim // 2, 1))

    def forward(self, box: Tensor) -> tuple[Tensor, Tensor]:
        state = self.trunk(box)
        return self.embed(state), self.interactive(state)


class Fusion(nn.Module):
    """Fig. 4b: the same from both boxes' appearance and their layout (P, 8)."""

    def __init__(self, appearance: int, dim: int) -> None:
        super().__init__()
        half, quarter = dim // 2, dim // 4
        self.human, self.object = hidden(appearance, half), hidden(appearance, half)
        self.layout = nn.Sequential(hidden(8, dim // 8), hidden(dim // 8, quarter))
        self.embed = nn.Sequential(hidden(2 * half + quarter, dim), nn.Linear(dim, dim))
        self.interactive = nn.Sequential(hidden(2 * half + quarter, half), nn.Linear(half, 1))

    def forward(self, human: Tensor, obj: Tensor, layout: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([self.human(human), self.object(obj), self.layout(layout)], 1)
        return self.embed(state), self.interactive(state)


class VisualNetwork(Network):
    def __init__(self, appearance: int, settings: VisualSettings) -> None:
        super().__init__()
        self.appearance, self.settings = appearance, settings
        self.dropout = nn.Dropout(settings.dropout)
        self.human, self.object = (Mapper(appearance, settings.embed_dim) for _ in range(2))
        self.action, self.interaction = (Fusion(appearance, settings.embed_dim) for _ in range(2))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(
        self, human: Tensor, obj: Tensor, layout: Tensor, templates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Appearance (P, A) twice, layout (P, 8) and each class's semantic embeddings (C, 4, D)
        -> the logits of the class scores r (P, C) and of interactiveness (P,).
        """
        human, obj = self.dropout(human.float()), self.dropout(obj.float())
        embeddings, interactive = zip(
            self.human(human),
            self.object(obj),
            self.action(human, obj, layout),
            self.interaction(human, obj, layout),
            strict=True,
        )
        # With each level at unit length, one product adds up the four cosines of Eq. 3.
        visual = F.normalize(torch.stack(embeddings, 1), dim=2).flatten(1)
        semantic = F.normalize(templates, dim=2).flatten(1)
        return self.settings.gamma * visual @ semantic.T, torch.cat(interactive, 1).sum(1)

    def example_inputs(self) -> Example:
        tensors = {name: torch.ones(3, self.appearance).half() for name in ("human", "object")}
        tensors |= {
            "layout": torch.ones(3, 8),
            "templates": torch.ones(5, 4, self.settings.embed_dim),
        }
        return {name: (tensor, (0,)) for name, tensor in tensors.items()}


def load(folder: Path, shape: tuple[int, VisualSettings]) -> VisualNetwork:
    return load_weights(VisualNetwork(*shape), folder)
