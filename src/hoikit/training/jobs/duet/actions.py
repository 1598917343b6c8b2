"""Training duet's person head, beside the pair head or by itself."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from hoikit.errors import HoikitError
from hoikit.evaluation import evaluate
from hoikit.files import atomic
from hoikit.inference import load
from hoikit.language.phrases import person_caption
from hoikit.models.duet import person_head, probes
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.person_scorer import TEXTS, PersonScorer
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import WEIGHTS, write_arrays, write_config
from hoikit.runtime import open_backend
from hoikit.scene import Scene
from hoikit.training.job import Job, bundled, weights_of
from hoikit.training.jobs.duet.action_probes import action_verbs, gather, with_probes
from hoikit.training.jobs.duet.people import embed_labelled
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.jobs.duet.start import PHOTOS, Start, choose_start
from hoikit.training.sources import Sources
from hoikit.vocabulary import normalise


def save_person_head(
    folder: Path,
    recipe: DuetRecipe,
    sources: Sources,
    extractor: Extractor,
    start: Start | None,
    texts: Mapping[str, np.ndarray],
) -> None:
    """Also writes the text embeddings: these, and the head's."""
    encoder = extractor.encoder
    scorer = PersonScorer.open(start.folder if start else None, encoder, extractor.settings.encoder)
    parameters = scorer.head.parameters
    if unseen := [person_caption(normalise(verb)) for verb in recipe.unseen.verbs]:
        kept = ~np.isin(parameters.captions, unseen)  # so that they are unseen in the bank too
        parameters = parameters._replace(
            captions=parameters.captions[kept], groups=parameters.groups[kept]
        )
        scorer = PersonScorer(encoder, parameters, scorer.known)
    labelled = [
        (file, embed_labelled(file.scenes, extractor))
        for file in sources.photos
        if any(action_verbs(file)) and any(any(scene.actions()) for scene in file.scenes)
    ]
    if labelled:
        parameters = with_probes(scorer, gather(labelled, scorer), recipe.action_variance)
    parameters.write(folder / person_head.FILE)
    captions = [*parameters.captions.tolist(), *map(person_caption, parameters.trained.tolist())]
    known = embed_texts(encoder, captions, scorer.known)
    write_arrays(folder / TEXTS, {caption: known[caption] for caption in captions} | dict(texts))


class ActionJob(Job):
    """For labels that have no object. It has no epochs, and keeps its start's pair head."""

    size = 0

    @classmethod
    def defaults(cls, device: str, photos: int) -> DuetRecipe:
        return DuetRecipe()

    def __init__(self, recipe: DuetRecipe, sources: Sources, device: str) -> None:
        sources._replace(val=None).require_interactions()
        if sources.val and not any(any(scene.actions()) for scene in sources.val.scenes):
            raise HoikitError(f"{sources.val.path}: has no verb without an object to validate on")
        self.recipe, self.sources, self.start = recipe, sources, choose_start(recipe)
        self.features = recipe.pinned_features()
        self.extractor, self.device = Extractor(self.features, open_backend(device)), device

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        raise NotImplementedError("it has no steps")

    def losses(self, batch: Any) -> dict[str, torch.Tensor]:
        raise NotImplementedError("it has no steps")

    def predict_val(self) -> Iterator[Scene]:
        raise NotImplementedError("it has no epochs")

    def save(self, folder: Path) -> dict[str, Any]:
        start, classes, val = self.start, self.sources.vocabulary.classes, self.sources.val
        texts = start.texts() if start else {}
        save_person_head(folder, self.recipe, self.sources, self.extractor, start, texts)
        features = replace(self.features, detector=bundled(self.features.detector, folder))
        if start:
            for name in (WEIGHTS, PHOTOS, *[probes.FILE] * bool(start.config.shape.verbs)):
                with atomic(folder / name) as scratch:
                    shutil.copyfile(start.folder / name, scratch)
            changed = {"vocabulary": classes, "inherited": start.config.seen.classes}
            config = replace(start.config, features=features, everyday=False, **changed)
        else:  # with no samples, the pair head is never run
            shape = Shape(self.recipe.head, 1, self.extractor.encoder.embed_dim, ())
            write_arrays(folder / WEIGHTS, weights_of(PairHead(shape), torch.float16))
            write_arrays(folder / PHOTOS, {"photos": np.zeros(0, np.int64)})
            config = Config(
                vocabulary=classes, features=features, shape=shape, calibration=Calibration(),
                inherited=(), samples=0, examples=(),
            )  # fmt: skip
        write_config(folder, config)
        report = {"start": start.name if start else "scratch", "classes": len(classes)}
        if val:
            detector = load(folder, device=self.device, vocabulary=val.vocabulary, threshold=0)
            found = detector.stream([scene.image for scene in val.scenes])
            report["val"] = {"action_map": evaluate(val.scenes, found, protocol="action")["mean"]}
        return report
