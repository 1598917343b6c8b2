"""PhraseHOI's loss (Eq. 1 to 3), and the matching and HOI loss of HOI Transformer."""

from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn import functional as F

from hoikit.models.detectors import sets
from hoikit.models.phrasehoi.config import LossSettings

CLASS_WEIGHTS = {"human_class": 1.0, "object_class": 1.0, "verb_class": 2.0}
CLASS_COST = 1.2


class Targets(NamedTuple):
    """One for each (human, verb, object), so a pair with three verbs takes three queries."""

    boxes: Tensor  # (B, T, 2, 4) centre and size, of the human and the object
    objects: Tensor  # (B, T)
    verbs: Tensor  # (B, T)
    classes: Tensor  # (B, T) into the look-up table
    boxed: Tensor  # (B, T) 0 for an action without an object
    phrases: Tensor  # (B, T, W) after label composition
    counts: Tensor  # (B,)


def _wanted(targets: Targets) -> dict[str, Tensor]:
    people = torch.zeros_like(targets.verbs)
    return {"human_class": people, "object_class": targets.objects, "verb_class": targets.verbs}


def _box_distance(found: Tensor, wanted: Tensor, boxed: Tensor) -> Tensor:
    """(..., 2, 4) twice -> (...). The object's box counts only where there is one."""
    human, obj = sets.box_distance(found, wanted).unbind(-1)
    return human + boxed * obj


@torch.no_grad()
def match(outputs: dict[str, Tensor], boxes: Tensor, targets: Targets, table: Tensor) -> sets.Match:
    agreement = sum(
        CLASS_WEIGHTS[name] * sets.chance_of(outputs[name], classes)
        for name, classes in _wanted(targets).items()
        if name in outputs
    )
    if (
        "verb_class" not in outputs
    ):  # the phrase stands in for the object and the verb, at their weight
        phrases = F.normalize(table[targets.classes], dim=-1)
        agreement = agreement + 3 * F.normalize(outputs["phrase"], dim=-1) @ phrases.mT
    distance = _box_distance(boxes[:, :, :, None], targets.boxes[:, None], targets.boxed[:, None])
    # The mean over a target's boxes, so that having one box or two costs alike.
    cost = distance / (1 + targets.boxed[:, None]) - CLASS_COST * agreement / 4
    return sets.hungarian(cost, targets.counts)


def distillation(found: Tensor, wanted: Tensor, kind: str) -> Tensor:
    """(L, N, W) and (N, W) -> (L, N), summed over W."""
    match kind:
        case "l1":
            return (found - wanted).abs().sum(-1)
        case "mse":
            return (found - wanted).square().sum(-1)
        case "kl":  # at unit variance, or both softmaxes would be flat, and the loss nil
            found, wanted = (each * (wanted.shape[-1] / 3) ** 0.5 for each in (found, wanted))
            return (wanted.softmax(-1) * (wanted.log_softmax(-1) - found.log_softmax(-1))).sum(-1)
    return 1 - F.cosine_similarity(found, wanted, dim=-1)


def triplet_loss(
    found: Tensor, classes: Tensor, table: Tensor, margin: float, balanced: bool
) -> Tensor:
    """Eq. 3, with every prediction (L, N, W) as an anchor, summed over layers.

    Its positive is the farthest prediction of its class (N,), or else that class's phrase in the
    table (C, W). Its negative is the nearest of another class; without one it adds nothing.
    """
    if not len(classes):
        return found.sum()
    anchors = F.normalize(found, dim=-1)
    cosines, same = anchors @ anchors.mT, classes[:, None] == classes
    sizes = same.sum(1)
    to_phrase = (anchors * F.normalize(table[classes], dim=-1)).sum(-1)
    farthest = torch.where(sizes > 1, cosines.masked_fill(~same, 2).amin(-1), to_phrase)
    nearest = cosines.masked_fill(same, -1).amax(-1)
    positive, negative = ((2 - 2 * cosine).clamp(min=1e-6).sqrt() for cosine in (farthest, nearest))
    losses = (positive - negative + margin).relu() * (sizes < len(classes))
    weights = 1 / sizes if balanced else torch.ones_like(sizes)
    return (losses * weights).sum() / weights.sum()


def _joint_triplet_loss(
    found: Tensor, classes: Tensor, table: Tensor, settings: LossSettings
) -> Tensor:
    """Over the predictions of every process, as if they were one batch."""
    processes = distributed.get_world_size() if distributed.is_initialized() else 1
    if processes > 1:
        counts = [classes.new_zeros(1) for _ in range(processes)]
        distributed.all_gather(counts, classes.new_tensor([len(classes)]))
        sizes = torch.cat(counts).tolist()
        before = sum(sizes[: distributed.get_rank()])
        after = sum(sizes[distributed.get_rank() + 1 :])
        found, classes = F.pad(found, (0, 0, before, after)), F.pad(classes, (before, after))
        everyone = found.detach().clone()
        for tensor in (everyone, classes) if sum(sizes) else ():
            distributed.all_reduce(tensor)
        found = everyone + (found - found.detach())
    loss = triplet_loss(found, classes, table, settings.margin, settings.balanced)
    # Each process holds the gradient of its own predictions only, and gradients are averaged.
    return loss + (processes - 1) * (loss - loss.detach())


def losses(
    outputs: dict[str, Tensor],
    targets: Targets,
    table: Tensor,
    settings: LossSettings,
    background_weight: float,
) -> dict[str, Tensor]:
    """The weighted terms of Eq. 1, for the heads that the network has."""
    if not settings.auxiliary:
        outputs = {name: output[-1:] for name, output in outputs.items()}
    boxes = torch.stack([outputs["human_box"], outputs["object_box"]], dim=-2).sigmoid()
    matched = match(outputs, boxes, targets, table)
    count = sets.mean_over_processes(targets.counts.sum().float())
    terms = {
        name: CLASS_WEIGHTS[name]
        * sets.class_loss(outputs[name], matched, classes, background_weight)
        for name, classes in _wanted(targets).items()
        if name in outputs
    }
    wanted, boxed = matched.pick(targets.boxes), matched.pick(targets.boxed)
    terms["boxes"] = _box_distance(boxes[matched.rows], wanted, boxed).sum() / count
    if "phrase" in outputs:
        found, classes = outputs["phrase"][matched.rows], matched.pick(targets.classes)
        distilled = distillation(found, matched.pick(targets.phrases), settings.distil)
        terms["distillation"] = settings.alpha * distilled.sum() / count
        if settings.beta:
            triplets = _joint_triplet_loss(found, classes, table, settings)
            terms["triplet"] = settings.alpha * settings.beta * triplets
    return terms
