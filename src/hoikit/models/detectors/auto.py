"""Any object detector of transformers', with its own processor, in PyTorch."""

import inspect
import threading
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from hoikit import boxes, pretrained
from hoikit.cache import code_digest
from hoikit.cores import limit_torch
from hoikit.errors import HoikitError, first_line
from hoikit.media import Photo
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.detectors import STEEPNESS, Detections, DetectorSettings, ObjectDetector
from hoikit.models.detectors.given import coco_name
from hoikit.runtime.graph import Backend
from hoikit.vocabulary import normalise

MAX_BOXES = MAX_OBJECTS = 1000
# Log-odds for a zero-shot detector, which is shy, and most of all of "person". Fitted to OWL-ViT.
OBJECT_BONUS, PERSON_BONUS = 0.5, 1.5

Found = tuple[np.ndarray, list[str], np.ndarray]  # boxes (N, 4) in 0..1, labels, scores (N,)


def open_auto(settings: DetectorSettings, backend: Backend, maps: Sequence[str]) -> "ClosedSet":
    source, device = settings.source, backend.torch_device
    limit_torch()
    folder = pretrained.fetch(source, "config.json")
    try:
        with pretrained.quiet():
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
                return ClosedSet(source, device)
            if type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
                return (Grounding if "grounding" in config.model_type else ZeroShot)(source, device)
            reason = f"it is a {config.model_type} model"
    except (OSError, ValueError) as error:
        reason = first_line(error)
    raise HoikitError(f"{source}: is not an object detector of transformers': {reason}")


class ClosedSet(ObjectDetector):
    short_side = 800
    architecture: Any = transformers.AutoModelForObjectDetection
    reader: Any = transformers.AutoImageProcessor
    task = "object_detection"

    def __init__(self, source: str, device: str) -> None:
        name, _, commit = (
            (source, "", "") if Path(source).is_dir() else pretrained.pin(source).partition("@")
        )
        try:
            self.processor = self.reader.from_pretrained(
                name, revision=commit or "main", trust_remote_code=False
            )
        except OSError as error:
            if not commit:
                raise
            raise pretrained.download_error(name, "processor", error) from error
        self.model = pretrained.load_pretrained(self.architecture, source).to(device)
        self.decode = getattr(self.processor, f"post_process_{self.task}")
        self.usual = inspect.signature(self.decode).parameters["threshold"].default
        self.least, self._turn = self.usual / 10, threading.Lock()  # a tokenizer has one user
        self.fingerprint = pretrained.identity(source), code_digest(__name__)
        names = self.model.config.id2label.values()
        closed = self.task == ClosedSet.task
        self.labels = (
            tuple(dict.fromkeys(coco_name(normalise(n)) for n in names)) if closed else None
        )
        if self.labels and "person" not in self.labels:
            raise HoikitError(f"{source}: has no 'person' class")

    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        """Families score on different scales: OWL-ViT is sure at 0.3. So the threshold that the
        detector's own processor uses becomes a half, and scores are spread about it.
        """
        if not self.labels and len(objects) > MAX_OBJECTS:
            raise HoikitError(f"a zero-shot detector can look for at most {MAX_OBJECTS} objects")
        with self._turn, torch.inference_mode(), pretrained.quiet():
            xyxy, names, scores = self._find(photo.pixels, sorted({"person", *objects}))
        labels = np.array([coco_name(normalise(n)) for n in names] if self.labels else names, str)
        margins = log_odds(scores) - log_odds(np.array(self.usual))
        if not self.labels:
            margins += np.where(labels == "person", PERSON_BONUS, OBJECT_BONUS)
        top = np.argsort(-margins, kind="stable")[:MAX_BOXES]
        return Detections(
            xyxy[top].clip(0, 1).astype(np.float32), labels[top],
            sigmoid(STEEPNESS * margins[top]).astype(np.float32), saturated=len(top) < len(xyxy),
        )  # fmt: skip

    def _inputs(self, image: Image, **text: Any) -> Any:
        return self.processor(images=image, return_tensors="pt", **text).to(self.model.device)

    def _decoded(self, outputs: Any, image: Image, **text: Any) -> Found:
        sizes = [(image.height, image.width)]
        (found,) = self.decode(outputs, threshold=self.least, target_sizes=sizes, **text)
        names = self.model.config.id2label
        labels = found["text_labels"] if text else [names[k] for k in found["labels"].tolist()]
        xyxy = found["boxes"].cpu().numpy().reshape(-1, 4) / (image.size * 2)
        return xyxy, labels, found["scores"].cpu().numpy()

    def _find(self, image: Image, wanted: list[str]) -> Found:
        return self._decoded(self.model(**self._inputs(image)), image)


class ZeroShot(ClosedSet):
    architecture = transformers.AutoModelForZeroShotObjectDetection
    reader = transformers.AutoProcessor
    task = "grounded_object_detection"

    def _find(self, image: Image, wanted: list[str]) -> Found:
        inputs = self._inputs(image, text=[wanted], truncation=True)
        return self._decoded(self.model(**inputs), image, text_labels=[wanted])


class Grounding(ZeroShot):
    """Grounding DINO scores a prompt's tokens, and its processor names a box by any mix of them."""

    def _find(self, image: Image, wanted: list[str]) -> Found:
        inputs = self._inputs(image, text=[[name.replace(".", " ") for name in wanted]])
        tokens, limit = inputs["input_ids"][0].cpu().numpy(), self.model.config.max_text_len
        if len(tokens) > limit:
            raise HoikitError(
                f"the objects' names take {len(tokens)} tokens, and this detector reads {limit}"
            )
        outputs, stop = self.model(**inputs), self.processor.tokenizer.convert_tokens_to_ids(".")
        scores = best_in_spans(sigmoid(outputs.logits[0].cpu().numpy()), tokens == stop)
        kept = scores.max(1) > self.least
        xyxy = boxes.from_centre(outputs.pred_boxes[0].cpu().numpy()[kept])
        return xyxy, [wanted[k] for k in scores[kept].argmax(1)], scores[kept].max(1)


def best_in_spans(scores: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Token scores (Q, T) -> each name's best (Q, K), for a prompt "[CLS] name . name . [SEP]"."""
    ends = np.flatnonzero(stops)
    return np.column_stack([scores[:, a + 1 : b].max(1) for a, b in pairwise([0, *ends])])
