"""What a duet model is made of. A new field's default is what older model folders mean."""

from hoikit import pretrained
from hoikit.models.folder import ModelConfig
from hoikit.models.vision.detector import DetectorSettings
from hoikit.settings import Count, Settings, Share, Weight, Whole
from hoikit.vocabulary import Class, Vocabulary


class FeatureSettings(Settings, frozen=True):
    """Everything that the frozen features of a photo depend on."""

    detector: DetectorSettings = DetectorSettings()
    encoder: str = pretrained.SIGLIP
    encoder_scale: Share = 1.0  # of the image side that it was made for
    int8: bool = False  # on a CPU, for the default encoder
    person_score: Share = 0.1
    object_score: Share = 0.05
    people: Count = 12  # a person is paired with the nearest others, up to this many with them
    objects: Count = 20  # and with this many of the nearest objects
    overlap: Share = 0.5  # boxes of one class that overlap more are duplicates


class HeadSettings(Settings, frozen=True):
    members: Count = 5  # each is trained without one fold of the photos; their logits are averaged
    width: Count = 96
    rounds: Whole = 1  # of competition between the pairs that share a box
    appearance: Whole = 24  # what each frozen embedding is squeezed to; 0 leaves them out
    embeddings: bool = True  # whether the detector's own are among them
    dropout: Share = 0.1
    feature_dropout: Share = 0.3
    priors: bool = False  # how often HICO-DET's training set has each class
    interactiveness: bool = False  # ConsNet's Eq. 1
    levels: Whole = 0  # ConsNet's Eq. 3: the width at which each box is scored by itself
    graph: Share = 0.0  # ConsNet's consistency graph: the neighbours' share in a class's text
    phrase_branch: bool = False  # PhraseHOI's, for training only


class Shape(Settings, frozen=True):
    """The head's settings, and what its weights are counted by."""

    head: HeadSettings
    box_width: Count
    region_width: Count
    verbs: tuple[str, ...] = ()  # those that training asked about, which have weights of their own
    late: Whole = 0  # how many of the last of them were added to a head that was trained already


class Calibration(Settings, frozen=True):
    """score = sigmoid(slope * logit(p) + shift), where p = head * (person * object) ** power."""

    power: Weight = 1.0
    slope: float = 1.0
    shift: float = 0.0
    soft_nms: bool = False  # p falls by its overlap with a better pair of the same class


class Config(ModelConfig, frozen=True, kw_only=True, tag="duet"):
    features: FeatureSettings
    shape: Shape
    calibration: Calibration
    inherited: tuple[Class, ...] = ()  # the classes that the head that it started from had learnt
    samples: Whole = 0  # that it was trained on, those of the head that it started from included
    examples: tuple[Whole, ...] = ()  # likewise, the labelled pairs of each of the shape's verbs

    @property
    def taught(self) -> Vocabulary:
        return Vocabulary((*self.vocabulary, *self.inherited))
