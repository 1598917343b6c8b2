"""What a model must supply to be trained."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hoikit.scene import Scene
from hoikit.training.recipe import Recipe


class Job(ABC):
    """The constructor takes (recipe, sources, device), and extracts or finds frozen features."""

    recipe: Any
    network: nn.Module
    size: int  # the number of samples

    @classmethod
    @abstractmethod
    def defaults(cls, device: str) -> Recipe:
        """The settings that suit a small set on this device."""

    def plan(self, random: np.random.Generator) -> list[np.ndarray]:
        """One epoch: the samples of each step. Every epoch has the same number of steps."""
        batch_size = self.recipe.schedule.batch_size
        order = np.resize(random.permutation(self.size), -(-self.size // batch_size) * batch_size)
        return list(order.reshape(-1, batch_size))

    @abstractmethod
    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        """A batch of arrays. Each sample has its own generator, whichever process loads it."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Weighted terms, whose mean over the processes is the loss of their joint batch."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [weight for weight in self.network.parameters() if weight.requires_grad]}
        ]

    @abstractmethod
    def predict_val(self) -> Iterator[Scene]:
        """The network's present predictions for the validation photos."""

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model folder, and return what is worth reporting."""


def weights_of(network: nn.Module, dtype: torch.dtype = torch.float32) -> dict[str, np.ndarray]:
    return {
        name: (value.to(dtype) if value.is_floating_point() else value).cpu().numpy()
        for name, value in network.state_dict().items()
    }
