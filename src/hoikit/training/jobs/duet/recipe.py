"""duet's recipe, and the trained head that a run starts from."""

import logging
from pathlib import Path
from typing import NamedTuple

from hoikit import pretrained
from hoikit.data import Unseen
from hoikit.errors import HoikitError
from hoikit.language.composition import CompositionSettings
from hoikit.language.words import WordSettings
from hoikit.models.duet.config import Config, FeatureSettings, HeadSettings
from hoikit.models.duet.loss import LossSettings
from hoikit.models.folder import find_model, read_config
from hoikit.models.vision.detector import DetectorSettings
from hoikit.settings import Share, Weight
from hoikit.training.recipe import Recipe, Schedule

log = logging.getLogger(__name__)


class DuetRecipe(Recipe, frozen=True, kw_only=True, tag="duet"):
    # A trained folder; "scratch"; or "auto", which is the shipped head wherever that fits.
    start: str = "auto"
    schedule: Schedule = Schedule(
        epochs=12, batch_size=48, rate=3e-3, weight_decay=0.1, warmup_steps=30, precision="32-true"
    )
    features: FeatureSettings = FeatureSettings(DetectorSettings(int8=True), int8=True)
    head: HeadSettings = HeadSettings(width=160, embeddings=False, interactiveness=True)
    loss: LossSettings = LossSettings()
    composition: CompositionSettings = CompositionSettings(similarity=1.0)  # 1 is off
    words: WordSettings = WordSettings(contextual=False)  # for composition
    drop_embeddings: Share = 0.3  # so that any detector's boxes will do
    drop_regions: Share = 0.1  # so that boxes, labels and scores alone will do
    jitter: Weight = 0.07  # of a box's size
    appearance_decay: Weight = 3.0  # weight decay for the layers that read frozen image features
    own_variance: Weight = 1.0  # of the prior on a verb's own weights; 0 also leaves out its probe
    probe_variance: Weight = 3.0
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
    "own_variance": 0.0,
    "soft_nms": False,
}


class Start(NamedTuple):
    folder: Path
    config: Config


def open_start(name: str) -> Start:
    config = read_config(folder := find_model(name))
    if not isinstance(config, Config):
        raise HoikitError(f"start: {name} is not a duet model")
    return Start(folder, config)


def choose_start(recipe: DuetRecipe) -> Start | None:
    if recipe.start == "scratch":
        return None
    automatic = recipe.start == "auto"
    start = open_start("duet" if automatic else recipe.start)
    if recipe.head != start.config.shape.head:
        reason = "has other head settings"
    elif pretrained.identity(recipe.features.encoder) != pretrained.identity(
        start.config.features.encoder
    ):
        reason = "was trained with another encoder"
    elif start.config.shape.verbs and not recipe.own_variance:
        reason = "needs an own_variance above 0"
    elif automatic and recipe.unseen != Unseen():
        reason = "may have seen the unseen classes"
    else:
        return start
    if not automatic:
        raise HoikitError(f"start: {recipe.start} {reason}")
    log.info("training from scratch, since the shipped head %s", reason)
    return None
