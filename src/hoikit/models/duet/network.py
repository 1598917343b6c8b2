"""duet's pair head: an ensemble of small networks, whose logits are averaged."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hoikit.models.duet import spatial
from hoikit.models.duet.config import Shape
from hoikit.models.duet.inputs import BOX_ATTRIBUTES, Inputs
from hoikit.models.folder import load_weights
from hoikit.models.layers import mlp
from hoikit.runtime.network import Example, Network

LABEL_DIM = 32


class Normalised(NamedTuple):
    """The frozen embeddings, centred and scaled once for the whole ensemble."""

    labels: Tensor  # (L, E)
    verbs: Tensor  # (C, E)
    phrases: Tensor  # (C, E)
    detector: Tensor  # (N, D)
    images: Tensor  # (B, E)
    boxes: Tensor  # (N, E)
    unions: Tensor  # (P, E)
    similarities: Tensor  # (Q, 8) image, person, object and union, to the phrase and to the verb


class Outputs(NamedTuple):
    logits: Tensor  # (Q,)
    interactiveness: Tensor | None  # (P,) logits
    phrases: Tensor | None  # (P, E) the phrase branch's, in training


def take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows)  # its gradient is much faster than indexing's


class PairAttention(nn.Module):
    """Attention among the pairs with the same person, and among those with the same object.

    The softmax has one more logit, of 0, so a box may take part in no pair. Each pair also gets its
    own attention weight as a feature, since an object usually has one user.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.logits = nn.Linear(dim, 2)
        self.value = nn.Linear(dim, dim // 2)
        self.output = nn.Sequential(
            nn.Linear(dim + 2 * (dim // 2 + 2), dim), nn.GELU(), nn.Linear(dim, dim)
        )

    def forward(self, hidden: Tensor, pairs: Tensor, num_boxes: int) -> Tensor:
        """(P, H) -> (P, H), for pairs (P, 2) of box indices."""
        features = [normed := self.norm(hidden)]
        weights, values = self.logits(normed).clamp(max=10).exp(), self.value(normed)
        for weight, box in zip(weights.split(1, 1), pairs.split(1, 1), strict=True):
            terms = torch.cat([weight, weight * values], 1)
            sums = terms.new_zeros(num_boxes, terms.shape[1])
            sums = take(sums.scatter_add(0, box.expand_as(terms), terms), box[:, 0])
            total = 1 + sums[:, :1]
            features += [2 * weight / total, 2 / total, sums[:, 1:] / total]
        return hidden + self.output(torch.cat(features, 1))


class Member(nn.Module):
    """One network of the ensemble."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, head, embed_dim = shape, shape.head, shape.embed_dim
        dim, bottleneck = head.hidden_dim, head.appearance_dim
        self.spatial_proj = nn.Sequential(
            nn.Linear(spatial.DIM + 2 * BOX_ATTRIBUTES, dim), nn.GELU()
        )
        self.fusion = nn.Sequential(nn.Linear(dim + LABEL_DIM, dim), nn.GELU())
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.GELU())
        self.attention = nn.ModuleList(PairAttention(dim) for _ in range(head.attention_layers))
        self.dropout = nn.Dropout(head.dropout)
        self.label_proj = nn.Linear(embed_dim, LABEL_DIM)
        self.verb_proj = nn.Linear(embed_dim, 1 + dim)
        self.phrase_proj = nn.Linear(embed_dim, 1 + dim, bias=False)
        self._text, self._visual = [self.label_proj, self.verb_proj, self.phrase_proj], []
        if bottleneck:
            self.detector_proj = nn.Linear(shape.detector_dim, 2 * bottleneck, bias=False)
            self.region_proj = nn.Linear(embed_dim, 2 * bottleneck, bias=False)
            self.appearance_proj = nn.Linear(6 * bottleneck, dim, bias=False)
            self._visual += [self.detector_proj, self.region_proj, self.appearance_proj]
        self.similarity_proj = nn.Linear(8, 1)
        nn.init.constant_(self.similarity_proj.weight, 0.1)
        nn.init.constant_(self.similarity_proj.bias, -2)  # most candidates are negatives
        self.phrase_proj.weight.data *= 0.1
        if shape.verbs:
            self.verb_weights = nn.Parameter(torch.zeros(len(shape.verbs), 1 + dim))
        if head.priors:
            self.prior_proj = nn.Linear(2, 1 + dim, bias=False)
        if head.interactiveness:
            self.interactiveness = nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.Linear(dim, 1))
        if head.levels:
            self.level_visual_proj = nn.Linear(embed_dim, 2 * head.levels, bias=False)
            self.level_text_proj = nn.Linear(2 * embed_dim, 2 * head.levels, bias=False)
            self._visual.append(self.level_visual_proj)
            self._text.append(self.level_text_proj)
        if head.phrase_branch:
            self.phrase = mlp(dim, embed_dim)

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """Those that read image embeddings, those that read text, the verbs', and the rest."""
        groups = {
            "visual": [weight for layer in self._visual for weight in layer.parameters()],
            "text": [weight for layer in self._text for weight in layer.parameters()],
            "verbs": [self.verb_weights] if self.shape.verbs else [],
        }
        listed = {weight for group in groups.values() for weight in group}
        return {"rest": [weight for weight in self.parameters() if weight not in listed]} | groups

    def forward(self, inputs: Inputs, embeddings: Normalised) -> Outputs:
        head = self.shape.head
        pairs = inputs.pairs
        pair_ids, class_ids = inputs.candidates.unbind(1)
        layout = self.spatial_proj(
            torch.cat([inputs.spatial, inputs.box_attributes[pairs].flatten(1)], 1)
        )
        label = take(self.label_proj(embeddings.labels), inputs.label_ids[pairs[:, 1]])
        appearance = self._appearance(inputs, embeddings) if head.appearance_dim else 0
        hidden = self._encode(inputs, layout, label, appearance)

        # The classifier is generated from each class's text, so a new class needs no new weights.
        classifier = self.verb_proj(embeddings.verbs) + self.phrase_proj(embeddings.phrases)
        if head.priors:
            priors = torch.stack([inputs.in_hico, inputs.log_frequency], 1)
            classifier = classifier + self.prior_proj(priors)
        learnt = torch.zeros_like(classifier)
        if self.shape.verbs:
            learnt = take(F.pad(self.verb_weights, (0, 0, 1, 0)), inputs.verb_ids)
        bias = self.similarity_proj(embeddings.similarities)[:, 0]
        if head.levels:
            bias = bias + self._levels(embeddings, take(pairs, pair_ids), class_ids)
        logits, interactiveness = self._score(
            hidden, inputs.candidates, classifier + (1 - inputs.novel[:, None]) * learnt, bias
        )

        # Object bias misleads a novel verb: chairs are mostly negatives, until "sit on" is asked.
        # So its logit is averaged with one from a pass without the object's label, its image-text
        # similarity counts twice, and its learnt weights act after the interactiveness product.
        if self.shape.verbs and (self.shape.novel_verbs or not self.training):
            agnostic = self._encode(inputs, layout, 0 * label, appearance)
            change = (self._score(agnostic, inputs.candidates, classifier, bias)[0] - logits) / 2
            change = change + (embeddings.similarities * self.similarity_proj.weight).sum(1)
            logits = logits + take(inputs.novel, class_ids) * (
                change + self._classify((hidden + agnostic) / 2, inputs.candidates, learnt)
            )
        phrases = self.phrase(hidden) if head.phrase_branch and self.training else None
        return Outputs(logits + take(inputs.logit_offset, class_ids), interactiveness, phrases)

    def _encode(
        self, inputs: Inputs, layout: Tensor, label: Tensor, appearance: Tensor | int
    ) -> Tensor:
        """Pair features (P, H). Layout and label are learnt from labels without photos too."""
        hidden = self.fusion(torch.cat([layout, label], 1))
        hidden = hidden + self.mlp(hidden) + appearance
        for layer in self.attention:
            hidden = layer(hidden, inputs.pairs, inputs.label_ids.shape[0])
        return hidden

    def _classify(self, hidden: Tensor, candidates: Tensor, classifier: Tensor) -> Tensor:
        """Pairs (P, H) against each class's bias and weights (C, 1 + H) -> logits (Q,)."""
        scaled = F.pad(self.dropout(hidden) / self.shape.head.hidden_dim**0.5, (1, 0), value=1.0)
        return (scaled @ classifier.T)[candidates[:, 0], candidates[:, 1]]

    def _score(
        self, hidden: Tensor, candidates: Tensor, classifier: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The logit of P(verb) x P(interactive) (Q,), and that of P(interactive) (P,)."""
        verb = self._classify(hidden, candidates, classifier) + bias
        if not self.shape.head.interactiveness:
            return verb, None
        gate = take(interactiveness := self.interactiveness(hidden)[:, 0], candidates[:, 0])
        return verb + gate - F.softplus(verb) - F.softplus(gate - F.softplus(verb)), interactiveness

    def _appearance(self, inputs: Inputs, embeddings: Normalised) -> Tensor:
        """(P, H), through a bottleneck with dropout, because photos are few."""
        person, obj = inputs.pairs.unbind(1)
        as_person, as_object = self.detector_proj(embeddings.detector).chunk(2, 1)
        # The person and the union share one half of the projection; the object and image the other.
        boxes = self.region_proj(embeddings.boxes).chunk(2, 1)
        parts = [take(as_person, person), take(as_object, obj)]
        parts += [take(self.region_proj(embeddings.images).chunk(2, 1)[1], inputs.image_ids)]
        parts += [take(boxes[0], person), take(boxes[1], obj)]
        parts += [self.region_proj(embeddings.unions).chunk(2, 1)[0]]
        return self.appearance_proj(self.dropout(torch.cat(parts, 1)))

    def _levels(self, embeddings: Normalised, pairs: Tensor, class_ids: Tensor) -> Tensor:
        """ConsNet's human and object levels, for each candidate's pair (Q, 2) and class: (Q,)."""
        person, obj = self.level_visual_proj(embeddings.boxes).chunk(2, 1)
        visual = torch.cat([person[pairs[:, 0]], obj[pairs[:, 1]]], 1)
        semantic = self.level_text_proj(torch.cat([embeddings.verbs, embeddings.phrases], 1))
        return (visual * take(semantic, class_ids)).mean(1)


class PairHead(Network):
    text_mean: Tensor
    region_mean: Tensor
    detector_mean: Tensor
    detector_scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("text_mean", torch.zeros(3, shape.embed_dim))
        self.register_buffer("region_mean", torch.zeros(shape.embed_dim))
        self.register_buffer("detector_mean", torch.zeros(shape.detector_dim))
        self.register_buffer("detector_scale", torch.ones(shape.detector_dim))
        self.dropout = nn.Dropout(shape.head.feature_dropout)
        self.members = nn.ModuleList(Member(shape) for _ in range(shape.head.members))

    def parameter_group(self, name: str) -> list[nn.Parameter]:
        members = (member for member in self.members if isinstance(member, Member))
        return [weight for member in members for weight in member.parameter_groups()[name]]

    def forward(self, *inputs: Tensor) -> tuple[Tensor]:
        """hoikit.models.duet.inputs.Inputs -> each member's logit for each candidate (M, Q)."""
        return (torch.stack([each.logits for each in self.outputs(Inputs(*inputs))]),)

    def outputs(self, inputs: Inputs) -> list[Outputs]:
        scale, (pair_ids, class_ids) = self.shape.embed_dim**0.5, inputs.candidates.unbind(1)

        def rms_norm(vectors: Tensor) -> Tensor:
            return vectors * scale / (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()

        def centred(regions: Tensor) -> Tensor:  # a missing embedding stays zero
            regions = regions.float()
            return rms_norm(regions - self.region_mean * regions.square().sum(1, keepdim=True))

        regions = inputs.image_embeddings, inputs.box_embeddings, inputs.union_embeddings
        images, boxes, unions = map(centred, regions)
        phrase, verb, obj = (inputs.class_embeddings - self.text_mean).unbind(1)
        # A phrase counts for what it adds to its object, which the detector has already settled.
        phrases, verbs = rms_norm(phrase - obj), rms_norm(verb)
        each = inputs.image_ids[:, None], inputs.pairs
        rows = *(take(ids, pair_ids) for ids in each), pair_ids[:, None]
        similarities = [
            (table @ text.T / scale)[ids, class_ids[:, None]]
            for text in (phrases, verbs)
            for table, ids in zip((images, boxes, unions), rows, strict=True)
        ]
        detector = (inputs.detector_embeddings.float() - self.detector_mean) * self.detector_scale
        visual = detector * inputs.box_attributes[:, 1:2], images, boxes, unions
        labels = rms_norm(inputs.label_embeddings - self.text_mean[2])
        embeddings = Normalised._make(
            [labels, verbs, phrases, *map(self.dropout, visual), torch.cat(similarities, 1)]
        )
        return [member(inputs, embeddings) for member in self.members]

    def example_inputs(self) -> Example:
        dim, ones, ids = self.shape.embed_dim, torch.ones, lambda *size: torch.zeros(size).long()
        tensors = (
            ones(2, dim), ones(5, 3, dim), *(ones(5) for _ in range(4)), ids(5), ids(6),
            ones(6, BOX_ATTRIBUTES), ones(6, self.shape.detector_dim).half(),
            *(ones(count, dim).half() for count in (3, 6, 7)), ids(7), ids(7, 2),
            ones(7, spatial.DIM), ids(11, 2),
        )  # fmt: skip
        return {name: (t, (0,)) for name, t in zip(Inputs._fields, tensors, strict=True)}


def load(folder: Path, shape: Shape) -> PairHead:
    return load_weights(PairHead(shape), folder)
