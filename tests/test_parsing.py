import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import hoikit
from hoikit import HoikitError, Vocabulary
from hoikit.language.parsing import parse_phrase
from hoikit.language.phrases import caption

KNOWN = Vocabulary.load("default")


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
    ],
)
def test_phrases(text, verb, obj):
    assert parse_phrase(text, KNOWN) == (verb, obj)


@given(st.sampled_from(KNOWN.classes))
def test_every_class_is_read_back_from_its_name_and_its_caption(name):
    for text in ("person {} {}".format(*name), caption(*name).removeprefix("a photo of ")):
        assert parse_phrase(text, KNOWN) == name


def test_a_models_own_names_win_over_synonyms():
    own = Vocabulary([("ride", "bike"), ("stand", None)])
    assert parse_phrase("riding bikes", own) == ("ride", "bike")
    assert parse_phrase("person standing", own) == ("stand", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" _ ", "is empty"), ("x" * 999, "longer than"), ("a giraffe", "'a giraffe' needs a verb")],
)
def test_a_bad_phrase_is_named(text, cause):
    with pytest.raises(HoikitError, match=cause):
        parse_phrase(text, KNOWN)


@given(st.text(max_size=30))
def test_any_text_is_a_class_or_a_message(text):
    try:
        verb, obj = parse_phrase(text, KNOWN)
    except HoikitError as error:
        assert "the phrase" in str(error)
    else:
        assert verb and obj


def test_only_the_phrases_are_scored_and_an_unfindable_one_is_refused(trained):
    detector = hoikit.load(trained("duet"), threshold=0, phrases=["holding cups"])
    assert list(Vocabulary.from_scenes([detector.detect(tiny.photo(1))])) == [("hold", "cup")]
    scene = detector.detect(tiny.photo(1), phrases="Feeding a cup")
    assert list(Vocabulary.from_scenes([scene])) == [("feed", "cup")]
    with pytest.raises(HoikitError, match=r"'push wheelbarrow'.*--boxes.*train detector"):
        detector.detect(tiny.photo(1), phrases=["ride horse", "push wheelbarrow"])
