"""Teaching phrases from class folders."""

import subprocess
import sys

import numpy as np
import pytest
import tiny

import hoikit
from hoikit import HoikitError
from hoikit.models.duet.teaching import _square, fit_whitening


def fill(folder, **numbers):
    for name, seeds in numbers.items():
        (folder / name).mkdir(parents=True)
        for seed in seeds:
            tiny.lit(seed).save(folder / name / f"{seed}.png")
    return folder


def best(detector, phrase, seeds):
    scenes = (detector.detect(tiny.lit(seed), phrases=phrase) for seed in seeds)
    return np.array([scene.interactions[0].score for scene in scenes])


def test_class_folders_teach_without_the_extra_and_leave_other_phrases_alone(trained, tmp_path):
    data = fill(tmp_path / "data", Glowing=range(1, 20, 2), holding_a_cup=range(0, 20, 2))
    blocked = "import sys; sys.modules.update(lightning=None, tensorboard=None, gensim=None)"
    words = [
        "train",
        "duet",
        "--data",
        data,
        "--output",
        tmp_path / "model",
        "--start",
        trained("duet"),
    ]
    program = f"{blocked}; from hoikit.cli import main; main()"
    assert b'"photos": 20' in subprocess.check_output([sys.executable, "-c", program, *words])
    before, after = (hoikit.load(m, threshold=0) for m in (trained("duet"), tmp_path / "model"))
    assert after.vocabulary.verbs == ("glowing", "holding a cup")
    for phrase, first in (("glowing", 21), ("holding a cup", 20)):
        right, wrong = (best(after, phrase, range(n, n + 8, 2)) for n in (first, first + 1))
        assert right.min() > wrong.max()
    for phrase in ("riding a horse", "not smoking"):
        assert (best(after, phrase, range(3)) == best(before, phrase, range(3))).all()


@pytest.mark.parametrize("phrase", ["waving", "riding a horse without a hat"])
def test_a_taught_phrase_starts_from_its_text(trained, tmp_path, phrase):
    data, settings = fill(tmp_path / "data", **{phrase: [1]}), {"action_variance": 0}
    hoikit.train("duet", data=data, output=tmp_path / "m", start=trained("duet"), settings=settings)
    before, after = (
        best(hoikit.load(model, threshold=0), phrase, range(6))
        for model in (trained("duet"), tmp_path / "m")
    )
    # Only the bias can move, and by less than one logit.
    assert (after >= before).all() and (after <= 2.8 * before).all()


@pytest.mark.parametrize(
    ("model", "folders", "cause"),
    [
        ("duet", {"empty": []}, "no sub-folder of photos"),
        ("duet", {"images": [1]}, "name no phrase"),
        ("duet", {"dog riding a horse": [1]}, "dog riding a horse: .*about a dog"),
        ("phrasehoi", {"waving": [1]}, "teach phrases to duet"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, model, folders, cause):
    with pytest.raises(HoikitError, match=cause):
        hoikit.train(model, data=fill(tmp_path / "data", **folders), output=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_whitening_evens_the_variance_out_and_keeps_its_total():
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(4000, 6)) @ random.normal(size=(6, 6))
    whitened = embeddings @ _square(fit_whitening(embeddings, 0), 6)
    assert np.cov(whitened.T) == pytest.approx(np.eye(6) * embeddings.var(0).mean(), abs=0.1)
