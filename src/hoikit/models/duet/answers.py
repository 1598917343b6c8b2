"""Each person's answer to each phrase, from the person head and the pair head together."""

from collections.abc import Callable, Sequence

import numpy as np

from hoikit.language.parsing import ANY_VERB, Clause, Phrase
from hoikit.language.phrases import caption, person_caption
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.people import People
from hoikit.models.duet.person_head import dot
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


def probed(phrase: Phrase) -> tuple[str, bool]:
    """The text whose probe corrects it, and whether it denies that text.

    "not wearing a hat" has the probe of "wearing a hat". Several clauses have one for them all.
    """
    return (normalise(phrase.text), False) if phrase.is_compound else phrase.clauses[0][:2]


class Answers:
    """`scorers` has the model's own, and last the one for texts that have no probe.

    Without `seen`, there is no pair head to ask.
    """

    def __init__(
        self,
        phrases: Sequence[Phrase],
        scorers: Sequence[PersonScorer],
        seen: Vocabulary | None,
        one_image: bool = True,
    ) -> None:
        own = self.own = scorers[0]
        self.phrases, self.general = phrases, scorers[-1]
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
                self.groups.append((scorer, mine, scorer.logits([c.text for c in mine], one_image)))
        texts: dict[Clause | Phrase, str] = {c: c.text for c in clauses}
        texts |= {phrase: probed(phrase)[0] for phrase in phrases if phrase.is_compound}
        self.trained = [part for part, text in texts.items() if own.is_trained(text)]
        self.probes = own.probes([texts[part] for part in self.trained])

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
            if c.link and not c.exact
        }
        full, plain = (self.general.embed([pair[n] for pair in details.values()]) for n in (0, 1))
        self.details, self.differences = list(details), full - plain

    def chances(
        self, people: Callable[[PersonScorer], People], pairs: Prediction | None = None
    ) -> np.ndarray:
        """(N, phrases) probabilities, given that each box is a person."""
        return self._chances(people, pairs, self._linked(pairs) if pairs else {})

    def __call__(
        self, people: Callable[[PersonScorer], People], pairs: Prediction, boxed: bool = True
    ) -> Prediction:
        """`pairs` has the people's boxes first, and the scores of `self.classes`."""
        present = pairs.box_scores[pairs.labels == "person"].astype(float)
        answers = pairs._replace(phrases=np.full(len(pairs.scores), "")).where(np.zeros(0, int))
        if not len(present):
            return answers
        linked, parts = self._linked(pairs), []
        for phrase, chance in zip(
            self.phrases, self._chances(people, pairs, linked).T, strict=True
        ):
            found = [linked[c] for c in phrase.clauses if boxed and c in linked and not c.negated]
            parts.append(_rows(phrase, present * chance, found[0] if found else answers))
        return answers.extended(*parts)

    def _linked(self, pairs: Prediction) -> dict[Clause, Prediction]:
        by_class = pairs.by_class()
        return {
            clause: pairs.where(np.array([row for name in names for row in by_class[name]], int))
            for clause, names in self.links.items()
            if names
        }

    def _chances(
        self,
        people: Callable[[PersonScorer], People],
        pairs: Prediction | None,
        linked: dict[Clause, Prediction],
    ) -> np.ndarray:
        logits: dict[Clause, np.ndarray] = {}
        for scorer, clauses, score in self.groups:
            logits |= zip(clauses, score(people(scorer)).T, strict=True)
        support: dict[str | Clause, np.ndarray] = {}
        if self.details:
            columns = self.general.head.support(people(self.general), self.differences).T
            support |= zip(self.details, columns, strict=True)
        (weights, biases), embeddings = self.probes, people(self.own).blended()
        corrections = dict(zip(self.trained, (dot(embeddings, weights) + biases).T, strict=True))
        count = len(embeddings)

        def corrected(chance: np.ndarray, part: Clause | Phrase) -> np.ndarray:
            """A probe comes last, so that it can undo a mistake of either head."""
            return sigmoid(log_odds(chance) + corrections[part]) if part in corrections else chance

        chances = {}
        for clause, logit in logits.items():
            if pairs and (found := linked.get(clause)):
                best = np.zeros(count)
                np.maximum.at(best, found.pairs[:, 0], found.scores)
                # One fusion leans on each head, and either can make the case.
                paired = pair_logits(best, pairs.box_scores[:count].astype(float))
                logit = (self.fusion[clause] @ np.stack([logit, paired, np.ones(count)])).max(0)
            chances[clause] = corrected(sigmoid(logit) * support.get(clause, 1), clause)

        results = []
        for phrase in self.phrases:
            chance = np.ones(count) * support.get(phrase.subject, 1)
            for clause in phrase.clauses:
                chance = chance * (1 - chances[clause] if clause.negated else chances[clause])
            results.append(corrected(chance, phrase))
        return np.column_stack(results)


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
