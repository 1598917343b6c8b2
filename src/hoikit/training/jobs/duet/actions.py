"""Training duet's person head, beside the pair head or by itself."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from hoikit.errors import HoikitError
from hoikit.evaluation import evaluate
from hoikit.files import atomic
from hoikit.inference import load
from hoikit.inference.queries import Queries
from hoikit.language.phrases import person_caption
from hoikit.media import read_photo
from hoikit.models.duet import probes
from hoikit.models.duet.config import Calibration, Config, Shape
from hoikit.models.duet.features import Extractor
from hoikit.models.duet.network import PairHead
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.duet.predictor import Predictor
from hoikit.models.duet.teaching import taught
from hoikit.models.folder import WEIGHTS, read_arrays, write_arrays, write_config
from hoikit.models.prediction import Arrays
from hoikit.models.retrieval import Example
from hoikit.runtime import open_backend
from hoikit.training.cache import View, cached
from hoikit.training.job import Task, bundled, weights_of
from hoikit.training.jobs.duet.action_labels import action_verbs, gather
from hoikit.training.jobs.duet.people import embed_labelled
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.jobs.duet.start import PHOTOS, Start, choose_start
from hoikit.training.sources import Sources
from hoikit.vocabulary import Vocabulary, normalise

log = logging.getLogger(__name__)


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
    home, known = (start.folder, start.texts()) if start else (None, {})
    scorer = PersonScorer.open(home, encoder, extractor.settings.encoder, known)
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
        if not file.is_folder
        and any(action_verbs(file))
        and any(any(scene.actions()) for scene in file.scenes)
    ]
    if labelled:
        scorer = taught(scorer, gather(labelled, scorer), recipe.action_variance)
    scorer.write(folder, texts)


class ActionTask(Task):
    """For labels that have no object, and for class folders. It keeps its start's pair head."""

    def __init__(self, recipe: DuetRecipe, sources: Sources, device: str) -> None:
        sources._replace(val=None).require_interactions()
        if sources.val and not any(any(scene.actions()) for scene in sources.val.scenes):
            raise HoikitError(f"{sources.val.path}: has no verb without an object to validate on")
        self.recipe, self.sources, self.start = recipe, sources, choose_start(recipe)
        self.features = recipe.pinned_features()
        self.extractor, self.device = Extractor(self.features, open_backend(device)), device

    def _teach_folders(self, folder: Path, config: Config) -> dict[str, int]:
        """Returns how many photos were learnt from, and how many show nobody."""
        scenes = [scene for file in self.sources.photos if file.is_folder for scene in file.scenes]
        if not (scenes := [scene for scene in scenes if scene.interactions]):
            return {}
        predictor = Predictor(folder, config, self.extractor.backend)
        retriever = predictor.retriever()
        queries, labels = Queries(predictor, config, predictor.detector.labels), Vocabulary(())

        def extract(view: View) -> Arrays:
            return retriever.extract(read_photo(view.image, predictor.short_side), None, labels)

        fingerprint = retriever.fingerprint, retriever.features_fingerprint
        paths = cached(
            [View(s.image) for s in scenes], fingerprint, extract, self.extractor.backend
        )
        examples = [
            Example(read_arrays(path), queries.answerable(scene.interactions[0].verb))
            for scene, path in zip(scenes, paths, strict=True)
        ]
        for scene, example in zip(scenes, examples, strict=True):
            if "framings" not in example.features:
                log.warning("%s: left out, since nobody was found in it", scene.image)
        retriever, used = retriever.taught(examples, self.recipe.action_variance)
        retriever.scorers[0].write(folder)
        return {"photos": used, "without_people": len(examples) - used}

    def save(self, folder: Path) -> dict[str, Any]:
        start, classes, val = self.start, self.sources.vocabulary.classes, self.sources.val
        save_person_head(folder, self.recipe, self.sources, self.extractor, start, {})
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
        report: dict[str, Any] = {
            "start": start.name if start else "scratch",
            "classes": len(classes),
        }
        report |= self._teach_folders(folder, replace(config, features=self.features))
        write_config(folder, config)  # last, since it makes the folder a model
        if val:
            detector = load(folder, device=self.device, vocabulary=val.vocabulary, threshold=0)
            found = detector.stream([scene.image for scene in val.scenes])
            report["val"] = {
                "action_map": evaluate(val.scenes, found, protocol="action", photos=val.is_folder)[
                    "mean"
                ]
            }
        return report
