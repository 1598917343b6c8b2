"""duet's loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hoikit.models.duet.network import Outputs
from hoikit.models.duet.phrase_branch import phrase_losses
from hoikit.settings import Settings, Weight


class LossSettings(Settings, frozen=True):
    """The weight of each term that the head has an output for."""

    interactiveness: Weight = 1.0
    distillation: Weight = 1.0  # the weight of PhraseHOI's distillation
    triplet: Weight = 1.0
    margin: Weight = 0.5


class Targets(NamedTuple):
    values: Any  # (Q,) 0 or 1
    weights: Any  # (Q,) or, for the whole ensemble, (M, Q)


def pair_loss(logits: Tensor, confidence: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Summed cross-entropy of head x box confidence, so the head need not reject weak boxes."""
    logits = logits.float()
    positive = F.logsigmoid(logits)  # the confidence adds only a constant here
    negative = (1 - confidence + confidence * (-logits).sigmoid()).clamp(min=1e-8).log()
    return -((targets * positive + (1 - targets) * negative) * weights).sum()


def losses(
    outputs: Outputs,
    targets: Targets,
    candidates: Tensor,
    confidence: Tensor,
    phrases: Tensor,
    settings: LossSettings,
) -> dict[str, Tensor]:
    """One member's terms. `confidence` is (P,), and `phrases` (C, E) the classes' centred text."""
    (pair_ids, class_ids), (positives, weights) = candidates.unbind(1), targets
    terms = {"pairs": pair_loss(outputs.logits, confidence[pair_ids], positives, weights)}
    if outputs.interactiveness is not None:
        any_verb, weight = (
            torch.zeros_like(confidence).scatter_reduce(0, pair_ids, values, "amax")
            for values in targets
        )
        term = pair_loss(outputs.interactiveness, confidence, any_verb, weight)
        terms["interactiveness"] = settings.interactiveness * term
    if outputs.phrases is not None:
        positive = (positives * weights) > 0
        chosen = outputs.phrases[pair_ids[positive]], class_ids[positive], weights[positive]
        distance, triplet = phrase_losses(*chosen, phrases, settings.margin)
        terms["distillation"] = settings.distillation * distance
        terms["triplet"] = settings.triplet * triplet
    return terms
