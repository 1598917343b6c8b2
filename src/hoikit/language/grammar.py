"""English word classes. Open ones come from LemmInflect's lexicon, and closed ones are listed."""

import re
from functools import lru_cache

from hoikit.language.objects import PERSON
from hoikit.language.phrases import gerund


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = _words("a an the some any his her their its my your another one two three")
AUXILIARIES = _words("is are was were be been am who that currently")
NEGATIONS = _words("not no never without neither nor")
CONJUNCTIONS = _words("while whilst but when yet")
PREPOSITIONS = _words(
    "about above across against along around at behind below beneath beside between by down for "
    "from in inside into near next of off on onto out outside over past through to toward towards "
    "under underneath up upon with"
)
ANYONE = frozenset(PERSON) | _words("persons humans anyone anybody he she they")
PEOPLE = ANYONE | _words(
    "man woman child kid boy girl baby toddler teenager adult lady guy gentleman mother father "
    "worker employee staff customer visitor pedestrian passenger driver rider cyclist player "
    "athlete student teacher doctor nurse patient chef waiter officer guard soldier operator"
)
NOT_PEOPLE = _words(
    "animal pet puppy kitten monkey ape gorilla lion tiger fox wolf deer goat pig rabbit squirrel "
    "duck chicken fish robot machine drone forklift tractor vehicle"
)


@lru_cache(maxsize=4096)
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """By part of speech: "NOUN", "VERB", "ADJ"... Empty for a word that the lexicon lacks."""
    from lemminflect import getAllLemmas

    return getAllLemmas(word)


def is_gerund(word: str) -> bool:
    """True of "texting", which the lexicon lacks, but not of "swing" or "ceiling"."""
    known = lemmas(word)
    return bool(re.search(r"[aeiouy].*ing$", word)) and ("VERB" in known or not known)


def is_participle(word: str) -> bool:
    from lemminflect import getInflection

    return any(word in getInflection(verb, "VBN") for verb in lemmas(word).get("VERB", ()))


def singular(noun: str) -> str:
    forms = lemmas(noun).get("NOUN", (noun,))
    return noun if noun in forms else forms[0]


def infinitive(word: str, preferred: frozenset[str]) -> str:
    """Where the spelling fits several verbs, as "saw" does, a `preferred` one wins."""
    from lemminflect import getLemma

    forms = lemmas(word).get("VERB") or (getLemma(word, "VERB") if is_gerund(word) else (word,))
    fitting = [verb for verb in sorted(preferred) if word in (verb, gerund(verb), f"{verb}s")]
    return next(iter(fitting or [verb for verb in forms if verb in preferred] or forms), word)
