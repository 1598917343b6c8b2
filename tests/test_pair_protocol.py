import json
import os
import random
import runpy
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoikit import HoikitError, Instance, Interaction, Scene, Vocabulary, read_scenes, write_scenes
from hoikit.evaluation import evaluate, judge, matching

NEAR, FAR = (0, 0, 10, 10), (50, 50, 60, 60)
WORDS = Vocabulary([("ride", "horse"), ("ride", "cow"), ("feed", "horse"), ("feed", None)])


def scene(image, *rows, frame=None):
    """Rows are (verb, object label or None, person box, object box, score)."""
    instances, links = [], []
    for verb, label, person, obj, score in rows:
        first = len(instances)
        instances += [Instance(person, "person"), Instance(obj, label or "unused")]
        links.append(Interaction(first, verb, first + 1 if label else None, score))
    return Scene(str(image), 64, 64, instances, links, frame)


def ride(score=None, box=NEAR):
    return "ride", "horse", box, box, score


def plain_iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    covered = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - shared
    return shared / covered if covered else 0


def plain_verdicts(truth, predictions):
    """The protocol one prediction at a time: (verb, score, right), best first."""
    labels = {item.image: [t for t in item.resolved() if t.object] for item in truth}
    found = {item.image: list(item.resolved()) for item in predictions}
    queue = [
        (t.score, image, t)
        for image in labels
        for t in found.get(image, [])
        if t.object and (t.verb, t.object.label) in WORDS
    ]
    claimed, verdicts = set(), []
    for score, image, guess in sorted(queue, key=lambda entry: -entry[0]):
        best, target = 0, None
        for number, label in enumerate(labels[image]):
            person = plain_iou(guess.person.box, label.person.box)
            overlap = min(person, plain_iou(guess.object.box, label.object.box))
            if label.verb == guess.verb and overlap > best:
                best, target = overlap, (image, number)
        right = best >= 0.5 and target not in claimed
        if right:
            claimed.add(target)
        verdicts.append((guess.verb, score, right))
    return verdicts


def plain_ap(rights, positives):
    precisions = [sum(rights[: n + 1]) / (n + 1) for n in range(len(rights))]
    return 100 * sum(max(precisions[n:]) for n, right in enumerate(rights) if right) / positives


# Few boxes and scores, so that ties, duplicates and an IoU of exactly 0.5 are common.
box = st.sampled_from([NEAR, (0, 0, 10, 5), (0, 0, 10, 8), (0, 2, 10, 10), (3, 3, 3, 3)])
row = st.tuples(
    st.sampled_from(["ride", "feed"]),
    st.sampled_from(["horse", "horse", "cow", None]),
    box,
    box,
    st.sampled_from([-1.0, 0.0, 0.5, 1.0]),
)
images = st.lists(st.tuples(st.lists(row, max_size=5), st.lists(row, max_size=9)), max_size=4)


@given(images, st.randoms(use_true_random=False), st.sampled_from([1, 3, 1000]))
def test_the_arrays_agree_with_a_plain_loop(rows, shuffler, block):
    truth = [scene(n, *labels) for n, (labels, _) in enumerate(rows)] + [scene("last", ride())]
    predictions = [scene(n, *guesses) for n, (_, guesses) in enumerate(rows)]
    predictions.append(scene("last", ride(0.5)))  # a file with no known class is refused
    shuffler.shuffle(predictions)
    verdicts = plain_verdicts(truth, predictions)
    verbs = [t.verb for item in truth for t in item.resolved() if t.object]
    expected = {
        verb: plain_ap([right for name, _, right in verdicts if name == verb], verbs.count(verb))
        for verb in set(verbs)
    }
    with mock.patch.object(matching, "_BLOCK", block):
        result = evaluate(iter(truth), iter(predictions), vocabulary=WORDS, least=1)
    assert result["per_class"] == expected
    assert result["mean"] == pytest.approx(np.mean(list(expected.values())))
    assert result["predictions"] - sum(result["dropped"].values()) == len(verdicts)
    judged = judge(truth, predictions, WORDS)
    assert judged.positives == len(verbs)
    assert sorted(zip(judged.scores, judged.correct, strict=True)) == sorted(
        (score, right) for _, score, right in verdicts
    )


def test_a_claimed_label_gives_no_second_best():
    truth = [scene("a", ride(), ride(box=(0, 0, 10, 8)))]
    judged = judge(truth, [scene("a", ride(0.2), ride(0.9))])
    assert (judged.scores.tolist(), judged.correct.tolist()) == ([0.9, 0.2], [True, False])


def test_ties_follow_the_order_of_the_truth():
    truth = [scene("a", ride()), scene("b")]
    predictions = [scene("b", ride(0.5)), scene("a", ride(0.5))]
    assert evaluate(truth, predictions, least=1)["mean"] == 100
    assert evaluate(truth[::-1], predictions, least=1)["mean"] == 50


def test_what_is_left_out_is_counted():
    feed, pet = ("feed", "horse", NEAR, NEAR, None), ("pet", "cow", NEAR, NEAR, None)
    truth = [scene("a", ride(), ride(box=FAR), feed, pet), scene("b", feed)]
    strays = [("ride", "bus", FAR, FAR, 0.9), ("feed", None, NEAR, NEAR, 0.9)]
    predictions = [scene("a", ("Ride", "HORSE", NEAR, NEAR, 0.5), *strays)]
    result = evaluate(truth, predictions, vocabulary=WORDS, least=2)
    assert len(result.pop("methods")["predictions"]["omissions"]) == 5 and result.pop("by_class")
    assert result == {
        "protocol": "pair",
        "mean": 25,
        "per_class": {"feed": 0, "ride": 50},
        "positives": {"feed": 2, "pet": 1, "ride": 2},
        "skipped_classes": ["pet"],
        "images": 2,
        "images_without_predictions": 1,
        "predictions": 3,
        "dropped": {"outside_vocabulary": 1, "without_object": 1},
        "labels_outside_vocabulary": 1,
    }


def test_an_empty_prediction_file_scores_zero(tmp_path):
    (tmp_path / "none.jsonl").touch()
    assert evaluate([scene("a", ride())], tmp_path / "none.jsonl", least=1)["mean"] == 0
    assert judge([scene("a")], []).positives == 0


def test_scenes_pair_by_path_then_by_base_name_and_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("x")
    truth = [scene("x/a.jpg", ride()), scene("y/a.jpg"), scene("x/b.jpg", ride())]
    truth += [scene("clip.mp4", frame=0), scene("clip.mp4", ride(), frame=1)]
    predictions = [scene(tmp_path / "link/a.jpg", ride()), scene("elsewhere/b.jpg", ride())]
    assert evaluate(truth, [*predictions, scene("clip.mp4", ride(), frame=1)])["mean"] == 100


@pytest.mark.parametrize(
    ("labelled", "predicted", "cause"),
    [
        (["x/a.jpg", "y/a.jpg"], ["z/a.jpg"], "'z/a.jpg': the base name is ambiguous"),
        (["x/a.jpg"], ["x/a.jpg", "y/a.jpg"], "'y/a.jpg': the base name is ambiguous"),
        (["a.jpg"], ["b.jpg"], "'b.jpg': is not in the truth; is this the right split"),
        (["a.jpg"], ["a.jpg", "a.jpg"], "predictions: image 'a.jpg': occurs more than once"),
        (["a.jpg", "./a.jpg"], [], "truth: image './a.jpg': occurs more than once"),
        (["a.jpg"], [], "no verb has 3 labelled pairs; lower --least to 1"),
        ([], [], "has no scenes"),
    ],
)
def test_inputs_that_cannot_be_scored(labelled, predicted, cause):
    with pytest.raises(HoikitError, match=cause):
        evaluate([scene(name, ride()) for name in labelled], map(scene, predicted))


def test_scenes_from_memory_are_checked_like_files():
    with pytest.raises(HoikitError, match=r"'a': interactions\[0\].score: nan"):
        evaluate([scene("a", ride())], [scene("a", ride(float("nan")))])
    with pytest.raises(HoikitError, match="unknown protocol 'voc'"):
        evaluate([], [], protocol="voc")


def test_the_command(cli, tmp_path):
    path, odd = tmp_path / "labels.jsonl", ("[/bold] :smile: é", "horse", NEAR, NEAR, None)
    write_scenes([scene("a.jpg", odd, ride())], path)
    (tmp_path / "words.csv").write_text("verb,object\nride,horse\n")
    arguments = ["evaluate", "--truth", path, "--predictions", path]
    table = cli(*arguments, "--least", 1, "--vocabulary", tmp_path / "words.csv").stdout
    assert "[/bold] :smile:" in table
    assert "predictions dropped as outside the vocabulary: 1" in table
    assert table.endswith("pair mAP over 2 verbs: 50.00\n")
    narrow = cli(*arguments, "--least", 1, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"\xe9" in narrow.stdout
    printed = cli(*arguments, "--least", 1, "--json").stdout
    assert json.loads(printed) == evaluate(path, path, least=1)
    failed = cli(*arguments)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)


def test_scoring_does_not_load_pytorch():
    code = "import sys, hoikit.evaluation, hoikit.cli.evaluate; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def noisy(item, verbs, rng):
    """Shifted, repeated and mistaken copies of a scene's labels, with many tied scores."""

    def shift(xyxy):
        step = rng.uniform(-0.4, 0.4) * (xyxy[2] - xyxy[0])
        return xyxy[0] + step, xyxy[1], xyxy[2] + step, xyxy[3]

    rows = [
        (verb, t.object.label, shift(t.person.box), shift(t.object.box), round(rng.random(), 1))
        for t in item.resolved()
        for verb in (t.verb, t.verb, rng.choice(verbs))
    ]
    return scene(item.image, *rows)


@pytest.mark.parametrize(("name", "least"), [("vcoco", 3), ("wide", 6)])
def test_equal_to_the_independent_scorer(shared, tmp_path, name, least):
    truth, found, rng = shared / name / "val.jsonl", tmp_path / "found.jsonl.gz", random.Random(0)
    verbs = Vocabulary.load("v-coco").verbs
    predictions = [noisy(item, verbs, rng) for item in read_scenes(truth)]
    write_scenes(rng.sample(predictions, len(predictions) - 10), found)
    result = evaluate(truth, found, least=least)
    assert 10 < result["mean"] < 90
    assert result["dropped"]["outside_vocabulary"] > 0

    scorer = shared / "tools" / "pair_map.py"
    command = [sys.executable, scorer, truth, found, f"--least={least}"]
    *lines, last = subprocess.check_output(command, text=True).splitlines()
    assert lines == [f"{verb:>16} {value:6.2f}" for verb, value in result["per_class"].items()]
    assert last.endswith(f": {result['mean']:.2f}")
    unrounded = runpy.run_path(str(scorer))["average_precisions"](truth, found, least)
    assert result["per_class"] == unrounded
