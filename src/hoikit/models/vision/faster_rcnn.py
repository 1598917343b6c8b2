"""Faster R-CNN R50-FPN from torchvision: the detector of the ConsNet paper."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList

from hoikit import pretrained
from hoikit.errors import HoikitError, first_line
from hoikit.models.folder import load_weights
from hoikit.models.vision.detr import normalise
from hoikit.models.vision.pixels import LEAST_SCORE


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


class Proposals(nn.Module):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.net = load(source)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """One image -> a row for each likely (proposal, class): its box in 0..1 (N, 4), its class
        (N,) and the proposal's scores (N, 1 + K); then the four levels of the feature pyramid.
        """
        net, (height, width) = self.net, pixels.shape[1:3]
        image, heads = normalise(pixels), self.net.roi_heads
        pyramid = net.backbone(image)
        proposals, _ = net.rpn(ImageList(image, [(height, width)]), pyramid)
        pooled = heads.box_roi_pool(pyramid, proposals, [(height, width)])
        logits, shifts = heads.box_predictor(heads.box_head(pooled))
        scores, corners = (
            logits.float().softmax(1),
            heads.box_coder.decode(shifts.float(), proposals),
        )
        rows, kinds = torch.nonzero(scores[:, 1:] > LEAST_SCORE, as_tuple=True)
        found = corners[rows, kinds + 1] / corners.new_tensor([width, height] * 2)
        return found.clamp(0, 1), kinds + 1, scores[rows], *(pyramid[level] for level in "0123")


class Appearance(nn.Module):
    def __init__(self, source: str) -> None:
        super().__init__()
        heads = load(source).roi_heads
        self.pool, self.first = heads.box_roi_pool, heads.box_head.fc6

    def forward(self, boxes: Tensor, *levels: Tensor) -> tuple[Tensor]:
        """Boxes in 0..1 (N, 4) -> the box head's first layer, before its ReLU: (N, 1024)."""
        height, width = (4 * side for side in levels[0].shape[2:])
        corners = boxes * boxes.new_tensor([width, height] * 2)
        pooled = self.pool(dict(zip("0123", levels, strict=True)), [corners], [(height, width)])
        return (self.first(pooled.flatten(1)),)
