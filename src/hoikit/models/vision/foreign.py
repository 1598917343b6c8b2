"""Any object detector of transformers', with its own processor, in PyTorch."""

import inspect
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from hoikit import boxes, pretrained
from hoikit.errors import HoikitError, first_line
from hoikit.models.activations import log_odds, sigmoid
from hoikit.vocabulary import normalise

STEEPNESS = 2.0
# Log-odds for a zero-shot detector, which is shy, and most of all of "person". Fitted to OWL-ViT.
THING_BONUS, PERSON_BONUS = 0.5, 1.5

Found = tuple[np.ndarray, list[str], np.ndarray]  # boxes (N, 4) in 0..1, labels, scores (N,)


def open_foreign(source: str, device: str) -> "ClosedSet":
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


class ClosedSet:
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
        self.least = self.usual / 10

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(normalise, self.model.config.id2label.values()))

    def __call__(self, image: Image, wanted: Sequence[str]) -> Found:
        """Families score on different scales: OWL-ViT is sure at 0.3. So the threshold that the
        detector's own processor uses becomes a half, and scores are spread about it.
        """
        with torch.inference_mode(), pretrained.quiet():
            corners, labels, scores = self._find(image, list(wanted))
        margins = log_odds(scores) - log_odds(np.array(self.usual))
        if not self.labels:
            margins += [PERSON_BONUS if label == "person" else THING_BONUS for label in labels]
        return corners, list(map(normalise, labels)), sigmoid(STEEPNESS * margins)

    def _inputs(self, image: Image, **text: Any) -> Any:
        return self.processor(images=image, return_tensors="pt", **text).to(self.model.device)

    def _decoded(self, outputs: Any, image: Image, **text: Any) -> Found:
        sizes = [(image.height, image.width)]
        (found,) = self.decode(outputs, threshold=self.least, target_sizes=sizes, **text)
        names = self.model.config.id2label
        labels = found["text_labels"] if text else [names[k] for k in found["labels"].tolist()]
        corners = found["boxes"].cpu().numpy().reshape(-1, 4) / (image.size * 2)
        return corners, labels, found["scores"].cpu().numpy()

    def _find(self, image: Image, wanted: list[str]) -> Found:
        return self._decoded(self.model(**self._inputs(image)), image)


class ZeroShot(ClosedSet):
    architecture = transformers.AutoModelForZeroShotObjectDetection
    reader = transformers.AutoProcessor
    task = "grounded_object_detection"
    labels = ()  # it finds what it is asked for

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
        corners = boxes.from_centre(outputs.pred_boxes[0].cpu().numpy()[kept])
        return corners, [wanted[k] for k in scores[kept].argmax(1)], scores[kept].max(1)


def best_in_spans(scores: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Token scores (Q, T) -> each name's best (Q, K), for a prompt "[CLS] name . name . [SEP]"."""
    ends = np.flatnonzero(stops)
    return np.column_stack([scores[:, a + 1 : b].max(1) for a, b in pairwise([0, *ends])])
