"""The trained head that a run fine-tunes."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from hoikit import pretrained
from hoikit.data import Unseen
from hoikit.errors import HoikitError
from hoikit.files import file_digest
from hoikit.models.duet import network
from hoikit.models.duet.config import Config
from hoikit.models.duet.person_scorer import TEXTS
from hoikit.models.duet.probes import Probes
from hoikit.models.folder import find_model, read_arrays, read_config, read_manifest
from hoikit.training.jobs.duet.recipe import DuetRecipe

log = logging.getLogger(__name__)

PHOTOS = "photos.safetensors"  # a hash of each photo that a head has learnt from


def photo_hash(image: str) -> int:
    return int(file_digest(image)[:15], 16)


class Start(NamedTuple):
    name: str
    folder: Path
    config: Config

    @classmethod
    def open(cls, name: str) -> "Start":
        config = read_config(folder := find_model(name))
        if not isinstance(config, Config) or read_manifest(folder):
            raise HoikitError(f"start: {name} is not a trained duet folder")
        return cls(name, folder, config)

    def texts(self) -> dict[str, np.ndarray]:
        return read_arrays(self.folder / TEXTS)

    def photos(self) -> set[int]:
        return set(read_arrays(self.folder / PHOTOS)["photos"].tolist())

    def extended(self, verbs: Collection[str]) -> tuple[network.PairHead, Probes | None]:
        """Its head and its probes, with blank weights for those verbs that are new to it."""
        old = self.config.shape
        new = sorted({*verbs} - {*old.verbs})
        head = network.PairHead(
            replace(old, verbs=(*old.verbs, *new), novel_verbs=old.novel_verbs + len(new))
        )
        weights = network.load(self.folder, old).state_dict()
        for name, blank in head.state_dict().items():
            if name.endswith(".verb_weights"):
                weights[name] = torch.cat([weights.get(name, blank[:0]), blank[len(old.verbs) :]])
        head.load_state_dict(weights)
        if probes := Probes.read(self.folder) if old.verbs else None:
            probes = probes._replace(weights=np.pad(probes.weights, ((0, len(new)), (0, 0))))
        return head, probes


def choose_start(recipe: DuetRecipe) -> Start | None:
    if recipe.start == "scratch":
        return None
    automatic = recipe.start == "auto"
    start = Start.open("duet" if automatic else recipe.start)
    if recipe.head != start.config.shape.head:
        reason = "has other head settings"
    elif pretrained.identity(recipe.features.encoder) != pretrained.identity(
        start.config.features.encoder
    ):
        reason = "was trained with another encoder"
    elif start.config.shape.verbs and not recipe.verb_variance:
        reason = "needs a verb_variance above 0"
    elif automatic and recipe.unseen != Unseen():
        reason = "may have seen the unseen classes"
    else:
        return start
    if not automatic:
        raise HoikitError(f"start: {recipe.start} {reason}")
    log.info("training from scratch, since the shipped head %s", reason)
    return None
