"""The shipped model and the real pretrained parts, which download on first use."""

import itertools
import json
import re
import shlex
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import official
import pytest
import tiny
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageEnhance, ImageFilter
from safetensors.numpy import load_file

import hoikit
from hoikit import Vocabulary, pretrained
from hoikit.language.composition import CompositionSettings, find_neighbours
from hoikit.language.words import LanguageModel
from hoikit.models.folder import SHIPPED
from hoikit.video.encoding import recording

PORTRAIT = get_sample_data("grace_hopper.jpg", asfileobj=False)
ROOT = Path(__file__).parents[1]
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search(r"```(python|sh)\n", page.read_text())
]


@pytest.fixture(scope="module")
def detector():
    return hoikit.load(threshold=0.3)  # clear of the portrait's score on any processor


def tie(scene):
    return next(t for t in scene.triplets() if (t.verb, t.object.label) == ("wear", "tie"))


def test_the_shipped_head_is_small_and_has_the_default_vocabulary(detector):
    assert sum(path.stat().st_size for path in SHIPPED["duet"].iterdir()) < 10e6
    assert set(detector.vocabulary) == set(Vocabulary.load("default"))


def test_a_rotated_12_megapixel_photo_gives_the_upright_result(detector, tmp_path):
    exif, large = Image.Exif(), Image.open(PORTRAIT).resize((512 * 6, 600 * 6))
    exif[0x0112] = 6
    large.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "large.JPG", exif=exif, quality=95)
    small, scene = tie(detector.detect(PORTRAIT)), detector.detect(tmp_path / "large.JPG")
    assert (scene.width, scene.height) == large.size
    np.testing.assert_allclose(np.divide(tie(scene).object.box, 6), small.object.box, atol=12)


@pytest.mark.parametrize(("light", "blur"), [(0.25, 0), (1, 2)])
def test_a_dark_or_blurred_photo_gives_the_same_pair(detector, light, blur):
    photo = ImageEnhance.Brightness(Image.open(PORTRAIT)).enhance(light)
    poor = tie(detector.detect(photo.filter(ImageFilter.GaussianBlur(blur)), threshold=0.1))
    np.testing.assert_allclose(poor.object.box, tie(detector.detect(PORTRAIT)).object.box, atol=25)


def test_among_three_people_and_their_bicycles_only_one_rides(detector, shared):
    scene = detector.detect(shared / "wide/images/000000472623.jpg", threshold=0)
    rider = next(t for t in scene.triplets() if t.name == ("ride", "bicycle"))
    spare = [hoikit.Instance((x, 5, x + 90, 65), "bicycle") for x in (5, scene.width - 95)]
    people = [i for i in scene.instances if i.label == "person" and i.score > 0.8]
    options = {
        "boxes": [*people, rider.object, *spare],
        "threshold": detector.model.config.threshold,
    }
    shown = list(detector.detect(scene.image, **options).triplets())
    assert len(people) >= 3 and len({t.verb for t in shown}) == len(shown) <= 6
    assert {(t.person.box, t.object.box) for t in shown} == {(rider.person.box, rider.object.box)}


def test_the_encoder_tells_one_numbering_from_another(detector, tmp_path):
    def results(number):  # of the tie; 28 is COCO's umbrella
        found = {1: [0, 20, 510, 578], number: [222, 410, 78, 135]}
        rows = [{"image_id": "grace_hopper", "category_id": n, "bbox": b} for n, b in found.items()]
        (path := tmp_path / f"{number}.json").write_text(json.dumps(rows))
        return path

    with pytest.raises(hoikit.HoikitError, match="pass --class-ids 1-80"):
        detector.detect(PORTRAIT, boxes=results(28))
    expected = detector.detect(PORTRAIT, boxes=results(32))
    assert (
        tie(expected) and detector.detect(PORTRAIT, boxes=results(28), class_ids="1-80") == expected
    )


def test_a_panorama_of_people_is_tiled_and_a_crowd_is_said_to_be_too_large(detector, caplog):
    portrait, panorama = Image.open(PORTRAIT), Image.new("RGB", (5400, 600), "grey")
    for left in (300, 2300, 4700):
        panorama.paste(portrait, (left, 0))
    ties = [
        t.object.box[0] for t in detector.detect(panorama).triplets() if t.name == ("wear", "tie")
    ]
    np.testing.assert_allclose(sorted(ties), [522, 2522, 4922], atol=30)
    assert not caplog.messages
    crowd = np.tile(portrait.resize((64, 75)), (10, 14, 1))
    detector.detect(crowd)
    assert "reached its limit" in caplog.text


def test_int8_finds_what_float32_finds(detector):
    exact = tie(hoikit.load(device="torch-cpu", threshold=0.3).detect(PORTRAIT))
    rough = tie(detector.detect(PORTRAIT))
    assert rough.score == pytest.approx(exact.score, abs=0.1)
    np.testing.assert_allclose(rough.object.box, exact.object.box, atol=8)


@pytest.mark.parametrize("size", [(1, 1), (640, 480), (2000, 3)])
def test_a_blank_image_gives_an_empty_scene(detector, size):
    assert detector.detect(Image.new("RGB", size, "white")) == hoikit.Scene("", *size, [], [])


def test_real_photos_with_the_detectors_boxes_and_with_given_ones(detector, shared):
    truth = list(itertools.islice(hoikit.read_scenes(shared / "vcoco/val.jsonl"), 20))
    found = list(detector.stream([scene.image for scene in truth], threshold=0))
    given = [detector.detect(s.image, boxes=s, threshold=0) for s in truth]
    scores = [hoikit.evaluate(truth, s, vocabulary="v-coco")["mean"] for s in (found, given)]
    assert 45 < scores[0] < scores[1]


def test_the_default_words_have_sensible_neighbours():
    words = LanguageModel(pretrained.MINILM, contextual=False)
    pool = ["kissing", "horses", "table", "running"]
    words.lexicon = lambda: (pool, np.concatenate(words.embed([[word] for word in pool])))
    near = find_neighbours(["kiss", "horse"], words, CompositionSettings())
    assert [[word for word, _ in found] for found in near.values()] == [["kissing"], ["horses"]]


@pytest.mark.parametrize("depth", [50, 101])
def test_the_full_phrasehoi_trains_a_step(depth, tmp_path):
    """ResNet-50 at the paper's image size; ResNet-101 as a randomly initialised copy."""
    from transformers import DetrConfig, DetrForObjectDetection

    tiny.word_vectors(tmp_path / "words.txt")
    changes = {"words.source": str(tmp_path / "words.txt"), "augment.short_sides": [640]}
    changes |= {"schedule": {"batch_size": 1, "steps_per_epoch": 1, "workers": 0}}
    if depth == 101:
        config = DetrConfig.from_pretrained(pretrained.fetch(pretrained.DETR, "config.json"))
        config = json.loads(config.to_json_string(use_diff=False).replace("resnet50", "resnet101"))
        DetrForObjectDetection(DetrConfig.from_dict(config)).save_pretrained(tmp_path / "r101")
        changes |= {"detector.source": str(tmp_path / "r101"), "augment.short_sides": [64]}
    options = {"data": official.hico_det(tmp_path), "settings": changes, "epochs": 1}
    hoikit.train(f"phrasehoi/hico-det-r{depth}", output=tmp_path / "run", **options)
    millions = (tmp_path / "run/model.safetensors").stat().st_size / 4e6
    assert millions == pytest.approx({50: 42, 101: 61}[depth], abs=1)
    if depth == 50:
        before = pretrained.load_pretrained(
            DetrForObjectDetection, pretrained.DETR
        ).model.state_dict()
        after = load_file(tmp_path / "run/model.safetensors")
        for stage, trains in (
            ("conv1", False),
            ("layer1.0.conv1", False),
            ("layer2.0.conv1", True),
        ):
            name = f"backbone.model.{stage}.weight"
            assert np.array_equal(before[name], after[f"detr.{name}"]) != trains
    shutil.rmtree(tmp_path)  # over a gigabyte


@pytest.mark.parametrize("page", PAGES)
def test_the_docs_examples_run(page, detector, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hoikit, "load", lambda **_: detector, raising=False)
    (tmp_path / "photos").mkdir()
    for name in ("photo.jpg", "photos/a.jpg"):
        shutil.copy(PORTRAIT, name)
    hoikit.write_scenes(drafts := [detector.detect("photos/a.jpg")], "labels.jsonl")
    hoikit.write_scenes(drafts, "export.json", "label-studio")
    with recording(Path("clip.mp4"), Fraction(10)) as add:
        for number in range(6):
            add(Image.open(PORTRAIT), number / 10)
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in re.findall(r"^hoikit (.*)", code, re.M) if language == "sh" else ():
            result = cli(*shlex.split(line, comments=True))
            assert result.returncode == 0, result.stderr
