"""Each person's answer to each phrase, from the person head and the pair head together."""

from collections.abc import Callable, Sequence

import numpy as np

from hoikit.language.parsing import ANY_VERB, Clause, Phrase
from hoikit.language.phrases import caption, person_caption
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.people import People
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.prediction import Prediction
from hoikit.vocabulary import NO_OBJECT, Class, Vocabulary, normalise

NO_PAIR = 0.01  # the pair score of a person whose object has no box; a worse pair gets none


def pair_classes(clause: Clause, seen: Vocabulary) -> list[Class]:
    """Those that the pair head scores for a clause. One without a verb takes any seen one."""
    if clause.link is None or clause.link[1] is None:
        return []
    verb, obj = clause.link
    return [*(name for name in seen if verb == ANY_VERB and name[1] == obj)] or [clause.link]


def pair_logits(pair_scores: np.ndarray, person_scores: np.ndarray) -> np.ndarray:
    """Given that the box is a person."""
    return log_odds((pair_scores / person_scores.clip(min=1e-6)).clip(NO_PAIR, 1 - NO_PAIR))


class Answers:
    """`scorers` has the model's own, and last the one for texts that have no probe.

    Without `seen`, there is no pair head to ask.
    """

    def __init__(
        self, phrases: Sequence[Phrase], scorers: Sequence[PersonScorer], seen: Vocabulary | None
    ) -> None:
        own, self.general = scorers[0], scorers[-1]
        # A trained phrase with several clauses has one probe, for all of its words.
        self.phrases = [
            phrase._replace(subject="", clauses=(Clause(normalise(phrase.text)),))
            if phrase.is_compound and own.is_trained(normalise(phrase.text))
            else phrase
            for phrase in phrases
        ]
        clauses = list(dict.fromkeys(c for phrase in self.phrases for c in phrase.clauses))
        self.links = {c: pair_classes(c, seen) if seen is not None else [] for c in clauses}
        self.classes = Vocabulary(name for names in self.links.values() for name in names)
        self.fusion = {
            c: own.head.parameters.fusion[: 2 if c.exact and c.link in (seen or ()) else 1]
            for c in clauses
            if self.links[c]
        }
        self.groups = []
        for scorer in scorers:
            mine = [
                c for c in clauses if scorer is (own if own.is_trained(c.text) else self.general)
            ]
            if mine:
                self.groups.append((scorer, mine, scorer.logits([c.text for c in mine])))

        # A subject or an object's description is judged by what it adds to the plain caption.
        details: dict[str | Clause, tuple[str, str]] = {
            p.subject: (f"a photo of {p.subject}.", "a photo of a person.")
            for p in self.phrases
            if p.subject
        }
        details |= {
            c: (
                person_caption(c.text),
                caption(None if c.link[0] == ANY_VERB else c.link[0], c.link[1]),
            )
            for c in self.fusion
            if c.link and not c.exact and not own.is_trained(c.text)
        }
        full, plain = (self.general.embed([pair[n] for pair in details.values()]) for n in (0, 1))
        self.details, self.differences = list(details), full - plain

    def __call__(self, people: Callable[[PersonScorer], People], pairs: Prediction) -> Prediction:
        """`pairs` has the people's boxes first, and the scores of `self.classes`."""
        count = int((pairs.labels == "person").sum())
        answers = pairs._replace(phrases=np.full(len(pairs.scores), "")).where(np.zeros(0, int))
        if not count:
            return answers
        logits: dict[Clause, np.ndarray] = {}
        for scorer, clauses, score in self.groups:
            logits |= zip(clauses, score(people(scorer)).T, strict=True)
        support: dict[str | Clause, np.ndarray] = {}
        if self.details:
            columns = self.general.head.support(people(self.general), self.differences).T
            support |= zip(self.details, columns, strict=True)

        present, by_class = pairs.box_scores[:count].astype(float), pairs.by_class()
        linked, chances = {}, {}
        for clause, logit in logits.items():
            if names := self.links[clause]:
                rows = np.array([row for name in names for row in by_class[name]], int)
                linked[clause] = found = pairs.where(rows)
                best = np.zeros(count)
                np.maximum.at(best, found.pairs[:, 0], found.scores)
                # One fusion leans on each head, and either can make the case.
                both = np.stack([logit, pair_logits(best, present), np.ones(count)])
                logit = (self.fusion[clause] @ both).max(0)
            chances[clause] = sigmoid(logit) * support.get(clause, 1)

        parts = []
        for phrase in self.phrases:
            scores = present * support.get(phrase.subject, 1)
            for clause in phrase.clauses:
                scores = scores * (1 - chances[clause] if clause.negated else chances[clause])
            boxed = [linked[c] for c in phrase.clauses if c in linked and not c.negated]
            parts.append(_rows(phrase, scores, boxed[0] if boxed else answers))
        return answers.extended(*parts)


def _rows(phrase: Phrase, scores: np.ndarray, pairs: Prediction) -> Prediction:
    """Each person's score goes to their best pair, or to no object. Other pairs keep their own."""
    pairs = pairs.where(np.argsort(-pairs.scores, kind="stable"))
    people, best = np.unique(pairs.pairs[:, 0], return_index=True)
    best, people = (each[pairs.scores[best] >= NO_PAIR] for each in (best, people))
    capped = np.minimum(pairs.scores, scores[pairs.pairs[:, 0]])
    capped[best] = scores[people]
    rest = np.setdiff1d(np.arange(len(scores)), people)
    return pairs._replace(
        pairs=np.vstack([pairs.pairs, np.column_stack([rest, np.full(len(rest), NO_OBJECT)])]),
        verbs=np.append(pairs.verbs, np.full(len(rest), normalise(phrase.text))),
        scores=np.append(capped, scores[rest]),
        phrases=np.full(len(capped) + len(rest), phrase.text),
    )
