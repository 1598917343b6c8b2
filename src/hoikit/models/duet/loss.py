"""duet's loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hoikit.models.duet.network import Answer
from hoikit.models.phrasehoi.loss import distillation, triplet_loss
from hoikit.settings import Settings, Weight


class LossSettings(Settings, frozen=True):
    """The weight of each term that the head has an output for."""

    interactiveness: Weight = 1.0
    distillation: Weight = 1.0
    triplet: Weight = 1.0
    margin: Weight = 0.5


class Targets(NamedTuple):
    truth: Any  # (Q,)
    counted: Any  # (M, Q) each question's weight for each member


def pair_loss(logits: Tensor, confidence: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
    """Summed cross-entropy of head x box confidence, so the head need not reject weak boxes."""
    logits = logits.float()
    yes = F.logsigmoid(logits)  # the confidence adds only a constant here
    no = (1 - confidence + confidence * (-logits).sigmoid()).clamp(min=1e-8).log()
    return -((targets * yes + (1 - targets) * no) * counted).sum()


def losses(
    answer: Answer,
    targets: Targets,
    questions: Tensor,
    confidence: Tensor,
    phrases: Tensor,
    settings: LossSettings,
) -> dict[str, Tensor]:
    """One member's terms. `confidence` is (P,), and `phrases` (C, E) the classes' centred text."""
    (pair, asked), (truth, counted) = questions.unbind(1), targets
    terms = {"pairs": pair_loss(answer.logits, confidence[pair], truth, counted)}
    if answer.interactive is not None:
        any_verb, weight = (
            torch.zeros_like(confidence).scatter_reduce(0, pair, values, "amax")
            for values in targets
        )
        term = pair_loss(answer.interactive, confidence, any_verb, weight)
        terms["interactiveness"] = settings.interactiveness * term
    if answer.phrases is not None:
        right = (truth * counted) > 0
        found, classes = answer.phrases[None, pair[right]].float(), asked[right]
        table = F.normalize(phrases, dim=1) / phrases.shape[1] ** 0.5  # so that L1 is about 1
        distance = distillation(found / phrases.shape[1], table[classes], "l1")
        terms["distillation"] = settings.distillation * (distance * counted[right]).sum()
        terms["triplet"] = settings.triplet * triplet_loss(
            found, classes, table, settings.margin, True
        )
    return terms
