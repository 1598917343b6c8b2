"""PhraseHOI's network (Fig. 2): a DETR whose queries feed an HOI branch and a phrase branch."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DetrConfig, DetrModel

from hoikit.models.detectors.detr_network import all_layers, example_inputs, streamline
from hoikit.models.detectors.tuning import inherited
from hoikit.models.folder import load_weights
from hoikit.models.layers import mlp
from hoikit.models.phrasehoi.config import Shape
from hoikit.pretrained import quiet
from hoikit.runtime.network import Example, Network

BRANCH_HEADS = {"hoi": ("object_class", "verb_class"), "phrase": ("phrase",)}


class PhraseHoi(nn.Module):
    """Each class head ends with the background. Before it, the object head has "no object"."""

    def __init__(self, detr: Any, shape: Shape) -> None:
        super().__init__()
        self.detr, dim = detr, detr.config.d_model
        self.heads = nn.ModuleDict(
            {
                "human_class": nn.Linear(dim, 2),
                "human_box": mlp(dim, 4),
                "object_box": mlp(dim, 4),
                "object_class": nn.Linear(dim, len(shape.objects) + 2),
                "verb_class": nn.Linear(dim, len(shape.verbs) + 1),
                "phrase": mlp(dim, shape.phrase_dim),
            }
        )
        self.keep(shape.branches)

    def keep(self, branches: str) -> None:
        """Remove the other branch. The boxes and the human class serve both."""
        for branch, names in BRANCH_HEADS.items():
            for name in names if branches not in ("both", branch) else ():
                if name in self.heads:
                    del self.heads[name]

    def start_from(
        self, detector: Any, labels: Mapping[int, str], objects: tuple[str, ...]
    ) -> None:
        """Take over DETR's own heads: each query starts out finding its object, twice."""
        for name in ("human_box", "object_box"):
            for depth, layer in enumerate(detector.bbox_predictor.layers):
                self.heads.get_submodule(f"{name}.{2 * depth}").load_state_dict(layer.state_dict())
        if "object_class" in self.heads:
            classes = detector.class_labels_classifier
            self.heads["object_class"] = inherited(classes, labels, [*objects, "", None], -1)

    def forward(
        self, images: Tensor, positions: Tensor, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Each head's output after each decoder layer: (L, B, Q, ...). Boxes are logits."""
        return self.read(all_layers(self.detr, images, positions, mask))

    def read(self, queries: Tensor) -> dict[str, Tensor]:
        with torch.autocast(queries.device.type, enabled=False):  # 16 bits would shift small boxes
            return {name: head(queries.float()) for name, head in self.heads.items()}


class OneBranch(Network):
    """Inference, from the last decoder layer."""

    def __init__(self, network: PhraseHoi, branch: str) -> None:
        super().__init__()
        self.network = network
        self.names = "human_class", "human_box", "object_box", *BRANCH_HEADS[branch]

    def forward(self, images: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        """RGB bytes (1, H, W, 3) in whole 32-pixel cells, and each cell's sine code (1, cells, D)
        -> each query's human class, human box, object box, and the branch's heads.
        """
        queries = all_layers(self.network.detr, images, positions, None)[-1]
        outputs = self.network.read(queries.flatten(0, 1))
        return tuple(outputs[name] for name in self.names)

    def example_inputs(self) -> Example:
        return example_inputs(self.network.detr.config.d_model)


def load(folder: Path, settings: tuple[Shape, str]) -> OneBranch:
    shape, branch = settings
    with quiet():
        detr = DetrModel(DetrConfig.from_dict(deepcopy(shape.detr)))
    network = load_weights(PhraseHoi(streamline(detr), shape), folder)
    network.keep(branch)
    return OneBranch(network, branch)
