"""duet's loss."""

from torch import Tensor
from torch.nn import functional as F


def pair_loss(logits: Tensor, confidence: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
    """Summed cross-entropy of head x box confidence, so the head need not reject weak boxes.

    `logits` and `counted` are (M, Q); `confidence` and `targets` are (Q,).
    """
    logits = logits.float()
    yes = F.logsigmoid(logits)  # the confidence adds only a constant here
    no = (1 - confidence + confidence * (-logits).sigmoid()).clamp(min=1e-8).log()
    return -((targets * yes + (1 - targets) * no) * counted).sum()
