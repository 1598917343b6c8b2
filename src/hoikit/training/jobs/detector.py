"""Fine-tuning the object detector on a dataset's own boxes, as ConsNet-F does."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from hoikit import boxes, pretrained
from hoikit.errors import HoikitError
from hoikit.evaluation import shared_map
from hoikit.files import atomic
from hoikit.models.detectors import detector_labels
from hoikit.models.detectors.tuning import TunedDetr, TunedFasterRcnn
from hoikit.models.folder import CONFIG, WEIGHTS, write_arrays
from hoikit.scene import Instance, Interaction, Scene
from hoikit.training.job import Gather, weights_of, with_enough_epochs
from hoikit.training.jobs.detr_base import DetrJob, DetrRecipe, Targets
from hoikit.training.recipe import Schedule
from hoikit.training.sources import Source, Sources, boxes_of
from hoikit.vocabulary import Vocabulary

SAME_BOX = 0.7  # HICO-DET boxes a person anew for each class, a little differently each time


class DetectorRecipe(DetrRecipe, frozen=True, kw_only=True, tag="detector"):
    schedule: Schedule = Schedule(epochs=10, batch_size=4, rate=5e-5, clip=0.1, warmup_steps=20)
    head_rate: float = 10.0  # as a multiple of the schedule's rate


def distinct(scene: Scene) -> list[Instance]:
    xyxy, labels = boxes_of(scene), np.array([i.label for i in scene.instances], str)
    return [scene.instances[n] for n in boxes.nms(xyxy, np.zeros(len(labels)), labels, SAME_BOX)]


def _as_pairs(scene: Scene, instances: list[Instance]) -> Scene:
    """Each box paired with itself, so that pair mAP is the usual box mAP at an IoU of 0.5."""
    links = [Interaction(n, i.label, n, i.score) for n, i in enumerate(instances)]
    return replace(scene, instances=instances, interactions=links)


class DetectorJob(DetrJob):
    network: TunedDetr | TunedFasterRcnn

    @classmethod
    def defaults(cls, photos: int) -> DetectorRecipe:
        return with_enough_epochs(DetectorRecipe(cached_views=1), photos, 800)

    def __init__(self, recipe: DetectorRecipe, sources: Sources, device: str) -> None:
        sources.refuse_boxes_only("a detector")
        scenes = [scene for source in sources.photos for scene in source.scenes]
        found = {instance.label for scene in scenes for instance in scene.instances}
        self.labels = ["person", *sorted(found - {"person"})]
        if (family := pretrained.read_config(recipe.detector.source).get("model_type")) not in (
            "detr",
            "faster-rcnn",
        ):
            raise HoikitError(
                f"{recipe.detector.source}: only DETR and Faster R-CNN are fine-tuned"
            )
        old = detector_labels(recipe.detector.source)
        self.new = [label for label in self.labels if label not in old.values()]
        if family == "detr":
            super().__init__(recipe, sources, device, scenes)
            self.network = TunedDetr(self.detector.source, old, self.labels, recipe.dropout)
        else:  # it has no encoder whose output could be cached
            super().__init__(replace(recipe, cached_views=0), sources, device, scenes)
            self.network = TunedFasterRcnn(self.detector.source, old, self.labels)
        self.freeze(self.frozen)

    def targets(self, scene: Scene) -> Targets:
        scene = replace(scene, instances=distinct(scene))
        class_ids = np.array([self.labels.index(i.label) for i in scene.instances], np.int64)
        return Targets(
            boxes_of(scene)[:, None] / ([scene.width, scene.height] * 2), class_ids[:, None]
        )

    def losses(self, batch: Any) -> dict[str, Tensor]:
        return self.network.losses(batch, self.recipe.background_weight)

    def predict_val(self) -> Iterator[Scene]:
        device = next(self.network.parameters()).device
        for scene, inputs in self.val_inputs():
            with torch.inference_mode():
                found, class_ids, scores = self.network.find(
                    *(torch.from_numpy(a).to(device) for a in inputs)
                )
            xyxy = (found.cpu().numpy() * ([scene.width, scene.height] * 2)).tolist()
            names = [self.labels[kind] for kind in class_ids.tolist()]
            yield _as_pairs(scene, list(map(Instance, xyxy, names, scores.tolist())))

    def validate(self, val: Source, gather: Gather) -> float:
        truth = [_as_pairs(scene, distinct(scene)) for scene in val.scenes]
        classes = Vocabulary((label, label) for label in self.labels)
        return shared_map(truth, self.predict_val(), classes, gather)

    def save(self, folder: Path) -> dict[str, Any]:
        if isinstance(self.network, TunedDetr):
            with TemporaryDirectory(dir=folder) as scratch, pretrained.quiet():
                self.network.to(memory_format=torch.contiguous_format).export(scratch)
                for name in (WEIGHTS, CONFIG):
                    Path(scratch, name).replace(folder / name)
        else:
            write_arrays(folder / WEIGHTS, weights_of(self.network.net))
            config = {"model_type": "faster-rcnn", "id2label": dict(enumerate(self.labels, 1))}
            with atomic(folder / CONFIG) as scratch_file:
                scratch_file.write_bytes(msgspec.json.format(msgspec.json.encode(config)))
        return {"labels": self.labels, "new_labels": self.new}


JOB = DetectorJob
