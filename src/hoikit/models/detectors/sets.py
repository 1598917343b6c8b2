"""Training a DETR: matching queries to targets one to one, and the loss terms that follow.

Everything covers all decoder layers at once, along a leading axis L.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, distributed
from torch.nn import functional as F

L1_WEIGHT, GIOU_WEIGHT = 5.0, 2.0


def box_distance(found: Tensor, wanted: Tensor) -> Tensor:
    """5 L1 + 2 (1 - GIoU), for boxes (..., 4) of centre and size that broadcast."""
    low = [box[..., :2] - box[..., 2:] / 2 for box in (found, wanted)]
    high = [box[..., :2] + box[..., 2:] / 2 for box in (found, wanted)]

    def area(sides: Tensor) -> Tensor:
        return sides[..., 0] * sides[..., 1]

    shared = area((torch.minimum(*high) - torch.maximum(*low)).clamp(min=0))
    union = (area(found[..., 2:]) + area(wanted[..., 2:]) - shared).clamp(min=1e-9)
    hull = area(torch.maximum(*high) - torch.minimum(*low)).clamp(min=1e-9)
    giou = shared / union - (hull - union) / hull
    return L1_WEIGHT * (found - wanted).abs().sum(-1) + GIOU_WEIGHT * (1 - giou)


def chance_of(logits: Tensor, classes: Tensor) -> Tensor:
    """Logits (L, B, Q, K) and targets (B, T) -> each target's probability (L, B, Q, T)."""
    return logits.softmax(-1).gather(3, classes[None, :, None].expand(*logits.shape[:3], -1))


class Match(NamedTuple):
    """For each of the batch's N targets: its image, its place there, and each layer's query."""

    images: Tensor  # (N,)
    places: Tensor  # (N,)
    queries: Tensor  # (L, N)

    @property
    def rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """Takes the matched queries out of (L, B, Q, ...), as (L, N, ...)."""
        layers = torch.arange(len(self.queries), device=self.queries.device)
        return layers[:, None], self.images, self.queries

    def pick(self, targets: Tensor) -> Tensor:
        """(B, T, ...) -> (N, ...)"""
        return targets[self.images, self.places]


def hungarian(cost: Tensor, counts: Tensor) -> Match:
    """The cheapest matching in each layer and image: cost (L, B, Q, T), real targets (B,)."""
    # A diverged network is reported by its loss, not by the solver.
    costs = cost.detach().float().nan_to_num(0, 0, 0).cpu().numpy()
    sizes = counts.cpu().numpy()
    each = [zip(layer, sizes, strict=True) for layer in costs]
    queries = [np.concatenate([linear_sum_assignment(c[:, :n].T)[1] for c, n in x]) for x in each]
    images, places = np.nonzero(np.arange(costs.shape[3]) < sizes[:, None])
    return Match(
        *(torch.from_numpy(a).to(cost.device) for a in (images, places, np.array(queries)))
    )


def mean_over_processes(count: Tensor) -> Tensor:
    """Dividing each process's sum by this makes their mean the loss of their joint batch."""
    if not distributed.is_initialized():
        return count.clamp(min=1e-6)
    total = count.detach().clone()
    distributed.all_reduce(total)
    return total.clamp(min=1e-6) / distributed.get_world_size()


def class_loss(logits: Tensor, match: Match, classes: Tensor, background_weight: float) -> Tensor:
    """Cross-entropy over every query, summed over layers. The last class is the background."""
    background = logits.shape[-1] - 1
    wanted = torch.full(logits.shape[:3], background, device=logits.device)
    wanted[match.rows] = match.pick(classes)
    weights = torch.where(wanted == background, background_weight, 1.0)
    losses = F.cross_entropy(logits.flatten(0, 2), wanted.flatten(), reduction="none")
    return (losses * weights.flatten()).sum() / mean_over_processes(weights[0].sum())
