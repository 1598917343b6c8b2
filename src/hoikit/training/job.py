"""What a model must supply to be trained."""

import logging
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.evaluation import shared_map
from hoikit.files import atomic
from hoikit.models.detectors import DetectorSettings
from hoikit.models.folder import DETECTOR
from hoikit.scene import Scene
from hoikit.training.recipe import Recipe
from hoikit.training.sources import Source, Sources
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

Gather = Callable[[Any], Sequence[Any]]
"""One process's value -> every process's."""


class Task(ABC):
    """Makes a model folder. One that is no `Job` has no epochs, and needs no extra."""

    recipe: Any
    sources: Sources

    @abstractmethod
    def __init__(self, recipe: Any, sources: Sources, device: str) -> None:
        """Extract or find the frozen features, and build any network."""

    @classmethod
    def create(cls, recipe: Any, sources: Sources, device: str) -> Self:
        """With its first weights drawn from the seed, and blind to the unseen classes."""
        torch.manual_seed(recipe.seed)
        return cls(recipe, sources.without(recipe.unseen), device)

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model folder, and return what is worth reporting."""


class Job(Task):
    network: nn.Module
    size: int  # the number of samples

    @classmethod
    @abstractmethod
    def defaults(cls, photos: int) -> Recipe:
        """The settings that suit this many photos. They are the same on every device."""

    @classmethod
    def inherit(cls, defaults: Any, keys: Mapping[str, Any]) -> Recipe:
        """The defaults, with what follows from the keys that the user has set."""
        return defaults

    @classmethod
    def task_for(cls, sources: Sources) -> type[Task]:
        """Itself, unless these labels need less."""
        for source in sources.photos + sources.boxes_only + ([sources.val] if sources.val else []):
            if source.is_folder:
                raise HoikitError(
                    f"{source.path}: is a folder. Class folders teach phrases to duet, in a run "
                    "without pairs; this one takes label files, such as labels.jsonl"
                )
        return cls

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

    def keep(self, checkpoint: dict[str, Any]) -> None:
        """Add to a checkpoint what neither the weights nor the recipe can give back."""

    def restore(self, checkpoint: Mapping[str, Any]) -> None:
        """Take back what `keep` added."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [weight for weight in self.network.parameters() if weight.requires_grad]}
        ]

    @abstractmethod
    def predict_val(self) -> Iterator[Scene]:
        """The network's present predictions for this process's share of the validation photos."""

    def validate(self, val: Source, gather: Gather) -> float:
        """The figure that picks the best epoch. Every process must call it."""

        def labelled(scene: Scene) -> Scene:  # an epoch may well predict none of these classes
            links = zip(scene.interactions, scene.resolved(), strict=True)
            known = val.vocabulary.index
            kept = [link for link, t in links if t.name in known]
            return replace(scene, interactions=kept)

        found = map(labelled, self.predict_val())
        return shared_map(val.scenes, found, val.vocabulary, gather)


def with_enough_epochs(recipe: Any, photos: int, least_seen: int) -> Any:
    """A few photos get more epochs, up to eight times as many, so that there are enough steps."""
    usual = recipe.schedule.epochs
    epochs = min(max(least_seen // photos, usual), 8 * usual)
    return replace(recipe, schedule=replace(recipe.schedule, epochs=epochs))


def weights_of(network: nn.Module, dtype: torch.dtype = torch.float32) -> dict[str, np.ndarray]:
    return {
        name: (value.to(dtype) if value.is_floating_point() else value).cpu().numpy()
        for name, value in network.state_dict().items()
    }


def pinned(detector: DetectorSettings) -> DetectorSettings:
    return replace(detector, source=pretrained.pin(detector.source))


def bundled(detector: DetectorSettings, folder: Path) -> DetectorSettings:
    """Copy a local detector into the model folder, which then opens wherever it is moved."""
    if not Path(detector.source).is_dir():
        return detector
    for path in Path(detector.source).iterdir():  # its weights, and any processor and tokenizer
        if path.suffix in (".json", ".safetensors", ".txt", ".model") and path.name != "run.json":
            with atomic(folder / DETECTOR / path.name) as scratch:
                shutil.copyfile(path, scratch)
    return replace(detector, source=f"./{DETECTOR}")


def warn_of_unfound(vocabulary: Vocabulary, labels: Sequence[str] | None) -> None:
    if unfound := [obj for obj in vocabulary.objects if labels and obj not in labels]:
        log.warning(
            "the detector cannot find %s; teach it with `hoikit train detector`, or detect with "
            "--boxes",
            ", ".join(map(repr, unfound[:5])) + (" and more" if unfound[5:] else ""),
        )
