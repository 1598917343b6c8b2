"""From a phrase as people type it to its subject and clauses.

Parsing finds the negations, and links a clause to a class. No other word is dropped.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from hoikit import tables
from hoikit.errors import HoikitError
from hoikit.language import grammar
from hoikit.language.grammar import (
    AUXILIARIES,
    DETERMINERS,
    NEGATIONS,
    PREPOSITIONS,
    is_gerund,
    lemmas,
    singular,
)
from hoikit.language.objects import object_name
from hoikit.language.phrases import gerund, with_article
from hoikit.vocabulary import Class, Vocabulary, normalise

MAX_LETTERS = 200
ANY_VERB = "with"  # links a clause such as "a red umbrella"

Words = list[str]


class Clause(NamedTuple):
    text: str  # follows "a person": "holding a red umbrella"
    negated: bool = False
    link: Class | None = None  # ("hold", "umbrella")
    exact: bool = False  # the link says all that the text does


class Phrase(NamedTuple):
    text: str  # as it was typed
    subject: str  # such as "a girl"; empty for anyone
    clauses: tuple[Clause, ...]  # all of which must hold

    @property
    def is_compound(self) -> bool:
        return bool(self.subject) or len(self.clauses) != 1

    @property
    def links(self) -> list[Class]:
        return [clause.link for clause in self.clauses if clause.link]

    @property
    def name(self) -> Class | None:
        """The class that says all that it does, if there is one."""
        if self.is_compound:
            return None
        (clause,) = self.clauses
        return clause.link if clause.exact and not clause.negated else None


class Parser:
    """The model's own names win: `known` has its classes, and `objects` what else it can find."""

    def __init__(self, known: Vocabulary, objects: Iterable[str] = ()) -> None:
        self.known, self.objects = known, {"person", *known.objects, *objects}
        self.verbs = frozenset(verb.partition(" ")[0] for verb in known.verbs)
        self.gerunds = {text.partition(" ")[0] for text in tables.phrases("everyday")}

    def __call__(self, text: str) -> Phrase:
        if len(text) > MAX_LETTERS:
            raise HoikitError(
                f"the phrase {text[:40]!r}... is longer than {MAX_LETTERS} characters"
            )
        words = _tokens(text)
        if not {*words} - DETERMINERS - NEGATIONS - {","}:
            raise HoikitError(f"the phrase {text!r} is empty; write it like 'feeding a giraffe'")
        if words[:2] == ["no", "interaction"]:  # one of HICO-DET's verbs, and no negation
            return Phrase(text, "", (self._linked(["no interaction", *words[2:]], False),))
        subject, words = self._subject(text, self._active(words))
        self._refuse_list(text, words)
        clauses: list[Clause] = []
        for negated, part in _split(words):
            # "not wearing a hat or a scarf" denies both, and the second borrows the first's verb.
            borrowed = negated is None and not is_gerund(part[0]) and part[0] not in PREPOSITIONS
            lead = _verb_phrase(clauses[-1].text.split()) if borrowed and clauses else []
            clauses.append(self._clause([*lead, *part], negated is not False, bool(subject)))
        described = [word for word in subject if word not in DETERMINERS]
        if {*described} <= grammar.ANYONE:
            return Phrase(text, "", tuple(clauses))
        described[-1] = "person" if described[-1] in grammar.ANYONE else singular(described[-1])
        return Phrase(text, with_article(" ".join(described)), tuple(clauses))

    def _is_verb(self, words: Words, after_subject: bool = False) -> bool:
        """Of the first word. "face the wall" begins with one, and "face mask" does not."""
        word, classes = words[0], lemmas(words[0])
        if len(words) > 1 and object_name(" ".join(words), self.objects):
            return False
        if is_gerund(word) or grammar.infinitive(word, self.verbs) in self.verbs:
            return True
        plural = singular(word) != word and not after_subject  # "hands in pockets"
        if "VERB" not in classes or word in PREPOSITIONS or (plural and words[1:2] == ["in"]):
            return False
        return (
            classes.keys() == {"VERB"}
            or gerund(classes["VERB"][0]) in self.gerunds
            or not {*words[1:2]}.isdisjoint(DETERMINERS | PREPOSITIONS)
            or (after_subject and "ADJ" not in classes)
        )

    def _active(self, words: Words) -> Words:
        """ "a horse ridden by a girl" -> "a girl riding a horse". A person stays the subject."""
        for at, word in enumerate(words[1:], 1):
            before, after = words[:at], words[at + 1 :]
            patient = [w for w in before if w not in AUXILIARIES | NEGATIONS | {"being", "gets"}]
            marked = after[:1] == ["by"] or not {*before}.isdisjoint(AUXILIARIES | {"being"})
            if marked and patient and not is_gerund(word) and grammar.is_participle(word):
                if self._is_verb(patient) or not grammar.PEOPLE.isdisjoint(map(singular, patient)):
                    break
                agent = after[1:] if after[:1] == ["by"] else []
                if not agent and not object_name(patient[-1], self.objects):
                    break  # "eyes are closed"
                verb = gerund(grammar.infinitive(word, self.verbs))
                negation = [w for w in before if w in NEGATIONS]
                return [*agent, *negation, verb, *patient, *([] if agent else after)]
        return words

    def _subject(self, text: str, words: Words) -> tuple[Words, Words]:
        """The words that say who, if there are any, and the rest."""
        stops = AUXILIARIES | NEGATIONS | PREPOSITIONS | grammar.CONJUNCTIONS | {",", "do", "has"}
        if words[0] in stops or is_gerund(words[0]):
            return [], words
        for end, word in enumerate(words, 1):
            noun, rest = singular(word), words[end:]
            if word in stops or is_gerund(word):
                break
            if noun in grammar.PEOPLE and (not rest or singular(rest[0]) not in grammar.PEOPLE):
                return ([], words) if self._acts_on(words[:end]) else (words[:end], rest)
            other = noun in grammar.NOT_PEOPLE or object_name(noun, tables.coco_objects().values())
            if not rest or word in DETERMINERS or self._acts_on(words[:end]):
                continue
            finite = rest[0] in AUXILIARIES or (
                not {*rest[1:2]}.isdisjoint(DETERMINERS) and "VERB" in lemmas(rest[0])
            )
            if finite or is_gerund(rest[0]) or (other and rest[1:] and self._is_verb(rest)):
                # "horse riding" and "ice skating on a lake" name an activity.
                name = grammar.infinitive(rest[0], self.verbs), noun
                bare = not finite and words[0] not in DETERMINERS
                onward = rest[1:] and rest[1] in PREPOSITIONS | NEGATIONS
                if bare and (not rest[1:] or not other or (onward and name in self.known)):
                    break
                if other:
                    raise HoikitError(
                        f"the phrase {text!r} is about {with_article(noun)}, and hoikit tells "
                        "only what people do"
                    )
                return words[:end], rest
        return [], words

    def _acts_on(self, words: Words) -> bool:
        """ "hug a child" has no subject."""
        return len(words) > 1 and "ADJ" not in lemmas(words[0]) and self._is_verb(words)

    def _refuse_list(self, text: str, words: Words) -> None:
        parts = [part.removeprefix("and ").split() for part in " ".join(words).split(", ")]
        verbs = [is_gerund(part[0]) for part in parts if part and self._is_verb(part)]
        if max(verbs.count(True), verbs.count(False)) > 1:
            raise HoikitError(f"the phrase {text!r} lists several actions; ask for each by itself")

    def _clause(self, words: Words, negated: bool, after_subject: bool) -> Clause:
        first = words[0]
        if first in DETERMINERS and singular(words[-1]) in grammar.PEOPLE:
            return Clause(f"who is {' '.join(words)}", negated)
        if first in ("has", "have") or first in DETERMINERS:
            words = ["with", *words[first not in DETERMINERS :]]
        elif first == "being" or (grammar.is_participle(first) and words[1:2] in (["in"], ["by"])):
            return Clause(" ".join(words), negated)  # "dressed in red", "being carried"
        elif len(words) == 2 and is_gerund(words[1]) and not is_gerund(first):
            verb, obj = grammar.infinitive(words[1], self.verbs), object_name(first, self.objects)
            return Clause(" ".join(words), negated, (verb, obj) if obj else None, bool(obj))
        elif any(map(is_gerund, words[1:2])) and first != "with" and not self._is_verb(words):
            return Clause(" ".join(words), negated)
        elif first not in PREPOSITIONS and not self._is_verb(words, after_subject):
            if all("NOUN" not in lemmas(word) for word in words) and words[-1] not in self.objects:
                return Clause(f"who is {' '.join(words)}", negated)
            words = ["with", *words]
        return self._linked(words, negated)

    def _linked(self, words: Words, negated: bool) -> Clause:
        """For a verb or a preposition, and what follows it."""
        first, rest = words[0], words[1:]
        verb = first if first in PREPOSITIONS else grammar.infinitive(first, self.verbs)
        if len(rest) == 1 and rest[0] in self.objects:  # "ride horse"
            rest = with_article(rest[0]).split()
        kept = first in PREPOSITIONS or is_gerund(first)
        text = " ".join([first if kept else gerund(verb), *rest]).replace(" ,", ",")
        bare = [word for word in rest if word not in DETERMINERS]
        for cut in range(len(bare) + 1):  # a trained verb may have any words
            obj = object_name(" ".join(bare[cut:]), self.objects)
            name = " ".join([verb, *bare[:cut]]), obj
            if (obj or cut == len(bare)) and name in self.known:
                return Clause(text, negated, name, exact=True)
        particles = list(takewhile(PREPOSITIONS.__contains__, bare))
        after = bare[len(particles) :]
        stops = PREPOSITIONS | {"and", "or"}
        noun = [word for word in takewhile(lambda word: word not in stops, after) if word != ","]
        classes = lemmas(noun[-1]) if noun else {}
        if not noun or (classes and ("NOUN" not in classes or "ADV" in classes)):
            return Clause(text, negated)
        verb = ANY_VERB if first in PREPOSITIONS else " ".join([verb, *particles])
        for cut in range(len(noun)):
            if obj := object_name(" ".join(noun[cut:]), self.objects):
                return Clause(text, negated, (verb, obj), noun[cut:] == after and verb != ANY_VERB)
        plain = [word for word in noun[:-1] if "ADJ" not in lemmas(word)]
        head = singular(noun[-1])
        obj = "person" if head in grammar.PEOPLE else " ".join([*plain, head])
        exact = [*plain, noun[-1]] == after and obj != "person" and verb != ANY_VERB
        return Clause(text, negated, (verb, obj), exact)


def _tokens(text: str) -> Words:
    text = normalise(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"\b(?:is|are|was|were|do|does|did)(?:n'?t| not)\b|\bno longer\b", "not", text)
    text = re.sub(r"\b(?:has|have)n'?t(?: got)?\b|\bw/o\b", "without", text)
    text = re.sub(r"\b(?:nobody|no[ -]one)\b", "someone not", text)
    text = re.sub(r"\b(?:has|have|had) been\b", "is", text)
    return re.findall(r"[^\W_]+(?:['-][^\W_]+)*|,", text.replace(";", ","))


def _verb_phrase(words: Words) -> Words:
    return [words[0], *takewhile(PREPOSITIONS.__contains__, words[1:])]


def _split(words: Words) -> Iterator[tuple[bool | None, Words]]:
    """Each clause, and whether it is negated; None if it continues the one before with "or"."""
    part: Words = []
    negated: bool | None = False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        opens = is_gerund(after) or after in NEGATIONS | AUXILIARIES | {"with"}
        if word == "no" and before in DETERMINERS:  # "a no parking sign"
            part.append(word)
        elif word == "no" and part == _verb_phrase(part or [""]):  # "wearing no helmet"
            negated = True
        elif word in ("or", "nor") and part and negated is not False:
            yield negated, part
            negated, part = None, []
        elif word in NEGATIONS:
            if word == "no" and before == "with":
                part.pop()
            if part:
                yield negated, part
            negated, part = bool(part) or not negated, []
        elif word in grammar.CONJUNCTIONS or (word in ("and", ",") and opens):
            if part:
                yield negated, part
            negated, part = False, []
        elif is_gerund(word) and _ends_noun(part) and (negated or part[0] in PREPOSITIONS):
            yield negated, part  # "without a helmet riding a bike"
            negated, part = False, [word]
        elif part or word not in AUXILIARIES | {","}:
            part.append(word)
    if part:
        yield negated, part


def _ends_noun(words: Words) -> bool:
    return len(words) > 1 and lemmas(words[-1]).keys() & {"NOUN", "ADJ"} == {"NOUN"}
