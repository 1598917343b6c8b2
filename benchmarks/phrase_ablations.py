"""Do the papers' language ideas help the person head on phrases that it never saw?

    python benchmarks/phrase_ablations.py actions/train.jsonl

Each of four splits holds ten phrases out of the labels and the bank. A seed picks half of the
photos to train on; the figure is the ten phrases' mAP on the other half.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from person_head import blank_parameters, fit_adapter
from torch import nn
from torch.nn import functional as F

import hoikit
from hoikit.evaluation.average_precision import Curves, plain_ap
from hoikit.language.phrases import person_caption
from hoikit.models.duet.people import uncropped
from hoikit.models.duet.person_head import LOGIT_SCALE
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.duet.teaching import Examples, taught
from hoikit.models.encoders import ImageEmbeddings
from hoikit.models.phrasehoi.loss import distillation, triplet_loss
from hoikit.training.jobs.duet.action_labels import gather
from hoikit.training.jobs.duet.people import embed_labelled
from hoikit.training.sources import read_sources

Array = np.ndarray
Variant = tuple[Callable, Array | float]  # a map of the image embeddings, and the unseen probes


def unchanged(*_: object) -> Variant:
    return nn.Identity(), 0.0


def adapter(term: str, scorer: PersonScorer, train: Examples, seen: Array, _: Array) -> Variant:
    """A residual map of the image embedding, trained by cross-entropy and one more `term`."""
    head = scorer.head
    inputs, labels = torch.tensor(train.inputs[0]), torch.tensor(train.targets.argmax(1))
    texts, bank = torch.tensor(seen), torch.tensor(head.activities)
    neighbours = torch.tensor(np.argsort(-head.cosines(seen, head.activities))[:, 1:4].copy())
    layers = nn.Sequential(
        nn.Linear(inputs.shape[1], 32), nn.GELU(), nn.Linear(32, inputs.shape[1])
    )
    nn.init.zeros_(layers[2].weight), nn.init.zeros_(layers[2].bias)
    optimiser = torch.optim.AdamW(layers.parameters(), 3e-4)
    for rows in torch.randint(len(inputs), (150, 128)):
        embeddings, table = F.normalize(inputs[rows] + layers(inputs[rows])), texts
        if term == "composition":  # some labels become a neighbouring phrase
            swapped = bank[neighbours[:, torch.randint(3, ())]]
            table = torch.where(torch.rand(len(texts), 1) < 0.2, swapped, texts)
        loss = F.cross_entropy(LOGIT_SCALE * embeddings @ table.T, labels[rows])
        if term == "distillation":
            loss += 0.01 * distillation(embeddings[None], table[labels[rows]], "l1").mean()
        if term == "triplet":
            loss += triplet_loss(embeddings[None], labels[rows], table, 0.1, True)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return lambda x: F.normalize(x + layers(x)), 0.0


def graph(scorer: PersonScorer, train: Examples, seen: Array, unseen: Array) -> Variant:
    """An unseen phrase takes its probe from its three nearest seen ones."""
    cosines = scorer.head.cosines(unseen, seen)
    edges = cosines * (cosines >= np.sort(cosines)[:, -3:-2]) / 3
    return nn.Identity(), edges @ taught(scorer, train).probes(train.texts)[0]


def linear(scorer: PersonScorer, train: Examples, seen: Array, _: Array) -> Variant:
    head = scorer.head
    head.parameters.adapter[:] = fit_adapter(head, train.inputs[0], seen[train.targets.argmax(1)])
    return unchanged()


VARIANTS = {
    "The text alone": unchanged,
    "Default: a linear adapter, distilled against the bank": linear,
    "ConsNet's consistency graph": graph,
    "A two-layer adapter, against the seen phrases": partial(adapter, ""),
    "With PhraseHOI's distillation": partial(adapter, "distillation"),
    "With its triplet loss": partial(adapter, "triplet"),
    "With its label composition": partial(adapter, "composition"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    (actions,) = read_sources([parser.parse_args().labels]).photos
    predictor = hoikit.load().model.predictor
    scorer, labelled = predictor.person_scorer, embed_labelled(actions.scenes, predictor.extractor)
    everything, shipped = gather([(actions, labelled)], scorer), scorer.head.parameters
    captions = np.array([person_caption(text) for text in everything.texts])
    texts = scorer.embed(captions.tolist())

    def unseen_map(variant: str, seed: int, split: int) -> float:
        torch.manual_seed(seed)
        held = np.arange(len(texts)) % 4 == split
        bank = blank_parameters(1, np.array(everything.texts)[held].tolist())
        blank = shipped._replace(
            captions=bank.captions, groups=bank.groups, adapter=0 * shipped.adapter
        )
        own = PersonScorer(scorer.encoder, blank.untrained(), scorer.known)
        head, seen = own.head, np.array(everything.texts)[~held].tolist()
        half = np.random.default_rng(seed).random(len(everything.targets)) < 0.5
        logits = np.stack(
            [head(people, head.texts(captions[~held], texts[~held])) for people in labelled[:2]]
        )
        train = Examples(
            seen,
            everything.inputs,
            logits,
            everything.targets[:, ~held],
            everything.implied[:, ~held],
        )
        train = train.where(half & train.targets.any(1))
        adapt, probes = VARIANTS[variant](own, train, texts[~held], texts[held])
        with torch.no_grad():
            inputs = adapt(torch.tensor(everything.inputs[0, ~half])).numpy()
        people = uncropped(
            ImageEmbeddings(inputs, inputs), np.array([0, 0, 1, 1]), np.zeros(len(inputs))
        )
        scores = head(people, head.texts(captions[held], texts[held]))
        scores += (inputs - shipped.mean) @ np.broadcast_to(probes, texts[held].shape).T
        ranked = np.take_along_axis(everything.targets[~half][:, held], np.argsort(-scores, 0), 0)
        classes = np.arange(ranked.shape[1]).repeat(len(ranked))
        return plain_ap(Curves.of(classes, ranked.T.ravel() > 0, ranked.sum(0))).mean()

    for variant in VARIANTS:
        seeds = [statistics.mean(unseen_map(variant, s, k) for k in range(4)) for s in range(3)]
        print(f"| {variant} | {statistics.mean(seeds):.1f} ± {statistics.stdev(seeds):.1f} |")


if __name__ == "__main__":
    main()
