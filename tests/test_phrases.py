"""The contract of an answer, on miniature parts; and the shipped model on real photos."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

import hoikit
from hoikit import HoikitError, Instance, Interaction, Scene, tables
from hoikit.media import read_photo
from hoikit.models.detectors import Detections
from hoikit.models.detectors.flipped import Flipped
from hoikit.models.duet.everyday import Everyday
from hoikit.models.prediction import Prediction

BOXES = [
    Instance((2, 2, 40, 60), "person", 0.9),
    Instance((50, 2, 94, 60), "person", 0.6),
    Instance((5, 20, 45, 62), "horse", 0.99),
]


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0, device="torch-cpu")


def best(scene, phrase):
    """Each person's score, from left to right."""
    scores = {}
    for each in scene.resolved():
        if each.phrase == phrase:
            scores[each.person.box] = max(scores.get(each.person.box, 0), each.score)
    return np.array([scores[box] for box in sorted(scores)])


def test_every_person_answers_every_phrase_whatever_else_is_asked(detector):
    phrases = ["Riding a horse", "Smoking", "girl holding a red cup", "pushing a wheelbarrow"]
    scene = detector.detect(tiny.photo(1), phrases=phrases, boxes=BOXES)
    for phrase in phrases:
        alone = detector.detect(tiny.photo(1), phrases=phrase, boxes=BOXES)
        assert len(best(scene, phrase)) == 2
        assert best(scene, phrase) == pytest.approx(best(alone, phrase), rel=1e-3)
    assert {(t.verb, t.object.label, t.phrase) for t in scene.triplets()} == {
        ("ride", "horse", "Riding a horse")
    }
    assert {t.verb for t in scene.actions()} >= {"smoking", "girl holding a red cup"}
    assert all(t.verb == t.phrase.lower() for t in scene.actions())


def test_negation_is_the_complement_of_its_own_clause(detector):
    texts = "riding a horse", "with a hat", "not riding a horse", "riding a horse without a hat"
    scene, present = (
        detector.detect(tiny.photo(2), phrases=texts, boxes=BOXES),
        np.array([0.9, 0.6]),
    )
    riding, hat, not_riding, both = (best(scene, text) for text in texts)
    assert riding + not_riding == pytest.approx(present, abs=1e-4)
    assert both == pytest.approx(riding * (1 - hat / present), rel=1e-3, abs=1e-6)
    assert "not riding a horse" not in {t.phrase for t in scene.triplets()}
    assert not detector.detect(tiny.photo(2), phrases=texts, boxes=BOXES[2:]).interactions


def test_only_confident_people_in_company_are_cropped(detector, monkeypatch):
    encoder, passes = detector.model.predictor.encoder, []
    encode = encoder.encode_image
    monkeypatch.setattr(encoder, "encode_image", lambda *a: passes.append(a) or encode(*a))
    faint = Instance((60, 2, 70, 30), "person", 0.2)
    for people, expected in ([BOXES[0], faint], 1), ([*BOXES, faint], 3):
        passes.clear()
        detector.detect(tiny.photo(1), phrases=["smoking", "waving"], boxes=people)
        assert len(passes) == expected


def test_a_vocabulary_row_needs_no_object(detector, tmp_path):
    (tmp_path / "v.csv").write_text("verb,object\nride,horse\nSmoke,\n")
    scene = detector.detect(tiny.photo(1), vocabulary=tmp_path / "v.csv", boxes=BOXES)
    assert {(t.name, t.phrase) for t in scene.resolved()} == {
        (("ride", "horse"), None), (("smoke", None), None)
    }  # fmt: skip
    asked = detector.detect(tiny.photo(1), phrases="smoking", boxes=BOXES)
    assert [t.score for t in scene.actions()] == pytest.approx([t.score for t in asked.actions()])


@pytest.mark.parametrize("model", ["consnet", "phrasehoi"])
def test_the_other_models_say_which_phrases_they_cannot_score(trained, model):
    detector = hoikit.load(trained(model), threshold=0)
    scene = detector.detect(tiny.photo(1), phrases=["Riding horses", "ride horse"])
    assert {t.phrase for t in scene.resolved()} == {"Riding horses", "ride horse"}
    with pytest.raises(HoikitError, match=r"'not riding a horse'.*\n.*'holding a red cup'"):
        detector.detect(
            tiny.photo(1), phrases=["not riding a horse", "ride horse", "holding a red cup"]
        )


def test_the_command_reads_a_file_and_a_table_keeps_the_phrase(trained, cli, tmp_path):
    tiny.photo(1).save(tmp_path / "a.png")
    (tmp_path / "p.txt").write_text("\ufeffNot smoking\n\nnot smoking\n", encoding="utf-8")
    arguments = ["detect", "a.png", "--model", trained("duet"), "--threshold", 0]
    arguments += ["--phrases", "p.txt", "--phrase", "waving"]
    assert cli(*arguments, "--output", "a.csv", cwd=tmp_path).returncode == 0
    (scene,) = hoikit.read_scenes(tmp_path / "a.csv")
    assert {link.phrase for link in scene.interactions} == {"Not smoking", "waving"}
    assert "p.txt" in cli(*arguments, "--output", "p.txt", "--overwrite", cwd=tmp_path).stderr


def test_events_keep_phrases_of_one_class_apart():
    people = [Instance((0, 0, 9, 9), "person", 1, 1), Instance((0, 0, 9, 9), "horse", 1, 2)]
    links = [Interaction(0, "ride", 1, 0.9, text) for text in ("riding a horse", "girl riding")]
    scenes = [Scene("a.mp4", 9, 9, people, links, n, n / 2) for n in range(3)]
    assert [event.phrase for event in hoikit.find_events(scenes)] == [x.phrase for x in links]


def dark_or_light(folder, numbers):
    """Whoever is in a dark photo is "not glowing"."""
    folder.mkdir()
    scenes = []
    for number in numbers:
        light = number % 2
        tiny.lit(number).save(path := folder / f"{number}.png")
        links = [Interaction(0, "glowing" if light else "not glowing", None)]
        scenes.append(Scene(str(path), 96, 64, [Instance((20, 12, 68, 46), "person")], links))
    hoikit.write_scenes(scenes, folder / "labels.jsonl")
    return scenes


@pytest.mark.parametrize("scratch", [False, True])
def test_training_learns_a_planted_verb_without_an_object(trained, small, tmp_path, scratch):
    dark_or_light(tmp_path / "train", range(30))
    new = dark_or_light(tmp_path / "new", range(30, 42))
    hoikit.train(
        "duet", data=tmp_path / "train/labels.jsonl", output=tmp_path / "model",
        settings=small["duet"], start="scratch" if scratch else trained("duet"),
    )  # fmt: skip
    taught = hoikit.load(tmp_path / "model", threshold=0)
    found = [taught.detect(scene.image, boxes=scene.instances) for scene in new]
    result = hoikit.evaluate(new, found, protocol="action")
    assert result["per_class"] == {"glowing": 100, "not glowing": 100} and result["recall"] > 90
    if scratch:
        with pytest.raises(HoikitError, match="trained on no pair"):
            taught.detect(tiny.photo(1), vocabulary="v-coco")
    else:
        before, after = (
            model.detect(tiny.photo(1), phrases=["ride horse", "waving"], boxes=BOXES)
            for model in (hoikit.load(trained("duet"), threshold=0), taught)
        )
        assert before == after


def test_everyday_actions_are_one_a_person_and_repeat_no_pair():
    texts = tables.phrases("everyday")
    wanted = ["riding a horse", "feeding a horse", "cooking", "watching tv"]
    logits = np.array([[9.0 * (text == each) - 4 for text in texts] for each in wanted])
    everyday = Everyday(SimpleNamespace(logits=len, probes=lambda _: (0, 0)), 0.5)
    everyday.logits = lambda _: logits
    xyxy = np.array(
        [[0, 0, 30, 60], [30, 0, 60, 60], [0, 0, 2, 2], [72, 2, 92, 22]] + [[70, 0, 99, 30]] * 2
    )
    labels, rows = np.array(["person"] * 4 + ["horse", "tv"]), np.array([[0, 4], [1, 4]])
    pairs = Prediction(xyxy, labels, np.ones(6), rows, np.array(["ride", "hold"]), np.full(2, 0.9))
    named = everyday(None, np.ones(4), pairs, 99 * 60)
    assert (named.pairs.tolist(), named.verbs.tolist()) == ([[1, -1]], ["feeding a horse"])


def test_a_flipped_pass_averages_shared_boxes_and_doubts_the_rest():
    passes = iter([
        ([[0.1, 0, 0.5, 1], [0.7, 0, 0.9, 1]], ["person", "cup"], [0.9, 0.8]),
        ([[0.46, 0, 0.86, 1]], ["person"], [0.9]),
    ])  # fmt: skip

    def plain(photo, objects):
        return Detections(*map(np.array, next(passes)))

    plain.labels = plain.short_side = plain.embed_dim = plain.fingerprint = None
    found = Flipped(plain, 0.5)(read_photo(tiny.photo(1)))
    assert found.boxes == pytest.approx(np.array([[0.12, 0, 0.52, 1], [0.7, 0, 0.9, 1]]))
    assert found.scores[0] == pytest.approx(0.9) and 0.3 < found.scores[1] < 0.8


def test_the_action_protocol_on_a_case_worked_by_hand():
    people = [Instance((x, 0, x + 10, 10), "person") for x in (0, 20, 40, 60)]
    labels = [Interaction(0, "run", None), Interaction(1, "sit", None), Interaction(2, "run", None)]
    scores = [(0, 0.9), (1, 0.4), (2, 0.4), (3, 1.0), (0, 0.1)]  # nobody labelled the fourth
    found = [Interaction(person, "x", None, score, "Run") for person, score in scores]
    scenes = ([Scene("a.jpg", 99, 99, people, links)] for links in (labels, found))
    result = hoikit.evaluate(*scenes, protocol="action", bootstrap=10)
    assert result["per_class"] == pytest.approx({"run": 100 * (1 + 2 / 3) / 2, "sit": 0})
    assert (result["precision"], result["recall"]) == pytest.approx((100, 100 / 3))


@settings(max_examples=8)
@given(st.integers(0, 999), st.booleans())
def test_the_action_protocol_agrees_with_an_independent_scorer(
    shared, tmp_path_factory, seed, photos
):
    truth, random, scenes = shared / "helmets/val.jsonl", np.random.default_rng(seed), []
    for scene in list(hoikit.read_scenes(truth))[5:]:
        people = [
            Instance(tuple((np.add(each.box, random.uniform(0, 15))).tolist()), "person")
            for each in scene.instances * 2
        ]
        links = [
            Interaction(person, "x", None, round(random.random(), 1), phrase)
            for person in range(len(people))
            for phrase in ("Wearing a helmet", "not wearing a helmet", "other")
        ]
        scenes.append(Scene(scene.image, scene.width, scene.height, people, links))
    hoikit.write_scenes(scenes, path := tmp_path_factory.mktemp("action") / "found.jsonl")
    command = [sys.executable, shared / "tools/action_map.py", truth, path, *["--photos"] * photos]
    *_, at_half, mean = subprocess.check_output(command, text=True).splitlines()
    result = hoikit.evaluate(truth, path, protocol="action", photos=photos)
    assert mean.endswith(f": {result['mean']:.2f}")
    assert at_half.endswith(f"precision {result['precision']:.1f} recall {result['recall']:.1f}")


def test_the_shipped_model_needs_no_text_encoder_for_its_bank():
    from hoikit.models.duet.person_head import FILE, Parameters
    from hoikit.models.folder import SHIPPED, read_arrays

    texts = read_arrays(SHIPPED["duet"] / "phrases.safetensors")
    bank = Parameters.read(SHIPPED["duet"] / FILE)
    assert {*bank.captions.tolist()} <= texts.keys()
    assert (bank.groups == "everyday").sum() == len({*tables.phrases("everyday")}) >= 100
    assert json.loads(Path(SHIPPED["duet"], "config.json").read_text())["everyday"]
