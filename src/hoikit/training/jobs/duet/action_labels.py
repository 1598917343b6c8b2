"""From label files' verbs without an object to examples for the person head."""

from collections.abc import Sequence

import numpy as np

from hoikit.language.parsing import Parser
from hoikit.models.activations import log_odds
from hoikit.models.duet.answers import Answers, probed
from hoikit.models.duet.people import People
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.duet.teaching import Examples, columns
from hoikit.training.jobs.duet.people import Labelled
from hoikit.training.sources import Source
from hoikit.vocabulary import Vocabulary, normalise


def action_verbs(source: Source) -> list[str]:
    return [verb for verb, obj in source.vocabulary if obj is None]


def gather(files: Sequence[tuple[Source, Labelled]], scorer: PersonScorer) -> Examples:
    verbs = [verb for source, _ in files for verb in action_verbs(source)]
    phrases, places = columns(list(map(Parser(Vocabulary(())), verbs)))
    meanings, targets, implied = dict(zip(verbs, places, strict=True)), [], []
    for source, labelled in files:
        # Whoever lacks a label has its opposite, unless the file has a label for that too.
        unlabelled, listed = (
            np.full(len(phrases), np.nan),
            {*map(meanings.get, action_verbs(source))},
        )
        for column, value in filter(None, listed):
            unlabelled[column] = np.nan if (column, 1 - value) in listed else 1 - value
        for scene, person in labelled.places.tolist():
            row = np.full(len(phrases), np.nan)
            for link in source.scenes[scene].interactions:
                if link.person == person and (meaning := meanings.get(normalise(link.verb))):
                    row[meaning[0]] = meaning[1]
            implied.append(np.isnan(row))
            targets.append(np.where(implied[-1], unlabelled, row))
    answers = Answers(phrases, [scorer], seen=None, one_image=False)
    views = [
        People(*map(np.concatenate, zip(*(labelled[n] for _, labelled in files), strict=True)))
        for n in (0, 1)
    ]
    inputs = np.stack([people.blended() for people in views])
    logits = log_odds(np.stack([answers.chances({scorer: each}.__getitem__) for each in views]))
    texts = [probed(phrase)[0] for phrase in phrases]
    return Examples(texts, inputs, logits, np.array(targets), np.array(implied))
