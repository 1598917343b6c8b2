"""What a duet model is made of. A new field's default is what older model folders mean."""

from typing import Self

from msgspec.structs import replace

from hoikit import pretrained
from hoikit.models.detectors import DetectorSettings
from hoikit.models.folder import ModelConfig
from hoikit.settings import Count, Settings, Share, Weight, Whole
from hoikit.vocabulary import Class, Vocabulary

BASE = pretrained.SIGLIP.partition("@")[0]


class FeatureSettings(Settings, frozen=True):
    """Everything that the frozen features of a photo depend on."""

    detector: DetectorSettings = DetectorSettings(short_side=576, long_side=800, int8=True)
    encoder: str = pretrained.SIGLIP  # a hub name or a folder
    encoder_scale: Share = 1.0  # of the image side that it was made for
    int8: bool = True  # on a CPU, for the default encoder
    person_score: Share = 0.1  # the least that a box needs
    object_score: Share = 0.05  # the least that a box needs
    people: Count = 12  # a person is paired with the nearest others, up to this many with them
    objects: Count = 20  # and with this many of the nearest objects
    nms_iou: Share = 0.5  # above which the weaker of two boxes is dropped
    flip: bool = False  # merge the boxes of a second pass, on the mirror image


class HeadSettings(Settings, frozen=True):
    members: Count = 5  # of the ensemble; each is trained without one fold of the photos
    hidden_dim: Count = 160
    attention_layers: Whole = 1  # among the pairs that share a box
    appearance_dim: Whole = 24  # the bottleneck for each frozen embedding; 0 leaves them out
    detector_embeddings: bool = False  # whether those are among them
    dropout: Share = 0.1
    feature_dropout: Share = 0.3  # on the frozen embeddings
    priors: bool = False  # each class's frequency in HICO-DET's training set
    interactiveness: bool = True  # ConsNet's Eq. 1
    levels: Whole = 0  # ConsNet's Eq. 3: the dimension in which each box is scored by itself
    graph: Share = 0.0  # ConsNet's consistency graph: the neighbours' share in a class embedding
    phrase_branch: bool = False  # PhraseHOI's, for training only


class Shape(Settings, frozen=True):
    """The head's settings, and the sizes that its weights take from the data."""

    head: HeadSettings
    detector_dim: Count
    embed_dim: Count
    verbs: tuple[str, ...]  # those in the training vocabulary, each with learnt weights
    novel_verbs: Whole = 0  # how many of the last of them were added in fine-tuning


class Calibration(Settings, frozen=True):
    """score = sigmoid(slope * logit(p) + shift), where p = head * (person * object) ** power."""

    power: Weight = 1.0
    slope: float = 1.0
    shift: float = 0.0
    soft_nms: bool = False  # applied to p


class Config(ModelConfig, frozen=True, kw_only=True, tag="duet"):
    features: FeatureSettings
    shape: Shape
    calibration: Calibration
    inherited: tuple[Class, ...]  # the classes of the head that it was fine-tuned from
    samples: Whole  # images that the pair head was trained on, that head's included
    examples: tuple[Whole, ...]  # likewise, the labelled pairs of each of the shape's verbs
    everyday: bool = False  # by default, it names the everyday actions beside its vocabulary
    large_encoder: bool = False  # for the phrases that have no probe

    @property
    def seen(self) -> Vocabulary:
        """Every class that the pair head was trained on."""
        return Vocabulary(name for name in (*self.vocabulary, *self.inherited) if name[1])

    def resized(self, factor: float, exported: bool) -> Self:
        features = replace(self.features, detector=self.features.detector.resized(factor))
        scale = min(features.encoder_scale * (1 if exported else factor), 1.0)
        return replace(self, features=replace(features, encoder_scale=scale))

    def accurate(self, exported: bool) -> Self:
        """An export holds only its own encoder."""
        large = not exported and self.features.encoder.partition("@")[0] == BASE
        features = replace(self.features, detector=self.features.detector.resized(4 / 3), flip=True)
        return replace(self, features=features, large_encoder=large)
