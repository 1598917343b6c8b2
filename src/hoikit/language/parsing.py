"""From a phrase as people type it to a class: "feeding a giraffe" -> ("feed", "giraffe")."""

import re
from collections.abc import Container, Iterable

from hoikit.errors import HoikitError
from hoikit.language.phrases import gerund
from hoikit.vocabulary import Class, Vocabulary, normalise

MAX_LETTERS = 200

_ARTICLES = {"a", "an", "the", "some", "his", "her", "their", "its", "another"}
_PEOPLE = {"person", "people", "human", "someone", "somebody", "man", "woman"}
_SYNONYMS = {
    "aeroplane": "airplane",
    "ball": "sports ball",
    "bike": "bicycle",
    "cellphone": "cell phone",
    "computer": "laptop",
    "diningtable": "dining table",
    "doughnut": "donut",
    "fridge": "refrigerator",
    "hair dryer": "hair drier",
    "hotdog": "hot dog",
    "knives": "knife",
    "mobile phone": "cell phone",
    "motorbike": "motorcycle",
    "necktie": "tie",
    "phone": "cell phone",
    "plane": "airplane",
    "pottedplant": "potted plant",
    "racket": "tennis racket",
    "remote control": "remote",
    "ski": "skis",
    "smartphone": "cell phone",
    "sofa": "couch",
    "table": "dining table",
    "television": "tv",
    "tvmonitor": "tv",
} | dict.fromkeys(sorted(_PEOPLE), "person")


def parse_phrase(text: str, known: Vocabulary, objects: Iterable[str] = ()) -> Class:
    """The model's own names win: `known` has its classes, and `objects` what else it can find."""
    if len(text) > MAX_LETTERS:
        raise HoikitError(f"the phrase {text[:40]!r}... is longer than {MAX_LETTERS} characters")
    words = [word for word in re.findall(r"[^\W_]+", normalise(text)) if word not in _ARTICLES]
    if not words:
        raise HoikitError(f"the phrase {text!r} is empty; write it like 'person feed giraffe'")
    if words[0] in _PEOPLE:
        words = words[2:] if words[1:2] in (["is"], ["are"]) else words[1:]
    if words and (alone := (_verb(words, known), None)) in known:
        return alone

    names = {*known.objects, *objects}
    splits = ((words[:cut], object_name(" ".join(words[cut:]), names)) for cut in range(len(words)))
    # An unknown object is the last word, so that it can be refused by name.
    verb, obj = next((split for split in splits if split[1]), (words[:-1], "".join(words[-1:])))
    if not verb:
        raise HoikitError(
            f"the phrase {text!r} needs a verb and an object, as in 'person feed giraffe'"
        )
    return _verb(verb, known), obj


def object_name(name: str, names: Container[str]) -> str | None:
    """The one of `names` that this word, its singular or a common synonym stands for."""
    spellings = [name, name.removesuffix("s"), name.removesuffix("es")]
    spellings += [_SYNONYMS[spelling] for spelling in spellings if spelling in _SYNONYMS]
    return next((spelling for spelling in spellings if spelling in names), None)


def _verb(words: list[str], known: Vocabulary) -> str:
    """The plain form. Where spelling cannot tell which it is, the model's own verbs do."""
    word, rest = words[0], words[1:]
    if re.search(r"[aeiouy].*ing$", word):
        stem = word[:-3]
        silent_e = re.search(r"([^aeiourlw]l|[cuvz]|[^s]s|[adr]g)$", stem)  # juggle, slice, use
        doubled = re.search(r"(ll|ss|ff|zz|^add)$", stem)  # pull, kiss: doubled already
        forms = [stem + "e", stem] if silent_e and not doubled else [stem, stem + "e"]
        forms.insert(2 if doubled else 0, stem[:-1])
        forms.insert(0 if len(stem) == 2 else 3, stem[:-1] + "ie")
        forms = [form for form in forms if form and gerund(form) == word] or [stem]
    elif re.search(r"[^su]s$", word):
        forms = [re.sub(r"(?<=..)ies$", "y", word), re.sub(r"(ss|sh|ch|x|o)es$", r"\1", word)]
        forms = [*(form for form in forms if form != word), word[:-1]]
    else:
        forms = [word]
    heads = {verb.partition(" ")[0] for verb in known.verbs}
    return " ".join([next((form for form in [word, *forms] if form in heads), forms[0]), *rest])
