"""What a PhraseHOI is made of. The defaults are the paper's."""

from typing import Any, Literal, Self

from msgspec.structs import replace

from hoikit.language.phrase_vectors import PhraseSettings
from hoikit.language.words import WordSettings
from hoikit.models.folder import ModelConfig
from hoikit.settings import Count, Settings, Share, Side, Weight

Branches = Literal["both", "hoi", "phrase"]


class Shape(Settings, frozen=True):
    detr: dict[str, Any]  # transformers' configuration, so that the folder needs no download
    objects: tuple[str, ...]
    verbs: tuple[str, ...]
    phrase_dim: Count
    branches: Branches


class LossSettings(Settings, frozen=True):
    alpha: Weight = 0.1  # Eq. 1
    beta: Weight = 10.0  # Eq. 2; 0 drops the triplet loss
    margin: Weight = 0.5  # Eq. 3
    distil: Literal["l1", "mse", "kl", "cosine"] = "l1"
    balanced: bool = True  # every class in a batch counts the same in the triplet loss
    auxiliary: bool = True  # the whole loss after every decoder layer


class DecodeSettings(Settings, frozen=True):
    top: Count = 200  # (query, verb) entries
    nms_iou: Share = 0.5  # of both boxes, above which triplet NMS drops the weaker
    # Not in the paper: the least IoU at which a human box gives way to a person that the object
    # heads found. None leaves the human boxes as they are.
    snap: Share | None = None


class Config(ModelConfig, frozen=True, kw_only=True, tag="phrasehoi"):
    short_side: Side
    long_side: Side
    shape: Shape
    words: WordSettings
    phrases: PhraseSettings
    decode: DecodeSettings
    branch: Literal["hoi", "phrase"]  # the one that inference uses

    def resized(self, factor: float, exported: bool) -> Self:
        short_side, long_side = round(self.short_side * factor), round(self.long_side * factor)
        return replace(self, short_side=short_side, long_side=long_side)

    def with_branch(self, branch: str) -> Self | None:
        return replace(self, branch=branch) if branch in ("hoi", "phrase") else None
