"""Fitting a linear probe for each verb without an object, as a correction to its text's logit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hoikit.language.parsing import Parser
from hoikit.models.activations import sigmoid
from hoikit.models.duet.people import People
from hoikit.models.duet.person_head import Parameters
from hoikit.models.duet.person_scorer import PersonScorer, probe_key
from hoikit.training.jobs.duet.people import Labelled
from hoikit.training.sources import Source
from hoikit.vocabulary import Vocabulary, normalise

DOUBTED = 0.3  # the weight of a negative that the text says is true, as labels are seldom complete


class Examples(NamedTuple):
    texts: list[str]
    inputs: np.ndarray  # (2, N, E) cropped and uncropped
    logits: np.ndarray  # (2, N, T) before this training
    targets: np.ndarray  # (N, T) 0, 1, or NaN where the labels are silent

    def where(self, rows: np.ndarray) -> "Examples":
        inputs, logits = self.inputs[:, rows], self.logits[:, rows]
        return Examples(self.texts, inputs, logits, self.targets[rows])


def action_verbs(source: Source) -> list[str]:
    return [verb for verb, obj in source.vocabulary if obj is None]


def gather(files: Sequence[tuple[Source, Labelled]], scorer: PersonScorer) -> Examples:
    """ "not wearing a hat" trains the probe of "wearing a hat"."""
    parse, texts, meanings = Parser(Vocabulary(())), dict[str, str](), {}
    for verb in (verb for source, _ in files for verb in action_verbs(source)):
        phrase = parse(verb)
        text, negated = (verb, False) if phrase.is_compound else phrase.clauses[0][:2]
        texts.setdefault(probe_key(text), text)
        meanings[verb] = list(texts).index(probe_key(text)), float(not negated)

    targets = []
    for source, labelled in files:
        # Whoever lacks a label has its opposite, unless the file has a label for that too.
        unlabelled, listed = np.full(len(texts), np.nan), {*map(meanings.get, action_verbs(source))}
        for column, value in filter(None, listed):
            unlabelled[column] = np.nan if (column, 1 - value) in listed else 1 - value
        for scene, person in labelled.places.tolist():
            row = unlabelled.copy()
            for link in source.scenes[scene].interactions:
                if link.person == person and (meaning := meanings.get(normalise(link.verb))):
                    row[meaning[0]] = meaning[1]
            targets.append(row)
    score = scorer.logits(list(texts.values()), one_image=False)
    views = [
        People(*map(np.concatenate, zip(*(labelled[n] for _, labelled in files), strict=True)))
        for n in (0, 1)
    ]
    inputs = np.stack([people.blended() for people in views])
    logits = np.stack(list(map(score, views)))
    return Examples(list(texts.values()), inputs, logits, np.array(targets))


def fit(examples: Examples, mean: np.ndarray, variance: float) -> np.ndarray:
    """Weights (T, E) under a normal prior. The texts are independent, and solved as one sum."""
    inputs = np.concatenate((examples.inputs - mean) * variance**0.5, dtype=np.float32)
    before, targets = np.concatenate(examples.logits), np.tile(examples.targets, (2, 1))
    weights = np.where((targets == 0) & (before > 0), DOUBTED, 1) * ~np.isnan(targets) / 2
    targets, shape = np.nan_to_num(targets), (inputs.shape[1], targets.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = before + inputs @ flat.reshape(shape).astype(np.float32)
        cost = (weights * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradient = inputs.T @ (weights * (sigmoid(logits) - targets)).astype(np.float32)
        return cost + (flat**2).sum() / 2, gradient.ravel() + flat

    zeros = np.zeros(shape).ravel()
    best = minimize(loss, zeros, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return (best.x.reshape(shape).T * variance**0.5).astype(np.float32)


def with_probes(scorer: PersonScorer, examples: Examples, variance: float) -> Parameters:
    """The scorer's parameters after this training. A text that had a probe goes on from it."""
    parameters = scorer.head.parameters
    if not parameters.mean.any():
        parameters = parameters._replace(mean=examples.inputs.mean((0, 1)))
    trained, probes = parameters.trained.tolist(), list(parameters.probes)
    for text, change in zip(examples.texts, fit(examples, parameters.mean, variance), strict=True):
        if (row := scorer.probe_rows.get(probe_key(text))) is None:
            trained.append(text)
            probes.append(change)
        else:
            probes[row] = probes[row] + change
    return parameters._replace(trained=np.array(trained, str), probes=np.array(probes))
