"""Option `head.phrase_branch`: PhraseHOI's distillation and triplet losses, on duet's pairs."""

from torch import Tensor
from torch.nn import functional as F

from hoikit.models.phrasehoi.loss import distillation, triplet_loss


def phrase_losses(
    predicted: Tensor, class_ids: Tensor, weights: Tensor, phrases: Tensor, margin: float
) -> tuple[Tensor, Tensor]:
    """For the positive candidates' embeddings (Q, E), and the classes' centred text (C, E)."""
    predicted = predicted[None].float()
    table = F.normalize(phrases, dim=1) / phrases.shape[1] ** 0.5  # so that L1 is about 1
    distance = distillation(predicted / phrases.shape[1], table[class_ids], "l1")
    return (distance * weights).sum(), triplet_loss(predicted, class_ids, table, margin, True)
