"""duet's pair head: several small members, whose logits are averaged."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hoikit.models.duet import geometry
from hoikit.models.duet.config import Shape
from hoikit.models.folder import load_weights
from hoikit.models.layers import mlp

NAME_WIDTH = 32
FACTS = 4


class Evidence(NamedTuple):
    """The frozen inputs, centred and scaled once for all the members."""

    layout: Tensor  # (P, geometry.WIDTH + 2 FACTS)
    names: Tensor  # (L, E)
    boxes: Tensor  # (N, D)
    regions: Tensor  # (R, E)
    verbs: Tensor  # (C, E)
    phrases: Tensor  # (C, E)
    priors: Tensor  # (C, 4)
    own: Tensor  # (C,)
    likeness: Tensor  # (Q, 8) each view against the phrase and against the verb


class Answer(NamedTuple):
    logits: Tensor  # (Q,)
    interactive: Tensor | None  # (P,) logits
    phrases: Tensor | None  # (P, E), in training


class Rivalry(nn.Module):
    """Pairs attend to the others with the same person, and with the same object.

    An object usually has one holder: each pair bids for its two boxes, against the other pairs and
    against nobody, and learns its share and what the winners look like.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.bid = nn.Linear(width, 2)
        self.say = nn.Linear(width, width // 2)
        self.hear = nn.Sequential(
            nn.Linear(width + 2 * (width // 2 + 2), width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, state: Tensor, pairs: Tensor, boxes: int) -> Tensor:
        """(P, W) -> (P, W), for pairs (P, 2) among so many boxes."""
        own = self.norm(state)
        bids, message = self.bid(own).clamp(max=10).exp(), self.say(own)
        heard = [own]
        for side in (0, 1):
            bid = bids[:, side : side + 1]
            terms = torch.cat([bid, bid * message], 1)
            rows = pairs[:, side : side + 1].expand_as(terms)
            sums = terms.new_zeros(boxes, terms.shape[1]).scatter_add(0, rows, terms)
            sums = sums.index_select(0, pairs[:, side])
            total = 1 + sums[:, :1]
            heard += [2 * bid / total, 2 / total, sums[:, 1:] / total]
        return state + self.hear(torch.cat(heard, 1))


class Member(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        head, text = shape.head, shape.region_width
        self.shape, width, squeezed = shape, head.width, head.appearance
        self.layout = nn.Sequential(nn.Linear(geometry.WIDTH + 2 * FACTS, width), nn.GELU())
        self.join = nn.Sequential(nn.Linear(width + NAME_WIDTH, width), nn.GELU())
        self.mix = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.rivalry = nn.ModuleList(Rivalry(width) for _ in range(head.rounds))
        self.dropout = nn.Dropout(head.dropout)
        self.text_name = nn.Linear(text, NAME_WIDTH)
        self.text_verb = nn.Linear(text, 1 + width)
        self.text_phrase = nn.Linear(text, 1 + width, bias=False)
        if squeezed:
            self.look_box = nn.Linear(shape.box_width, 2 * squeezed, bias=False)
            self.look_region = nn.Linear(text, 2 * squeezed, bias=False)
            self.look = nn.Linear(6 * squeezed, width, bias=False)
        self.trust = nn.Linear(8, 1)
        nn.init.constant_(self.trust.weight, 0.1)
        nn.init.constant_(self.trust.bias, -2)  # most answers are no
        self.text_phrase.weight.data *= 0.1
        if shape.verbs:
            self.own = nn.Parameter(torch.zeros(len(shape.verbs), 1 + width))
        if head.priors:
            self.prior = nn.Linear(2, 1 + width, bias=False)
        if head.interactiveness:
            self.interactive = nn.Sequential(
                nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1)
            )
        if head.levels:
            self.look_levels = nn.Linear(text, 2 * head.levels, bias=False)
            self.text_levels = nn.Linear(2 * text, 2 * head.levels, bias=False)
        if head.phrase_branch:
            self.phrase = mlp(width, text)

    def forward(
        self, seen: Evidence, names: Tensor, pairs: Tensor, views: Tensor, questions: Tensor
    ) -> Answer:
        """`names` (P,) indexes each pair's object label."""
        head, (pair, asked) = self.shape.head, questions.unbind(1)
        place, name = self.layout(seen.layout), self.text_name(seen.names).index_select(0, names)
        looks = self._appearance(seen, pairs, views) if head.appearance else 0
        state = self._state(seen, pairs, place, name, looks)

        # A class's weights are a function of its text, so a new class needs no new weights.
        weights = self.text_verb(seen.verbs) + self.text_phrase(seen.phrases)
        if head.priors:
            weights = weights + self.prior(seen.priors[:, :2])
        weights, own = weights.index_select(0, asked), torch.zeros_like(weights[:1])
        if self.shape.verbs:
            own = F.pad(self.own, (0, 0, 1, 0)).index_select(0, seen.own.index_select(0, asked))
        bias = self.trust(seen.likeness)[:, 0]
        if head.levels:
            bias = bias + self._levels(seen, views.index_select(0, pair), asked)
        foreign, offset = seen.priors[:, 2:].index_select(0, asked).unbind(1)
        logits, interactive = self._score(state, pair, weights + (1 - foreign[:, None]) * own, bias)

        # What the shared weights learnt about an object may mislead a verb that they never met: a
        # chair is mostly ignored, until one asks about sitting. So such a verb also hears from a
        # pass that is blind to the label, takes the encoder's opinion twice, and has the last word.
        if self.shape.verbs and (self.shape.late or not self.training):
            blind = self._state(seen, pairs, place, 0 * name, looks)
            opinions = (self._score(blind, pair, weights, bias)[0] - logits) / 2
            opinions = opinions + (seen.likeness * self.trust.weight).sum(1)
            logits = logits + foreign * (opinions + self._read((state + blind) / 2, pair, own))
        phrases = self.phrase(state) if head.phrase_branch and self.training else None
        return Answer(logits + offset, interactive, phrases)

    def _state(
        self, seen: Evidence, pairs: Tensor, place: Tensor, name: Tensor, looks: Tensor | int
    ) -> Tensor:
        """(P, W). Place and name are learnt from labels without pixels too."""
        state = self.join(torch.cat([place, name], 1))
        state = state + self.mix(state) + looks
        for rivalry in self.rivalry:
            state = rivalry(state, pairs, seen.boxes.shape[0])
        return state

    def _read(self, state: Tensor, pair: Tensor, weights: Tensor) -> Tensor:
        """Each question's pair (Q,) against its weights (Q, 1 + W), of which the first is a
        bias.
        """
        summary = F.pad(self.dropout(state) / self.shape.head.width**0.5, (1, 0), value=1.0)
        return (summary.index_select(0, pair) * weights).sum(1)

    def _score(
        self, state: Tensor, pair: Tensor, weights: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The logit of P(verb) x P(interactive) (Q,), and the second's own (P,)."""
        verb = self._read(state, pair, weights) + bias
        if not self.shape.head.interactiveness:
            return verb, None
        interactive = self.interactive(state)[:, 0]
        gate = interactive.index_select(0, pair)
        return verb + gate - F.softplus(verb) - F.softplus(gate - F.softplus(verb)), interactive

    def _appearance(self, seen: Evidence, pairs: Tensor, views: Tensor) -> Tensor:
        """How a pair looks (P, W), through a narrow and noisy channel, because photos are few."""
        as_person, as_thing = self.look_box(seen.boxes).chunk(2, 1)
        near, far = self.look_region(seen.regions).chunk(2, 1)
        looks = [as_person.index_select(0, pairs[:, 0]), as_thing.index_select(0, pairs[:, 1])]
        looks += [
            side.index_select(0, views[:, k]) for k, side in enumerate((far, near, far, near))
        ]
        return self.look(self.dropout(torch.cat(looks, 1)))

    def _levels(self, seen: Evidence, views: Tensor, asked: Tensor) -> Tensor:
        """The person and the object, each by itself against a template of the class: (Q,)."""
        person, thing = self.look_levels(seen.regions).chunk(2, 1)
        looks = torch.cat([person[views[:, 1]], thing[views[:, 2]]], 1)
        templates = self.text_levels(torch.cat([seen.verbs, seen.phrases], 1))
        return (looks * templates.index_select(0, asked)).mean(1)


class PairHead(nn.Module):
    text_centre: Tensor
    region_centre: Tensor
    box_centre: Tensor
    box_scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("text_centre", torch.zeros(3, shape.region_width))
        self.register_buffer("region_centre", torch.zeros(shape.region_width))
        self.register_buffer("box_centre", torch.zeros(shape.box_width))
        self.register_buffer("box_scale", torch.ones(shape.box_width))
        self.dropout = nn.Dropout(shape.head.feature_dropout)
        self.members = nn.ModuleList(Member(shape) for _ in range(shape.head.members))

    def forward(self, *inputs: Tensor) -> tuple[Tensor]:
        """Each member's logit for each question: (M, Q)."""
        return (torch.stack([answer.logits for answer in self.answers(*inputs)]),)

    def answers(
        self,
        names: Tensor,  # (L, E) text embeddings of box labels
        classes: Tensor,  # (C, 3, E) text embeddings of each class's phrase, verb and object
        priors: Tensor,  # (C, 4) is in HICO-DET; its frequency there; has a foreign verb; offset
        own: Tensor,  # (C,) from 1 into the shape's verbs; 0 for any other verb
        labels: Tensor,  # (N,) into names
        facts: Tensor,  # (N, FACTS) score; has an embedding; has regions; is known to take part
        embeddings: Tensor,  # (N, D) the detector's
        regions: Tensor,  # (R, E) image embeddings; zero for a region that was not seen
        pairs: Tensor,  # (P, 2) into the boxes
        views: Tensor,  # (P, 4) into regions: image, person, object, union
        layout: Tensor,  # (P, geometry.WIDTH)
        questions: Tensor,  # (Q, 2) a pair and a class
    ) -> list[Answer]:
        scale = self.shape.region_width**0.5

        def unit(vectors: Tensor) -> Tensor:  # to entries of unit size
            return vectors * scale / (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()

        regions = regions.float()
        regions = unit(regions - self.region_centre * regions.square().sum(1, keepdim=True))
        phrase, verb, thing = (classes - self.text_centre).unbind(1)
        # A phrase counts for what it adds to its object, which the detector has already settled.
        phrases, verbs = unit(phrase - thing), unit(verb)
        places = views.index_select(0, questions[:, 0]), questions[:, 1:]
        likeness = [(regions @ text.T / scale)[places] for text in (phrases, verbs)]
        boxes = (embeddings.float() - self.box_centre) * self.box_scale * facts[:, 1:2]
        if self.shape.head.appearance or self.shape.head.levels:
            boxes, regions = self.dropout(boxes), self.dropout(regions)
        seen = Evidence(
            torch.cat([layout, facts[pairs].flatten(1)], 1),
            unit(names - self.text_centre[2]),
            boxes,
            regions,
            verbs,
            phrases,
            priors,
            own,
            torch.cat(likeness, 1),
        )
        things = labels[pairs[:, 1]]
        return [member(seen, things, pairs, views, questions) for member in self.members]

    def example(self) -> list[tuple[Tensor, tuple[int, ...]]]:
        text = self.shape.region_width
        tensors = [
            torch.ones(2, text),
            torch.ones(5, 3, text),
            torch.ones(5, 4),
            torch.zeros(5, dtype=torch.int64),
            torch.zeros(6, dtype=torch.int64),
            torch.ones(6, FACTS),
            torch.ones(6, self.shape.box_width, dtype=torch.float16),
            torch.ones(9, text, dtype=torch.float16),
            torch.zeros(7, 2, dtype=torch.int64),
            torch.zeros(7, 4, dtype=torch.int64),
            torch.ones(7, geometry.WIDTH),
            torch.zeros(11, 2, dtype=torch.int64),
        ]
        return [(tensor, (0,)) for tensor in tensors]


def load(folder: Path, shape: Shape) -> PairHead:
    return load_weights(PairHead(shape), folder)
