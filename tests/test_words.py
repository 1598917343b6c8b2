import gzip
import json

import numpy as np
import pytest
import tiny

import hoikit
from hoikit import HoikitError
from hoikit.language.elmo import Elmo
from hoikit.language.words import WordSettings, open_words


def words_in(path, **options):
    return open_words(WordSettings(str(path), **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("w.bin", {"binary": True}),
        ("w.vec", {}),
        ("glove.txt", {"header": False}),
        ("w.txt.gz", {}),
    ],
)
def test_vector_files(tmp_path, name, options):
    vectors = tiny.word_vectors(path := tmp_path / name, **options)
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    words = words_in(path)
    np.testing.assert_allclose(words.embed([["ride", "cup"]])[0], [vectors["ride"], vectors["cup"]])
    with pytest.raises(HoikitError, match=f"{name}: has no vector for the word 'zebra'"):
        words.embed([["ride", "zebra"]])


def test_a_fasttext_model_composes_unknown_words(tmp_path):
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText([tiny.WORDS.split()], vector_size=8, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "cc.bin"))
    (vectors,) = words_in(tmp_path / "cc.bin").embed([["horse", "horses"]])
    assert words_in(tmp_path / "cc.bin").entry("ride with") is None  # so it is its words' mean
    np.testing.assert_allclose(vectors, model.wv[["horse", "horses"]], atol=1e-6)


def test_a_language_model_reads_context_and_averages_a_words_tokens(tiny_bert):
    import torch
    from transformers import BertModel

    sentence = ["ride", "horseback"]
    ids = [1, *(3 + tiny.WORDS.split().index(word) for word in ("ride", "horse")), 2]
    with torch.no_grad():
        states = BertModel.from_pretrained(tiny_bert)(torch.tensor([ids])).last_hidden_state[0]
    inside, alone = words_in(tiny_bert).embed([sentence, ["ride"]])
    np.testing.assert_allclose(inside, [states[1], states[2:].mean(0)], atol=1e-5)
    assert not np.allclose(inside[0], alone[0], atol=1e-2)
    static = words_in(tiny_bert, contextual=False).embed([sentence])[0]
    np.testing.assert_allclose(static[0], alone[0], atol=1e-5)
    with pytest.raises(HoikitError, match="no vector for the word 'zebra'"):
        words_in(tiny_bert).embed([["zebra"]])


@pytest.mark.parametrize("name", ["absent.txt", "cut.bin", "prose.txt", "odd.npz"])
def test_a_bad_file_is_named(tmp_path, name):
    (tmp_path / "cut.bin").write_bytes(b"3 8\nride 1234")
    (tmp_path / "prose.txt").write_text("these are not numbers")
    np.savez(tmp_path / "odd.npz", ride=np.ones(3), cup=np.ones(4))
    with pytest.raises(HoikitError, match=name):
        words_in(tmp_path / name)


@pytest.mark.parametrize("number", range(3))
def test_elmo_gives_its_true_outputs(shared, number):
    import h5py

    elmo, state = Elmo(str(folder := shared / "oracles/elmo")), {}
    with h5py.File(folder / f"lm_embeddings_{number}.hdf5") as true:
        for place, text in enumerate(json.loads((folder / "sentences.json").read_text())[number]):
            expected = np.hstack(true[str(place)][...])
            assert np.abs(elmo([text.split()], state)[0] - expected).max() < 1e-4


def test_elmo_reads_each_name_by_itself_and_trains_a_consnet(shared, small, labels, tmp_path):
    words = open_words(WordSettings(source := str(shared / "oracles/elmo")))
    sentences = [["human", "ride", "horse"], ["cup"], ["human", "hold", "cup"]]
    assert words.embed(sentences)[2] == pytest.approx(words.embed(sentences[2:])[0], abs=1e-5)
    settings = small["consnet"] | {"words": {"source": source}}
    hoikit.train("consnet", data=labels, output=tmp_path / "run", settings=settings)
    assert (
        hoikit.load(tmp_path / "run", threshold=0)
        .detect(tiny.photo(1), phrases="feed cup")
        .interactions
    )


def test_a_paper_recipe_without_elmo_says_where_to_get_it(labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HoikitError, match=r"Download elmo_.*5\.5B_weights\.hdf5 .* from https://"):
        hoikit.train(
            "consnet/hico-det", data=labels, output="run", settings={"semantic.kind": "mlp"}
        )
    assert not (tmp_path / "run").exists()
