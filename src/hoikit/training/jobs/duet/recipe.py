"""duet's recipe."""

from typing import ClassVar

from msgspec.structs import replace

from hoikit import pretrained
from hoikit.language.composition import CompositionSettings
from hoikit.language.words import WordSettings
from hoikit.models.duet.config import FeatureSettings, HeadSettings
from hoikit.models.duet.loss import LossSettings
from hoikit.models.duet.teaching import VARIANCE
from hoikit.settings import Share, Side, Weight
from hoikit.training.job import pinned
from hoikit.training.recipe import Recipe, Schedule


class DuetRecipe(Recipe, frozen=True, kw_only=True, tag="duet"):
    # A trained folder to fine-tune; "scratch"; or "auto", which is the shipped head if that fits.
    start: str = "auto"
    schedule: Schedule = Schedule(
        epochs=10, batch_size=48, rate=3e-3, weight_decay=0.1, warmup_steps=30, dtype="32-true"
    )
    features: FeatureSettings = FeatureSettings()
    head: HeadSettings = HeadSettings()
    loss: LossSettings = LossSettings()
    composition: CompositionSettings = CompositionSettings(similarity=1.0)  # 1 is off
    words: WordSettings = WordSettings(contextual=False)  # for composition
    drop_embeddings: Share = 0.3  # the detector's, so that any detector's boxes will do
    drop_regions: Share = 0.1  # the encoder's too, so that boxes, labels and scores will do
    # Further sizes to extract each photo at: the detector's two sides, and the encoder's scale.
    other_sizes: tuple[tuple[Side, Side, Share], ...] = ()
    jitter: Weight = 0.07  # of a box's size
    appearance_decay: Weight = 3.0  # weight decay for the layers that read image embeddings
    verb_variance: Weight = 1.0  # of the prior on a verb's weights; 0 omits them and its probe
    probe_variance: Weight = 1.0  # of the prior on a verb's linear probe
    action_variance: Weight = VARIANCE  # of the probe of a verb without an object
    power: Weight = 2.5  # of the boxes' scores
    soft_nms: bool = True  # decay the scores of overlapping pairs
    target_precision: Share = 0.78  # at the default threshold, on held-out photos
    part_keys: ClassVar = ("features.detector.source", "features.encoder", "words.source", "start")

    def pinned_features(self) -> FeatureSettings:
        detector, encoder = pinned(self.features.detector), pretrained.pin(self.features.encoder)
        return replace(self.features, detector=detector, encoder=encoder)
