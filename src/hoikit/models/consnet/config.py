"""What a ConsNet is made of. The defaults are the paper's."""

from typing import Literal, Self

from msgspec.structs import replace

from hoikit.language.consistency import GraphSettings
from hoikit.language.words import WordSettings
from hoikit.models.detectors import DetectorSettings
from hoikit.models.folder import ModelConfig
from hoikit.settings import Count, Settings, Share, Weight, Whole

Maps = tuple[Literal["c3", "c4", "c5", "memory"], ...]


class CandidateSettings(Settings, frozen=True):
    """At test time. Training takes every box above `object_score`."""

    person_score: Share = 0.5  # the least that a box needs
    object_score: Share = 0.1  # the least that a box needs
    people: Count = 10
    objects: Count = 20
    people_as_objects: Whole = 3  # they compete for places among the objects


class VisualSettings(Settings, frozen=True):
    embed_dim: Count = (
        1024  # of the trunks and the joint space; the other layers are fractions of it
    )
    layout: Literal["area", "sides"] = "area"  # what of the union box Eq. 4 divides by
    gamma: Weight = 10.0  # the factor of each cosine
    dropout: Share = 0.0  # on the appearance features


class SemanticSettings(Settings, frozen=True):
    kind: Literal["gat", "gcn", "sgc", "sage", "mlp", "none"] = "gat"
    depth: Count = 3  # layers
    hidden_dim: Count = 4096
    heads: Count = 8
    last_heads: Count = 4  # attention heads of the last layer


class ScoreSettings(Settings, frozen=True):
    interactiveness: Share = 0.01  # theta: pairs at or below it are suppressed
    least: Share = 0.001  # the least score that is kept


class Config(ModelConfig, frozen=True, kw_only=True, tag="consnet"):
    detector: DetectorSettings
    maps: Maps
    appearance_dim: Count
    candidates: CandidateSettings
    visual: VisualSettings
    semantic: SemanticSettings
    words: WordSettings
    graph: GraphSettings
    scores: ScoreSettings

    def resized(self, factor: float, exported: bool) -> Self:
        return replace(self, detector=self.detector.resized(factor))
