import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoikit import HoikitError, Vocabulary
from hoikit.language import grammar
from hoikit.language.parsing import Parser
from hoikit.language.phrase_file import read_phrases
from hoikit.language.phrases import caption

KNOWN = Vocabulary.load("default")
parse = Parser(KNOWN)


def reading(text):
    phrase = parse(text)
    clauses = ["NOT " * clause.negated + clause.text for clause in phrase.clauses]
    return " | ".join(filter(None, [phrase.subject, *clauses]))


@pytest.mark.parametrize(
    ("text", "verb", "obj"),
    [
        ("person feed giraffe", "feed", "giraffe"),
        ("feeding a giraffe", "feed", "giraffe"),
        ("Feed_Giraffe", "feed", "giraffe"),
        ("Someone is riding their bike!", "ride", "bicycle"),
        ("a woman carries the knives", "carry", "knife"),
        ("eats hot dogs", "eat", "hot dog"),
        ("training a dog", "train", "dog"),
        ("train train", "train", "train"),
        ("hugs another man", "hug", "person"),
        ("juggling oranges", "juggle", "orange"),
        ("taking an apple", "take", "apple"),
        ("grabbing a cup", "grab", "cup"),
        ("rolling a suitcase", "roll", "suitcase"),
        ("touches a cow", "touch", "cow"),
        ("pushing a wheelbarrow", "push", "wheelbarrow"),
        ("a child sat on a bench", "sit on", "bench"),
        ("a horse ridden by a girl", "ride", "horse"),
        ("riding a motor bike", "ride", "motorcycle"),
        ("wearing a safety vest", "wear", "safety vest"),
        ("holding a red umbrella", "hold", "umbrella"),
        ("horse riding", "ride", "horse"),
    ],
)
def test_links(text, verb, obj):
    assert parse(text).links == [(verb, obj)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ride horse", "riding a horse"),
        ("men rode horses", "a man | riding horses"),
        ("young woman is holding a red umbrella", "a young woman | holding a red umbrella"),
        ("the umbrella is held by a girl", "a girl | holding the umbrella"),
        ("not wearing a helmet", "NOT wearing a helmet"),
        ("worker isn\u2019t wearing a hard hat", "a worker | NOT wearing a hard hat"),
        ("wearing no gloves", "NOT wearing gloves"),
        ("person with no hat", "NOT with hat"),
        ("does not have a beard", "NOT with a beard"),
        ("riding a bike without a hat", "riding a bike | NOT with a hat"),
        ("not smiling while cooking", "NOT smiling | cooking"),
        ("man without a hat riding a bike", "a man | NOT with a hat | riding a bike"),
        ("not wearing a hat or a scarf", "NOT wearing a hat | NOT wearing a scarf"),
        ("not without a hat", "with a hat"),
        ("holding a no parking sign", "holding a no parking sign"),
        ("eating with a knife and fork", "eating with a knife and fork"),
        ("wearing a long, red coat", "wearing a long, red coat"),
        ("ice skating on a lake", "ice skating on a lake"),
        ("dog walking", "dog walking"),
        ("safety vest", "with safety vest"),
        ("face mask", "with face mask"),
        ("bald", "who is bald"),
        ("dressed in red", "dressed in red"),
        ("hands in pockets", "with hands in pockets"),
    ],
)
def test_what_reaches_the_encoder(text, expected):
    assert reading(text) == expected


@given(st.sampled_from(KNOWN.classes))
def test_every_class_is_read_back_from_its_name_and_its_caption(name):
    plain = " ".join(name)
    for text in (plain, f"person {plain}", caption(*name).removeprefix("a photo of ")):
        assert parse(text).name == name


def test_a_models_own_names_win_over_synonyms():
    own = Parser(Vocabulary([("ride", "bike"), ("stand", None)]))
    assert own("riding bikes").name == ("ride", "bike")
    assert own("person standing").name == ("stand", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" _ ", "' _ ' is empty"),
        ("not", "'not' is empty"),
        ("x" * 999, "longer than 200"),
        ("dog riding a horse", "about a dog"),
        ("the cat is sleeping", "about a cat"),
        ("a robot holds a cup", "about a robot"),
        ("smoking, drinking", "lists several actions"),
        ("ride horse, feed horse and run", "lists several actions"),
    ],
)
def test_a_bad_phrase_is_named(text, cause):
    with pytest.raises(HoikitError, match=cause):
        parse(text)


WORDS = sorted(grammar.NEGATIONS | {"a", "is", "by", "with", "and", "or", ",", "while", "has"})
WORDS += ["man", "dog", "riding", "held", "red", "hat", "being", "interaction", "who"]


@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join))
def test_any_text_is_a_phrase_or_a_message(text):
    try:
        said = reading(text)
    except HoikitError as error:
        assert "the phrase" in str(error)
    else:
        assert {*re.findall(r"\b(?:red|hat)\b", text)} <= {*re.findall(r"\w+", said)}


def test_a_phrase_file_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "phrases.txt"
    path.write_bytes(b"\xef\xbb\xbfSmoking\r\n\r\n  wearing a hat \r\nsmoking\r\n\t\r\n")
    assert read_phrases(path) == ["Smoking", "wearing a hat"]
    for content, cause in ((b"\xef\xbb\xbf\n \n", "has no phrases"), (b"caf\xe9", "is not UTF-8")):
        path.write_bytes(content)
        with pytest.raises(HoikitError, match=f"phrases.txt: {cause}"):
            read_phrases(path)
