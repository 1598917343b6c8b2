"""What a duet model is made of."""

from hoikit import pretrained
from hoikit.models.folder import ModelConfig
from hoikit.models.vision.detector import DetectorSettings
from hoikit.settings import Count, Settings, Share, Weight, Whole


class FeatureSettings(Settings, frozen=True):
    """Everything that the frozen features of a photo depend on."""

    detector: DetectorSettings = DetectorSettings()
    encoder: str = pretrained.SIGLIP
    person_score: Share = 0.1
    object_score: Share = 0.05
    people: Count = 12
    objects: Count = 20
    overlap: Share = 0.5  # boxes of one class that overlap more are duplicates


class HeadSettings(Settings, frozen=True):
    members: Count = 5  # each is trained without one fold of the photos; their logits are averaged
    width: Count = 96
    rounds: Whole = 1  # of competition between the pairs that share a box
    appearance: Count = 24  # what each frozen embedding is squeezed to
    dropout: Share = 0.1
    feature_dropout: Share = 0.3


class Shape(Settings, frozen=True):
    """The head's settings, and the widths of the frozen embeddings that it reads."""

    head: HeadSettings
    box_width: Count
    region_width: Count


class Calibration(Settings, frozen=True):
    """score = sigmoid(slope * logit(p) + shift), where p = head * (person * object) ** power."""

    power: Weight = 1.0
    slope: float = 1.0
    shift: float = 0.0


class Config(ModelConfig, frozen=True, kw_only=True, tag="duet"):
    features: FeatureSettings
    shape: Shape
    calibration: Calibration
