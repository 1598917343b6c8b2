"""The visual embedding network (Sec. 3.2), and the four-level scores of Eq. 1 and 3."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hoikit.models.consnet.config import VisualSettings
from hoikit.models.folder import load_weights


def hidden(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class Mapper(nn.Module):
    """Fig. 4a: one box's appearance (P, A) -> embedding (P, D) and interactiveness logit (P, 1)."""

    def __init__(self, appearance: int, width: int) -> None:
        super().__init__()
        self.trunk = hidden(appearance, width)
        self.embed = nn.Linear(width, width)
        self.interactive = nn.Sequential(hidden(width, width // 2), nn.Linear(width // 2, 1))

    def forward(self, box: Tensor) -> tuple[Tensor, Tensor]:
        state = self.trunk(box)
        return self.embed(state), self.interactive(state)


class Fusion(nn.Module):
    """Fig. 4b: the same from both boxes' appearance and their layout (P, 8)."""

    def __init__(self, appearance: int, width: int) -> None:
        super().__init__()
        half, quarter = width // 2, width // 4
        self.human, self.thing = hidden(appearance, half), hidden(appearance, half)
        self.layout = nn.Sequential(hidden(8, width // 8), hidden(width // 8, quarter))
        self.embed = nn.Sequential(hidden(2 * half + quarter, width), nn.Linear(width, width))
        self.interactive = nn.Sequential(hidden(2 * half + quarter, half), nn.Linear(half, 1))

    def forward(self, human: Tensor, thing: Tensor, layout: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([self.human(human), self.thing(thing), self.layout(layout)], 1)
        return self.embed(state), self.interactive(state)


class VisualNetwork(nn.Module):
    def __init__(self, appearance: int, settings: VisualSettings) -> None:
        super().__init__()
        self.appearance, self.settings = appearance, settings
        self.dropout = nn.Dropout(settings.dropout)
        self.human, self.thing = (Mapper(appearance, settings.width) for _ in range(2))
        self.action, self.interaction = (Fusion(appearance, settings.width) for _ in range(2))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(
        self, human: Tensor, thing: Tensor, layout: Tensor, templates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Appearance (P, A) twice, layout (P, 8) and each class's semantic embeddings (C, 4, D)
        -> the logits of the class scores r (P, C) and of interactiveness (P,).
        """
        human, thing = self.dropout(human.float()), self.dropout(thing.float())
        embeddings, interactive = zip(
            self.human(human),
            self.thing(thing),
            self.action(human, thing, layout),
            self.interaction(human, thing, layout),
            strict=True,
        )
        # With each level at unit length, one product adds up the four cosines of Eq. 3.
        visual = F.normalize(torch.stack(embeddings, 1), dim=2).flatten(1)
        semantic = F.normalize(templates, dim=2).flatten(1)
        return self.settings.gamma * visual @ semantic.T, torch.cat(interactive, 1).sum(1)

    def example(self) -> list[tuple[Tensor, tuple[int, ...]]]:
        looks = [torch.ones(3, self.appearance, dtype=torch.float16) for _ in range(2)]
        tensors = *looks, torch.ones(3, 8), torch.ones(5, 4, self.settings.width)
        return [(tensor, (0,)) for tensor in tensors]


def load(folder: Path, shape: tuple[int, VisualSettings]) -> VisualNetwork:
    return load_weights(VisualNetwork(*shape), folder)
