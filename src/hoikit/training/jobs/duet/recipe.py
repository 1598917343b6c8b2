"""duet's recipe."""

from hoikit.language.composition import CompositionSettings
from hoikit.language.words import WordSettings
from hoikit.models.duet.config import FeatureSettings, HeadSettings
from hoikit.models.duet.loss import LossSettings
from hoikit.models.vision.detector import DetectorSettings
from hoikit.settings import Share, Side, Weight
from hoikit.training.recipe import Recipe, Schedule


class DuetRecipe(Recipe, frozen=True, kw_only=True, tag="duet"):
    # A trained folder; "scratch"; or "auto", which is the shipped head wherever that fits.
    start: str = "auto"
    schedule: Schedule = Schedule(
        epochs=10, batch_size=48, rate=3e-3, weight_decay=0.1, warmup_steps=30, precision="32-true"
    )
    features: FeatureSettings = FeatureSettings(
        DetectorSettings(short_side=576, long_side=800, int8=True), int8=True
    )
    head: HeadSettings = HeadSettings(width=160, embeddings=False, interactiveness=True)
    loss: LossSettings = LossSettings()
    composition: CompositionSettings = CompositionSettings(similarity=1.0)  # 1 is off
    words: WordSettings = WordSettings(contextual=False)  # for composition
    drop_embeddings: Share = 0.3  # so that any detector's boxes will do
    drop_regions: Share = 0.1  # so that boxes, labels and scores alone will do
    # Further sizes to extract each photo at: the detector's two sides, and the encoder's scale.
    other_sizes: tuple[tuple[Side, Side, Share], ...] = ()
    jitter: Weight = 0.07  # of a box's size
    appearance_decay: Weight = 3.0  # weight decay for the layers that read frozen image features
    own_variance: Weight = 1.0  # of the prior on a verb's own weights; 0 also leaves out its probe
    probe_variance: Weight = 1.0
    power: Weight = 2.5  # of the boxes' scores
    soft_nms: bool = True
    precision: Share = 0.78  # that the default threshold should reach on held-out photos


# What a run that was saved without these keys was trained with.
EARLIER = {
    "start": "scratch",
    "features.int8": False,
    "features.detector.int8": False,
    "head.embeddings": True,
    "head.interactiveness": False,
    "other_sizes": (),
    "own_variance": 0.0,
    "soft_nms": False,
}
