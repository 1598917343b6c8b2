"""The detectors in training, with a class layer for a dataset's own labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from hoikit.models.detectors import faster_rcnn, sets
from hoikit.models.detectors.detr_network import all_layers, normalise, streamline
from hoikit.pretrained import load_pretrained


def inherited(
    layer: nn.Linear,
    old: Mapping[int, str],
    labels: Sequence[str | None],
    background: int,
    each: int = 1,
) -> nn.Linear:
    """A layer with `each` outputs for each label, where None is the background.

    A label that the detector knows keeps its weights. A new one starts as the mean of the others,
    so that it already means "some object".
    """
    rows: dict[str | None, list[int]] = {name: [row] for row, name in old.items()}
    rows[None] = [background]
    new = nn.Linear(layer.in_features, each * len(labels))
    for name, values in layer.state_dict().items():
        by_class = values.unflatten(0, (-1, each))
        chosen = [by_class[rows.get(label, list(old))].mean(0) for label in labels]
        new.get_parameter(name).data.copy_(torch.cat(chosen))
    return new


def trainable_detr(source: str, dropout: float) -> DetrForObjectDetection:
    """DETR has one rate of dropout, which transformers splits into three."""
    rates = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), dropout)
    return load_pretrained(DetrForObjectDetection, source, **rates)


class TunedDetr(nn.Module):
    def __init__(
        self, source: str, old: Mapping[int, str], labels: Sequence[str], dropout: float
    ) -> None:
        super().__init__()
        whole = trainable_detr(source, dropout)
        whole.class_labels_classifier = inherited(
            whole.class_labels_classifier, old, [*labels, None], -1
        )
        whole.config.id2label = dict(enumerate(labels))
        whole.config.label2id = {label: row for row, label in enumerate(labels)}
        self.detr = streamline(whole.model).to(memory_format=torch.channels_last)
        self.classes = whole.class_labels_classifier
        self.boxes, self.export = whole.bbox_predictor, whole.save_pretrained

    def forward(
        self, images: Tensor, positions: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Class logits (L, B, Q, K + 1) and boxes (L, B, Q, 4)."""
        queries = all_layers(self.detr, images, positions, mask)
        with torch.autocast(queries.device.type, enabled=False):
            return self.classes(queries.float()), self.boxes(queries.float()).sigmoid()

    def losses(self, batch: Any, background_weight: float) -> dict[str, Tensor]:
        logits, found = self(batch.images, batch.positions, batch.mask)
        classes, wanted = batch.classes[..., 0], batch.boxes[:, :, 0]
        with torch.no_grad():
            cost = sets.box_distance(found[..., None, :], wanted[:, None]) - sets.chance_of(
                logits, classes
            )
        match = sets.hungarian(cost, batch.counts)
        distances = sets.box_distance(found[match.rows], match.pick(wanted))
        return {
            "classes": sets.class_loss(logits, match, classes, background_weight),
            "boxes": distances.sum() / sets.mean_over_processes(batch.counts.sum().float()),
        }

    def find(self, images: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One image's boxes in 0..1, labels and scores."""
        logits, found = self(images, positions)
        scores, labels = logits[-1, 0].softmax(1)[:, :-1].max(1)
        return box_convert(found[-1, 0], "cxcywh", "xyxy"), labels, scores


class TunedFasterRcnn(nn.Module):
    def __init__(self, source: str, old: Mapping[int, str], labels: Sequence[str]) -> None:
        super().__init__()
        self.net = faster_rcnn.load(source)
        last = self.net.roi_heads.box_predictor
        last.cls_score = inherited(last.cls_score, old, [None, *labels], 0)
        last.bbox_pred = inherited(last.bbox_pred, old, [None, *labels], 0, each=4)

    def _run(self, pixels: Tensor, sizes: list[list[int]], targets: Any = None) -> Any:
        shapes, image = [(height, width) for width, height in sizes], normalise(pixels)
        pyramid = self.net.backbone(image)
        proposals, first = self.net.rpn(ImageList(image, shapes), pyramid, targets)
        found, second = self.net.roi_heads(pyramid, proposals, shapes, targets)
        return found, first | second

    def losses(self, batch: Any, background_weight: float) -> dict[str, Tensor]:
        """torchvision's own, which samples the background and does not weight it."""
        xyxy = (
            box_convert(batch.boxes[:, :, 0], "cxcywh", "xyxy") * batch.sizes.repeat(1, 2)[:, None]
        )
        targets = [
            {"boxes": boxes[:count], "labels": classes[:count, 0] + 1}
            for boxes, classes, count in zip(
                xyxy, batch.classes, batch.counts.tolist(), strict=True
            )
        ]
        return self._run(batch.images, batch.sizes.tolist(), targets)[1]

    def find(self, images: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        size = [images.shape[2], images.shape[1]]
        (found,), _ = self._run(images, [size])
        xyxy = found["boxes"] / found["boxes"].new_tensor(size * 2)
        return xyxy, found["labels"] - 1, found["scores"]
