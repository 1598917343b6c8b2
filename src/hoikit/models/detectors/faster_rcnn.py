"""Faster R-CNN R50-FPN from torchvision: the detector of the ConsNet paper."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList

from hoikit import pretrained
from hoikit.cache import code_digest
from hoikit.errors import HoikitError, first_line
from hoikit.media import Photo
from hoikit.models import pixels
from hoikit.models.detectors import (
    LEAST_SCORE,
    Detections,
    DetectorSettings,
    ObjectDetector,
    detector_labels,
)
from hoikit.models.detectors.detr_network import normalise
from hoikit.models.folder import load_weights
from hoikit.runtime.graph import Backend


def build(classes: int) -> detection.FasterRCNN:
    """With random weights and frozen BatchNorm. `classes` counts the background, which is 0."""
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    for module in backbone.modules():
        if hasattr(module, "running_var"):
            module.eps = 0.0  # as the COCO weights were trained
    return detection.FasterRCNN(backbone, classes)


def load(source: str) -> detection.FasterRCNN:
    if source != pretrained.FASTER_RCNN:
        classes = 1 + max(map(int, pretrained.read_config(source)["id2label"]))
        return load_weights(build(classes), Path(pretrained.fetch(source, *pretrained.WEIGHTS)))
    weights, network = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1, build(91)
    try:
        network.load_state_dict(weights.get_state_dict(check_hash=True, weights_only=True))
    except (OSError, RuntimeError) as error:
        raise HoikitError(f"{source}: could not be downloaded: {first_line(error)}") from error
    return network


class FasterRcnn(ObjectDetector):
    """Its shapes depend on its values, so it stays in PyTorch."""

    def __init__(self, settings: DetectorSettings, backend: Backend, maps: Sequence[str]) -> None:
        self._device, columns = backend.torch_device, detector_labels(settings.source)
        self._net, self._columns = load(settings.source).to(self._device).eval(), list(columns)
        self.labels, self.short_side = tuple(columns.values()), settings.short_side
        self._sides = settings.short_side, settings.long_side
        self.fingerprint = pretrained.identity(settings.source), self._sides, code_digest(__name__)

    @torch.inference_mode()
    def __call__(self, photo: Photo, objects: Sequence[str] = ()) -> Detections:
        size, heads = pixels.fit(photo.width, photo.height, *self._sides), self._net.roi_heads
        image = normalise(torch.from_numpy(pixels.resize(photo.pixels, size)).to(self._device))
        pyramid, shapes, scale = self._net.backbone(image), [size[::-1]], image.new_tensor(size * 2)
        proposals, _ = self._net.rpn(ImageList(image, shapes), pyramid)
        logits, deltas = heads.box_predictor(
            heads.box_head(heads.box_roi_pool(pyramid, proposals, shapes))
        )
        scores = logits.softmax(1)[:, self._columns].cpu().numpy()
        xyxy = (heads.box_coder.decode(deltas, proposals)[:, self._columns] / scale).cpu().numpy()
        rows, columns = np.nonzero(scores > LEAST_SCORE)

        @torch.inference_mode()
        def roi_features(rois: np.ndarray) -> np.ndarray:
            """The box head's first layer, before its ReLU: (R, 1024)."""
            pooled = heads.box_roi_pool(pyramid, [image.new_tensor(rois) * scale], shapes)
            return heads.box_head.fc6(pooled.flatten(1)).cpu().numpy()

        return Detections(
            xyxy[rows, columns].clip(0, 1), np.array(self.labels)[columns], scores[rows, columns],
            scores[rows], roi_features=roi_features,
        )  # fmt: skip
