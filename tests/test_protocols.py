import json
import re
import subprocess
import sys

import loops
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from test_pair_protocol import FAR, NEAR, ride, scene

from hoikit import HoikitError, Instance, Scene, evaluate, read_scenes, tables, write_scenes
from hoikit.evaluation.inputs import read_predictions, read_truth
from hoikit.evaluation.protocols import Options
from hoikit.evaluation.protocols.pair import Pair

RIDE_HORSE = tables.hico_classes().index(("ride", "horse"))


def hico(truth, predictions, **options):
    return evaluate(truth, predictions, protocol="hico-det", **options)


def test_hico_det_equals_the_official_evaluator(shared):
    folder = shared / "oracles" / "hico-det"
    files = folder / "instances_test2015.json", folder / "predictions.jsonl.gz"
    result = hico(*files, image_labels=folder / "anno.mat", split="RF_UC", bootstrap=30)
    assert np.mean(result["intervals"]["default.full"]) == pytest.approx(result["default"]["full"])
    assert result["by_class"]["ride horse"] == {
        "ap": result["default"]["per_class"][RIDE_HORSE],
        "positives": sum(
            t.name == ("ride", "horse") for s in read_scenes(files[0]) for t in s.triplets()
        ),
        "training_pairs": tables.hico_training_pairs()[RIDE_HORSE],
    }
    for setting, expected in json.loads((folder / "expected.json").read_text()).items():
        for name, value in expected.items():
            assert result[setting][name] == pytest.approx(value, abs=0.001)

    aps, zero_shot = np.array(result["default"]["per_class"]), result["zero_shot"]
    splits = json.loads((shared / "reference/tables/hico_zero_shot_splits.json").read_text())
    for name, split in splits.items():
        unseen = np.isin(np.arange(1, 601), split["unseen_hoi_ids"])
        means = {"seen": aps[~unseen].mean(), "unseen": aps[unseen].mean()}
        assert zero_shot[name.replace("_", "-")] == pytest.approx(means)
    for side in ("seen", "unseen"):
        assert zero_shot["uc"][side] == pytest.approx(
            np.mean([zero_shot[f"uc{n}"][side] for n in range(5)])
        )
        assert result["default"][side] == zero_shot["rf-uc"][side]

    # PPDM's file lists only the images with boxes.
    boxed = [item for item in read_scenes(files[0]) if item.interactions]
    assert hico(boxed, files[1])["default"]["full"] == result["default"]["full"]


@pytest.mark.parametrize("suffix", [None, ".jsonl", ".pkl"])
def test_v_coco_equals_the_official_evaluator(shared, tmp_path, suffix):
    folder = shared / "oracles" / "v-coco"
    truth, found = folder / "vcoco_val.json", folder / "detections.json"
    if suffix:
        write_scenes(read_scenes(truth), truth := tmp_path / "truth.jsonl")
        write_scenes(read_scenes(found), found := tmp_path / f"found{suffix}")
    result = evaluate(truth, found, protocol="v-coco", coco=folder / "instances.json")
    for setting, expected in json.loads((folder / "expected.json").read_text()).items():
        assert result[setting]["mean"] == pytest.approx(expected["mean"], abs=0.001)
        assert result[setting]["per_class"] == pytest.approx(expected["per_class"], abs=0.001)
    roles = result["role_scenario_1"]
    assert 24 * roles["mean_24"] == pytest.approx(
        25 * roles["mean"] - roles["per_class"]["point-instr"]
    )


def test_hoi_a_equals_the_official_script(shared):
    folder = shared / "oracles" / "hoi-a"
    result = evaluate(folder / "test_hoia.json", folder / "predictions.json", protocol="hoi-a")
    expected = json.loads((folder / "expected.json").read_text())
    assert result["mean"] == pytest.approx(expected["mean"], abs=1e-6)
    assert list(result["per_class"].values()) == pytest.approx(expected["per_class"], abs=1e-6)


def test_in_hoi_a_a_prediction_claims_every_label_that_it_fits():
    truth, found = [scene("a", ride(), ride())], [scene("a", ride(0.9), ride(0.8))]
    result = evaluate(truth, found, protocol="hoi-a")
    assert (result["per_class"], result["mean"]) == ({"ride": 50}, 5)


box = st.sampled_from([NEAR, (0, 0, 10, 5), (0, 0, 10, 8), (0, 2, 10, 10), FAR])
names = st.sampled_from(["ride", "feed"]), st.sampled_from(["horse", "cow"])
row = st.tuples(*names, box, box, st.sampled_from([0.1, 0.5, 0.9]))
images = st.lists(st.tuples(st.lists(row, max_size=6), st.lists(row, max_size=9)), max_size=4)


def both(rows):
    truth = [scene("z", ride()), *(scene(n, *labels) for n, (labels, _) in enumerate(rows))]
    return truth, [scene("z", ride(0.3)), *(scene(n, *found) for n, (_, found) in enumerate(rows))]


@given(images)
def test_hico_det_agrees_with_the_plain_loop(rows):
    truth, predictions = both(rows)
    values = hico(truth, predictions)["default"]["per_class"]
    ours = {c: v for c, v in zip(tables.hico_classes(), values, strict=True) if v is not None}
    assert ours == pytest.approx(loops.hico_det(truth, predictions))


@given(images, st.randoms(use_true_random=False), st.sampled_from(["pair", "hico-det", "v-coco"]))
def test_order_does_not_matter_when_scores_differ(rows, chance, protocol):
    truth, predictions = both(rows)
    links = [link for item in predictions for link in item.interactions]
    for link, score in zip(links, chance.sample(range(1000), len(links)), strict=True):
        link.score = score / 1000
    options = {"protocol": protocol} | ({"least": 1} if protocol == "pair" else {})
    before = evaluate(truth, predictions, **options)
    for items in (truth, predictions, *(item.interactions for item in predictions)):
        chance.shuffle(items)
    assert evaluate(truth, predictions, **options) == before


def test_a_recall_of_three_tenths_misses_its_level():
    truth = [scene(n, ride()) for n in range(10)]
    for found, levels in ((3, 3), (4, 5)):
        assert hico(truth, truth[:found])["default"]["full"] == pytest.approx(100 * levels / 11)


def test_known_object_forgives_images_without_the_object(tmp_path, caplog):
    truth, shown = [scene("a", ride()), scene("b"), scene("c")], -np.ones((600, 3))
    shown[RIDE_HORSE, 0] = shown[RIDE_HORSE - 1, 2] = 1  # c has a horse, but no visible pair
    listed = np.array([["a"], ["b"], ["c"]], object)
    savemat(tmp_path / "anno.mat", {"list_test": listed, "anno_test": shown})
    predictions = [scene("a", ride(0.5)), scene("b", ride(0.9)), scene("c", ride(0.9))]
    result = hico(truth, predictions, image_labels=tmp_path / "anno.mat")
    assert result["default"]["full"] == pytest.approx(100 / 3)
    assert result["known_object"]["full"] == pytest.approx(100 / 2)
    assert "known_object" not in hico(truth, predictions) and "anno.mat" in caplog.text


def test_the_qpic_variant_skips_empty_images_caps_and_shifts():
    def scores(*predictions):
        truth = [scene("a", ride()), scene("b")]
        return [
            hico(truth, predictions, variant=v)["default"]["full"] for v in ("official", "qpic")
        ]

    assert scores(scene("a", ride(0.5)), scene("b", ride(0.9))) == pytest.approx([50, 100])
    assert scores(scene("a", *[("feed", "cow", FAR, FAR, 0.9)] * 100, ride(0.5))) == [100, 0]
    # Labelled 1..10 and predicted 0..5 share 5 pixels of 11, where the true overlap is 5 of 10.
    assert scores(scene("a", ride(0.5, (0, 0, 10, 5)))) == [100, 0]


def test_v_coco_rules_on_scenes(tmp_path):
    truth = scene("COCO_val2014_000000000007.jpg", ("hold", None, NEAR, NEAR, None))
    truth.instances.append(Instance(FAR, "person", unlabelled=True))
    stranger, boxed = ("hold", "cup", FAR, FAR, 0.9), ("hold", "cup", NEAR, FAR, 0.5)
    predictions = [scene("7.jpg", stranger, boxed, ("hold", None, NEAR, NEAR, 0.4))]
    write_scenes(predictions, tmp_path / "official.json", "v-coco-detections")
    for found in (predictions, tmp_path / "official.json"):
        result = evaluate([truth], found, protocol="v-coco")
        means = [result[name]["mean"] for name in ("agent", "role_scenario_1", "role_scenario_2")]
        assert means == [100, 50, 100]


def test_hoi_a_and_pairs_by_class_compare_the_objects_label():
    truth = [scene("a", ("ride", "bike", NEAR, NEAR, None), ride(box=FAR))]
    predictions = [scene("a", ride(0.9), ride(0.8, FAR))]
    assert evaluate(truth, predictions, protocol="hoi-a")["per_class"] == {"ride": 25}
    assert evaluate(truth, predictions, least=1)["per_class"] == {"ride": 100}
    by_class = evaluate(truth, predictions, least=1, by="class")["per_class"]
    assert by_class == {"ride bike": 0, "ride horse": 50}


@pytest.mark.parametrize(
    ("protocol", "figure"),
    [("hico-det", "default.full"), ("v-coco", "agent.mean"), ("hoi-a", "mean"), ("pair", "mean")],
)
def test_what_is_missing_scores_zero_and_what_is_foreign_is_refused(protocol, figure, tmp_path):
    def run(predictions):
        truth = [scene("a.jpg", *[ride()] * 3, *[("hold", "horse", FAR, FAR, None)] * 3)]
        return evaluate(truth, predictions, protocol=protocol)

    def headline(result):
        for key in figure.split("."):
            result = result[key]
        return result

    for name, text in (("empty.jsonl", ""), ("empty.json", "[]")):
        (tmp_path / name).write_text(text)
        assert headline(run(tmp_path / name)) == 0
    odd = ("juggle", "horse", NEAR, NEAR, 0.5)
    result = run([scene("a.jpg", ride(0.5), odd)])
    assert result["dropped"]["outside_vocabulary"] == 1
    assert headline(result) == pytest.approx(
        100 / (10 if protocol == "hoi-a" else 2) * (4 / 11 if "hico" in protocol else 1 / 3)
    )
    with pytest.raises(HoikitError, match=r"'a\.jpg': verb and label: 'juggle'"):
        run([scene("a.jpg", odd)])
    with pytest.raises(HoikitError, match=r"'b\.jpg'.*right split"):
        run([scene("b.jpg", ride(0.5))])


def test_an_option_of_another_protocol_is_refused():
    with pytest.raises(HoikitError, match="--split does not apply to the pair protocol"):
        evaluate([], [], split="uo")


@given(images, st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_weighting_an_image_equals_repeating_it(rows, weights):
    truth, predictions = both(rows)
    links = [link for item in predictions for link in item.interactions]
    for number, link in enumerate(links):
        link.score += number / 1e4
    weights = np.array([1, *weights][: len(truth)])
    labelled, words = read_truth(truth), "hico-det"
    outcome = Pair(labelled, Options(words, 1)).score(read_predictions(predictions, labelled))

    def repeated(scenes):
        copies = [item for item, count in zip(scenes, weights, strict=True) for _ in range(count)]
        return [Scene(str(n), 64, 64, c.instances, c.interactions) for n, c in enumerate(copies)]

    expected = evaluate(repeated(truth), repeated(predictions), vocabulary=words, least=1)["mean"]
    assert outcome.figures(weights)["mean"] == pytest.approx(expected)


def test_intervals_and_a_paired_comparison():
    truth = [scene(n, ride()) for n in range(100)]
    result = evaluate(truth, truth[:50], compare=truth[:44], bootstrap=400)
    assert result["intervals"]["mean"] == pytest.approx([40, 60], abs=2.5)  # binomial
    gap = result["comparison"]["mean"]
    assert gap["difference"] == pytest.approx(6)
    assert gap["interval"] == pytest.approx([2, 11], abs=1.5)  # far narrower than unpaired


def test_the_report_sorts_mistakes_and_keeps_text_as_text(tmp_path):
    verb, aside = "<script>$x^$", (20, 20, 30, 30)
    tiny.photo(0, (64, 64)).save(photo := tmp_path / "<b>.png")
    labels = [(verb, "cup", NEAR, NEAR, None), (verb, "cup", FAR, FAR, None)]
    wrong = {
        "person box": (verb, "cup", aside, NEAR, 0.9),
        "object box": (verb, "cup", NEAR, aside, 0.9),
        "pairing": (verb, "cup", NEAR, FAR, 0.9),
        "duplicate": (verb, "cup", NEAR, NEAR, 0.7),
    }
    right = [(verb, "cup", NEAR, NEAR, 0.8), (verb, "cup", FAR, FAR, 0.5)]

    def lost(labels, *found):
        options = {"least": 1, "report": tmp_path / "report.html"}
        result = evaluate([scene(photo, *labels)], [scene(photo, *found)], **options)
        assert result["mean"] + sum(result["lost"].values()) == pytest.approx(100)
        return {kind for kind, points in result["lost"].items() if points > 1e-9}

    for kind, mistake in wrong.items():
        assert lost(labels, *right, mistake) == {kind}
    assert lost(labels, right[0]) == {"missed"}
    other = ("feed", "cup", aside, aside, 0.6)
    assert lost([*labels, other], *right, other, (verb, "cup", aside, aside, 0.9)) == {"verb"}
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>.png" not in page
    assert page.count("data:image/jpeg") == 2 and not re.search(r'(src|href)="(?!data:)', page)


def test_the_command_reports_without_pytorch(tmp_path):
    write_scenes([scene("a.jpg", ride(0.5))], path := tmp_path / "a.jsonl")
    code = "import sys, hoikit.cli as c; c.app(sys.argv[1:], standalone_mode=False); "
    code += "assert 'torch' not in sys.modules"
    arguments = ["evaluate", "--truth", path, "--predictions", path, "--compare", path]
    arguments += ["--protocol", "hico-det", "--bootstrap", "5", "--report", tmp_path / "r.html"]
    table = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    assert re.search(r"default\.full +100\.00 +100\.00 to 100\.00", table)
    assert re.search(r"default\.full +100\.00 +0\.00 +0\.00 to 0\.00", table)
    with pytest.raises(HoikitError, match="also an input"):
        evaluate(path, path, report=path)


def test_a_missing_score_and_another_photo_of_the_same_name_are_refused(tmp_path):
    with pytest.raises(HoikitError, match=r"'a': interactions\[1\]\.score: is missing"):
        evaluate([scene("a", ride())], [scene("a", ride(0.5), ride())])
    for number, part in enumerate(("train", "val")):
        (tmp_path / part).mkdir()
        tiny.photo(number).save(tmp_path / part / "1.png")
    with pytest.raises(HoikitError, match="another photo"):
        evaluate([scene(tmp_path / "val/1.png", ride())], [scene(tmp_path / "train/1.png")])
