"""Any object detector of transformers', with its own processor, in PyTorch."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from hoikit import pretrained
from hoikit.errors import HoikitError, first_line
from hoikit.models.activations import log_odds, sigmoid
from hoikit.vocabulary import normalise

STEEPNESS = 2.0


class ForeignDetector:
    def __init__(self, source: str, device: str) -> None:
        folder, self.device = pretrained.fetch(source, "config.json"), device
        repository, _, commit = pretrained.pin(source).partition("@")
        place = {"revision": commit} if commit else {}
        closed, open_ = (
            transformers.AutoModelForObjectDetection,
            transformers.AutoModelForZeroShotObjectDetection,
        )
        try:
            with pretrained.quiet():
                config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
                self.zero_shot = (
                    type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
                )
                if (
                    not self.zero_shot
                    and type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING
                ):
                    raise ValueError(f"it is a {config.model_type} model")
                reader = (
                    transformers.AutoProcessor
                    if self.zero_shot
                    else transformers.AutoImageProcessor
                )
                self.processor = reader.from_pretrained(
                    repository, trust_remote_code=False, **place
                )
        except (OSError, ValueError) as error:
            raise HoikitError(
                f"{source}: is not an object detector of transformers': {first_line(error)}"
            ) from error
        self.model = pretrained.load_pretrained(open_ if self.zero_shot else closed, source).to(
            device
        )
        self.names = {} if self.zero_shot else {k: normalise(v) for k, v in config.id2label.items()}
        kind = "grounded_object_detection" if self.zero_shot else "object_detection"
        self.decode = getattr(self.processor, f"post_process_{kind}")
        self.usual = inspect.signature(self.decode).parameters["threshold"].default

    def __call__(
        self, image: Image, wanted: Sequence[str]
    ) -> tuple[np.ndarray, list[str], np.ndarray]:
        """Boxes as fractions of the image (N, 4), their labels and their scores (N,).

        Families score on different scales: OWL-ViT is sure at 0.3. So the threshold that the
        detector's own processor uses becomes a half, and scores are spread about it.
        """
        text: dict[str, Any] = (
            {"text": [list(wanted)], "truncation": True} if self.zero_shot else {}
        )
        asked = {"text_labels": text["text"]} if self.zero_shot else {}
        with torch.inference_mode(), pretrained.quiet():
            inputs = self.processor(images=image, return_tensors="pt", **text).to(self.device)
            sizes = [(image.height, image.width)]
            (found,) = self.decode(
                self.model(**inputs), threshold=self.usual / 4, target_sizes=sizes, **asked
            )
        labels = (
            found["text_labels"]
            if self.zero_shot
            else [self.names[k] for k in found["labels"].tolist()]
        )
        margins = log_odds(found["scores"].cpu().numpy()) - log_odds(np.array(self.usual))
        corners = found["boxes"].cpu().numpy().reshape(-1, 4) / (image.size * 2)
        return corners, list(map(normalise, labels)), sigmoid(STEEPNESS * margins)
