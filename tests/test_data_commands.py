import json
import shutil
from collections import Counter

import official
import pytest
import tiny
from PIL import Image
from test_pair_protocol import FAR, NEAR, ride, scene

from hoikit import HoikitError, Vocabulary, read_scenes, tables
from hoikit.data import Unseen, convert
from hoikit.data.checking import check, near_duplicates
from hoikit.data.unseen import hold_out


def test_check_lists_every_kind_of_problem_at_once(cli, tmp_path):
    train, val = tiny.dataset(tmp_path / "train", 10), tiny.dataset(tmp_path / "val", 2, first=20)
    assert check(train, val) == []
    records = [json.loads(line) for line in train.read_text().splitlines()]
    (tmp_path / "train/images/0.png").unlink()
    records[1] |= {"width": 64, "height": 96, "instances": [], "interactions": []}
    records[2]["interactions"][0]["object"] = 7
    records[3]["instances"][1]["box"] = [5, 5, 5, 9]
    records[4]["instances"][1]["box"] = [5, 5, 200, 9]
    records[5]["interactions"][0]["verb"] = "riding"
    records[6]["interactions"][0]["person"] = 2
    shutil.copy(tmp_path / "train/images/7.png", tmp_path / "val/images/20.png")
    (tmp_path / "train/images/8.png").write_text("no photo")
    train.write_text("\n".join(map(json.dumps, [*records, records[9]])))
    result = cli("data", "check", train, "--val", val, "--json")
    assert result.returncode == 1
    problems = json.loads(result.stdout)
    kinds = ["missing image", "wrong size", "invalid", "empty box", "outside box", "similar names"]
    kinds += ["not a person", "in train and val", "broken image", "repeated image"]
    assert Counter(problem["kind"] for problem in problems) == Counter(kinds)
    assert "2.png': interactions[0].object: 7" in problems[0]["message"]


def test_near_duplicates():
    names = [
        "cell phone",
        "cellphone",
        "sit on",
        "sitting on",
        "hold",
        "hlod",
        "cup",
        "cups",
        "cut",
    ]
    assert near_duplicates(names) == [
        ("cell phone", "cellphone"), ("cup", "cups"), ("hlod", "hold"), ("sit on", "sitting on"),
    ]  # fmt: skip


def test_stats_count_and_plot(cli, labels, tmp_path):
    result = json.loads(cli("data", "stats", labels, "--json", "--plot", tmp_path / "a.png").stdout)
    assert (result["images"], result["images_without_interactions"]) == (8, 1)
    assert result["classes"] == {"ride horse": 7, "hold horse": 4, "hold cup": 3}
    assert Image.open(tmp_path / "a.png").width > 500


def test_convert_filters_and_protects_its_input(cli, tmp_path):
    path, output = official.hico_det(tmp_path), tmp_path / "seen.csv"
    options = ["--part", "train", "--unseen-verb", "Ride", "--unseen-object", "cup"]
    assert cli("data", "convert", path, "--output", output, *options).returncode == 0
    assert list(Vocabulary.from_scenes(read_scenes(output))) == [("hold", "horse")]
    assert len(list(read_scenes(output))) == 4 and check(output) == []
    with pytest.raises(HoikitError, match="also an input"):
        convert(output, output)
    (tmp_path / "vocabulary.csv").write_text("verb,object\nhold,horse")
    with pytest.raises(HoikitError, match="would learn them as absent"):
        convert(output, tmp_path / "b.csv", unseen=Unseen(verbs=("hold",)))
    with pytest.raises(HoikitError, match="unseen verb 'rid'"):
        convert(output, tmp_path / "b.csv", unseen=Unseen(verbs=("rid",)))


def test_a_pair_with_an_unseen_label_loses_its_others_unless_asked():
    same_pair, other = (
        ("hold", "horse", (0, 0, 10, 9), NEAR, None),
        ("hold", "horse", FAR, FAR, None),
    )
    labelled, unseen = scene("a", ride(), same_pair, other), {("ride", "horse")}
    whole, hidden = hold_out(labelled, unseen)
    assert whole == scene("a", other) and len(hidden) == 2
    rest, hidden = hold_out(labelled, unseen, whole_pairs=False)
    assert rest == scene("a", same_pair, other) and len(hidden) == 0
    assert len(hold_out(scene("a", ride()), unseen, whole_pairs=False).hidden) == 1


def test_each_split_has_its_published_size():
    classes = Vocabulary.load("hico-det")
    sizes = {name: len(Unseen(name.upper()).among(classes)) for name in tables.hico_splits()}
    expected = dict.fromkeys(["uc0", "uc1", "uc2", "uc3", "uc4", "rf-uc", "nf-uc"], 120)
    assert sizes == expected | {"uo": 100, "ua": 100, "uv": 84}
