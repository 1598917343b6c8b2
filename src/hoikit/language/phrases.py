"""From a class to the sentences that an image-text encoder understands."""

import re

# Longer verbs double their last consonant only when its syllable is stressed.
_STRESSED_LAST = {"admit", "begin", "control", "equip", "patrol", "propel", "transfer"}


def gerund(verb: str) -> str:
    """'sit on' -> 'sitting on'."""
    word, space, rest = verb.partition(" ")
    if re.search(r"[aeiouy].*ing$", word):  # already one, unlike 'swing'
        return verb
    if word.endswith("ie"):
        word = word[:-2] + "y"
    elif re.search(r"[aeiouy].*[^eoy]e$|ue$", word):
        word = word[:-1]
    elif word in _STRESSED_LAST or re.fullmatch(r"(un)?([^aeiou]|qu)*[aeiou][^aeiouwxy]", word):
        word += word[-1]
    return f"{word}ing{space}{rest}"


def with_article(obj: str) -> str:
    if obj.endswith("s") and not obj.endswith(("ss", "us")):
        return obj
    return f"an {obj}" if obj[0] in "aeiou" else f"a {obj}"


def person_caption(text: str) -> str:
    """For words that follow "a person", such as "wearing a hat"."""
    return f"a photo of a person {text}."


def caption(verb: str | None, obj: str | None) -> str:
    """Describe a verb, an object, or both. The three forms differ only in what is being asked."""
    link = "with" if verb is None else gerund(verb)
    return person_caption(f"{link} {'something' if obj is None else with_article(obj)}")
