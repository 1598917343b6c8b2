import csv
import io
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoikit import HoikitError, Instance, Interaction, Scene, Vocabulary, tables
from hoikit.data import labelled_vocabulary
from hoikit.vocabulary import normalise

names = st.text('abÉß馬 _,;|"', min_size=1, max_size=6).filter(normalise)
classes = st.lists(st.tuples(names, st.none() | names), min_size=1, max_size=6)


@pytest.mark.parametrize("name", ["sit_on", "Sit On", " sit  on ", "SIT\u00a0ON\n"])
def test_spellings_of_a_name(name):
    assert normalise(name) == "sit on"


def test_composed_and_decomposed_accents_are_the_same():
    assert normalise("Saute\u0301") == normalise("saut\u00e9")


@given(st.text())
def test_normalising_twice_changes_nothing(name):
    assert normalise(normalise(name)) == normalise(name)


def test_a_vocabulary_is_an_ordered_set():
    words = Vocabulary([("Sit_On", "Chair"), ("walk", None), ("sit on", "chair"), ("eat", "apple")])
    assert list(words) == [("sit on", "chair"), ("walk", None), ("eat", "apple")]
    assert (words.verbs, words.objects) == (("eat", "sit on", "walk"), ("apple", "chair"))
    assert words.index["walk", None] == 1
    assert ("SIT ON", "chair") in words
    assert ("sit on", "apple") not in words
    more = words | Vocabulary([("ride", "horse"), ("walk", "")])
    assert more.classes == (*words, ("ride", "horse"))
    assert len({words, Vocabulary(words), pickle.loads(pickle.dumps(words))}) == 1
    assert words != Vocabulary(reversed(words.classes))
    with pytest.raises(AttributeError):
        words.classes = ()
    with pytest.raises(HoikitError, match="empty verb"):
        Vocabulary([("_", "chair")])


def test_named_vocabularies():
    hico, vcoco, default = map(Vocabulary.load, ["HICO-DET", "V-Coco", "default"])
    assert (len(hico), len(hico.verbs), len(vcoco), len(vcoco.verbs)) == (600, 117, 388, 24)
    assert hico.classes[0] == ("board", "airplane")
    assert hico.classes[-1] == ("no interaction", "zebra")
    assert set(default) == {item for item in vcoco | hico if item[0] != "no interaction"}
    assert sorted(tables.coco_objects().values()) == list(hico.objects)
    assert Vocabulary.load(hico) is hico
    with pytest.raises(HoikitError, match=r"hicodet: no such file.*hico-det"):
        Vocabulary.load("hicodet")


def test_tables_equal_their_sources(shared):
    vcoco, wide = (Vocabulary.load(shared / name / "vocabulary.csv") for name in ("vcoco", "wide"))
    assert Vocabulary.load("v-coco") == vcoco
    assert Vocabulary.load("default") == vcoco | wide
    folder = shared / "reference" / "tables"
    assert Vocabulary.load("hico-det") == Vocabulary.load(folder / "hico_hoi_classes.csv")
    rows = csv.DictReader((folder / "hico_objects.csv").read_text().splitlines())
    expected = [(int(row["coco_category_id"]), row["coco_name"]) for row in rows]
    assert list(tables.coco_objects().items()) == expected


@given(
    items=classes,
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    columns=st.permutations(["Verb", " OBJECT ", "note"]),
    title=st.sampled_from(["", "Our verbs, by object\n\n", "sep=;\n", 'A 5" title\n']),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, items, separator, ending, quoting, columns, title, encoding
):
    text = io.StringIO()
    writer = csv.DictWriter(
        text, columns, delimiter=separator, lineterminator=ending, quoting=quoting
    )
    writer.writeheader()
    for verb, obj in items:
        writer.writerows([{"Verb": verb, " OBJECT ": obj, "note": "a, b; c"}, {}])
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes((title + text.getvalue() + ending).encode(encoding))
    assert Vocabulary.load(path) == Vocabulary(items)


def test_joined_tables_repeat_their_header(tmp_path):
    (tmp_path / "v.csv").write_text("verb,object\nride,horse\nVerb,Object\nwalk,\n")
    assert list(Vocabulary.load(tmp_path / "v.csv")) == [("ride", "horse"), ("walk", None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header with the columns 'verb' and 'object'"),
        (b"action,object\nride,horse\n", "no header"),
        (b"verb,object\n", "no classes"),
        (b"verb,object,Verb\nride,horse,feed\n", "more than one column is named 'verb'"),
        (b"title\nverb,object\n\n,horse\n", "line 4: the verb is empty"),
        (b"verb,object\nride;horse\n", "line 2: .* this row has 1"),
        (b"verb,object\nride,horse,cow\n", "line 2: .* this row has 3"),
        (b'verb,object\nride,"horse\nfeed,cow\n', "line 2: .*quotes"),
        ("verb,object\nsauté,carrot\n".encode("cp1252"), "not UTF-8"),
        ("verb,object\nride,horse\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_one_line_with_the_cause(tmp_path, content, cause):
    (tmp_path / "v.csv").write_bytes(content)
    with pytest.raises(HoikitError, match=rf"\A.*v\.csv: .*{cause}.*\Z"):
        Vocabulary.load(tmp_path / "v.csv")


def test_the_table_beside_a_label_file_wins_over_the_classes_that_occur(tmp_path):
    instances = [Instance((0, 0, 1, 1), "person"), Instance((0, 0, 1, 1), "Dog")]
    links = [Interaction(0, "walk", 1), Interaction(0, "Walk", None), Interaction(0, "pet", 1)]
    scenes, path = [Scene("a.jpg", 1, 1, instances, links)], tmp_path / "labels.jsonl"
    occurring = [("pet", "dog"), ("walk", None), ("walk", "dog")]
    assert list(labelled_vocabulary(path, scenes)) == occurring
    (tmp_path / "vocabulary.csv").write_text("verb,object\nfeed,dog\n")
    assert list(labelled_vocabulary(path, scenes)) == [("feed", "dog")]
