"""ConsNet's losses (Sec. 3.4)."""

from torch import Tensor
from torch.nn import functional as F


def interactiveness_loss(logits: Tensor, positive: Tensor) -> Tensor:
    """Eq. 11, over all the samples: (P,) and (P,)."""
    return F.binary_cross_entropy_with_logits(logits.float(), positive.float())


def classification_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Eq. 12, over the positive samples only: each (positives, C).

    `weights` is the detector's prior for each class, and zero for a class that is not labelled.
    """
    total = F.binary_cross_entropy_with_logits(logits.float(), targets, weights, reduction="sum")
    return total / max(logits.numel(), 1)
