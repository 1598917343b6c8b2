"""What a model is asked for: its own classes, a vocabulary, or phrases."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.language.objects import object_name
from hoikit.language.parsing import Parser, Phrase
from hoikit.models.folder import ModelConfig
from hoikit.models.prediction import Predict, Predictor, unfindable
from hoikit.vocabulary import Class, Vocabulary

log = logging.getLogger(__name__)

MAX_PHRASES = 10_000


class Query(NamedTuple):
    classes: tuple[Class, ...]  # those that the phrases link to, if there are phrases
    phrases: tuple[Phrase, ...] = ()
    default: bool = False  # nothing was asked for


class Queries:
    """`labels` is what the detector finds: None if that is whatever a class names."""

    def __init__(
        self, predictor: Predictor, config: ModelConfig, labels: Sequence[str] | None
    ) -> None:
        self._predictor, self._seen, self._labels = predictor, config.seen, labels
        self.default = Query(Vocabulary(config.vocabulary).classes, default=True)
        self.prepare = lru_cache(maxsize=8)(self._prepare)

    @cached_property
    def _parse(self) -> Parser:
        return Parser(self._seen, self._labels or ())

    def read(
        self, vocabulary: PathLike | Vocabulary | None, texts: Sequence[str] | None, default: Query
    ) -> Query:
        if texts is None:
            return default if vocabulary is None else Query(Vocabulary.load(vocabulary).classes)
        if vocabulary is not None:
            raise HoikitError("give either phrases or a vocabulary, not both")
        if not 1 <= len(texts) <= MAX_PHRASES:
            raise HoikitError(f"give from 1 to {MAX_PHRASES:,} phrases, not {len(texts):,}")
        phrases = tuple(map(self._parse, dict.fromkeys(texts)))
        return Query(tuple(link for phrase in phrases for link in phrase.links), phrases)

    def answerable(self, text: str) -> Phrase:
        """The phrase, if the model can score it, without the links that cannot get a box."""
        return self._answerable(self._parse(text), given=False)

    def _answerable(self, phrase: Phrase, given: bool) -> Phrase:
        findable = all(self._findable(link, given) for link in phrase.links)
        if reason := self._predictor.why_unanswerable(phrase, findable):
            raise HoikitError(f"cannot score {phrase.text!r}: {reason}")
        clauses = (
            c if c.link and self._findable(c.link, given) else c._replace(link=None)
            for c in phrase.clauses
        )
        return phrase._replace(clauses=tuple(clauses))

    def _findable(self, name: Class, given: bool) -> bool:
        return given or not self._labels or name[1] in (None, *self._labels)

    def _why_unscorable(self, name: Class, given: bool) -> str | None:
        findable = self._findable(name, given)
        return self._predictor.why_unscorable(name) if findable else unfindable(name[1])

    def _prepare(self, query: Query, given: bool) -> tuple[Vocabulary, Predict]:
        """Also returns the classes whose objects need boxes."""
        if query.phrases:
            return self._prepare_phrases(query.phrases, given)
        vocabulary = Vocabulary(query.classes)
        if self._labels and not given:  # "bike" is the detector's "bicycle"
            names = {*self._labels}
            vocabulary = Vocabulary((v, t and (object_name(t, names) or t)) for v, t in vocabulary)
        refusals = {name: self._why_unscorable(name, given) for name in vocabulary}
        usable = Vocabulary(name for name, reason in refusals.items() if reason is None)
        reasons = Counter(filter(None, refusals.values()))
        why = "; ".join(reason for reason, _ in reasons.most_common(3)) or "it is empty"
        if not usable:
            raise HoikitError(f"this model can score no class of the vocabulary: {why}")
        if reasons:
            log.warning("left out %d of %d classes: %s", reasons.total(), len(vocabulary), why)
        predictor = self._predictor
        return usable, (predictor.prepare_default if query.default else predictor.prepare)(usable)

    def _prepare_phrases(self, asked: Sequence[Phrase], given: bool) -> tuple[Vocabulary, Predict]:
        """A vocabulary is scored as far as it can be, but each phrase must be."""
        phrases, refusals = [], []
        for phrase in asked:
            try:
                phrases.append(self._answerable(phrase, given))
            except HoikitError as error:
                refusals.append(str(error))
        if refusals:
            raise HoikitError("\n".join(refusals))
        links = Vocabulary(link for phrase in phrases for link in phrase.links)
        return links, self._predictor.prepare_phrases(phrases)
