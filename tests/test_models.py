"""What every trained model must do, whichever it is."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny
from PIL import Image

import hoikit
from hoikit import HoikitError, Vocabulary
from hoikit.models.folder import MODELS


@pytest.fixture(scope="module", params=MODELS)
def folder(request, trained):
    return trained(request.param)


@pytest.fixture(scope="module")
def detector(folder):
    return hoikit.load(folder, device="cpu", threshold=0)


def best_scores(scene):
    return [link.score for link in scene.interactions[:3]]


def test_scenes_are_ranked_inside_the_image_and_the_vocabulary(detector):
    scene = detector.detect(tiny.photo(1, (300, 200)))
    scores = [link.score for link in scene.interactions]
    assert (scene.width, scene.height) == (300, 200)
    assert scores and scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] <= 1
    assert {*Vocabulary.from_scenes([scene])} <= {*detector.vocabulary}
    for x1, y1, x2, y2 in (instance.box for instance in scene.instances):
        assert 0 <= x1 <= x2 <= 300 and 0 <= y1 <= y2 <= 200
    assert {triplet.person.label for triplet in scene.resolved()} == {"person"}


@pytest.mark.parametrize("size", [(96, 64), (64, 160)])
def test_the_tuned_path_agrees_with_pytorch(folder, size):
    tuned, reference = (
        hoikit.load(folder, device=device, threshold=0).detect(tiny.photo(2, size))
        for device in ("cpu", "torch-cpu")
    )
    assert best_scores(tuned) and best_scores(tuned) == pytest.approx(best_scores(reference), 1e-2)
    np.testing.assert_allclose(tuned.instances[0].box, reference.instances[0].box, atol=0.1)


def test_cuda_agrees_with_the_cpu(folder):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    mixed, reference = (
        hoikit.load(folder, device=device, threshold=0).detect(tiny.photo(2))
        for device in ("cuda", "torch-cpu")
    )
    assert best_scores(mixed)[0] == pytest.approx(best_scores(reference)[0], abs=0.03)


def test_a_result_does_not_depend_on_its_neighbours(detector):
    photos = [tiny.photo(seed, size) for seed, size in enumerate([(96, 64), (50, 170), (64, 64)])]
    alone = [detector.detect(photo) for photo in photos]
    assert list(detector.stream(photos)) == alone
    assert list(detector.stream(photos[::-1])) == alone[::-1]


def test_paths_images_arrays_and_rotated_files_agree(detector, tmp_path):
    photo, exif = tiny.photo(3), Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "jeźdźca.PNG", exif=exif)
    expected = detector.detect(photo)
    for source in (np.asarray(photo), tmp_path / "jeźdźca.PNG"):
        scene = detector.detect(source)
        assert (scene.instances, scene.interactions) == (expected.instances, expected.interactions)
        assert scene.draw().size == (96, 64)


def test_a_threshold_and_a_vocabulary_only_select(detector):
    full = list(detector.detect(tiny.photo(1)).resolved())
    least = full[len(full) // 2].score * 0.9999
    assert list(detector.detect(tiny.photo(1), threshold=least).resolved()) == [
        triplet for triplet in full if triplet.score >= least
    ]
    name = full[0].verb, full[0].object.label
    narrow = detector.detect(tiny.photo(1), vocabulary=Vocabulary([name]))
    assert list(Vocabulary.from_scenes([narrow])) == [name]
    assert narrow.interactions[0].score == pytest.approx(full[0].score, rel=1e-3)


def test_classes_that_cannot_be_scored_are_counted_or_refused(detector, caplog):
    odd = ("push", "wheelbarrow")
    detector.detect(tiny.photo(1), vocabulary=Vocabulary([("ride", "horse"), odd]))
    assert "left out 1 of 2 classes" in caplog.text
    with pytest.raises(HoikitError, match="wheelbarrow"):
        detector.detect(tiny.photo(1), vocabulary=Vocabulary([odd]))


def test_a_stream_is_lazy(detector):
    def endless():
        while True:
            yield tiny.photo(0)

    assert next(detector.stream(endless())).width == 96


def test_the_command_feeds_evaluation_without_importing_pytorch(detector, folder, labels, tmp_path):
    output = tmp_path / "found.jsonl"
    program = f"""
import sys
from hoikit.cli import app
app(["detect", {str(labels)!r}, "--model", {str(folder)!r}, "--threshold", "0", "--device", "cpu",
     "--output", {str(output)!r}], standalone_mode=False)
app(["evaluate", "--truth", {str(labels)!r}, "--predictions", {str(output)!r}, "--json"],
    standalone_mode=False)
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    expected = hoikit.evaluate(labels, detector.stream(labels))
    assert json.loads(result.stdout)["mean"] == pytest.approx(expected["mean"])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-100], "model.safetensors: is damaged"),
        ("config.json", lambda data: data[:40], "config.json: is not a hoikit model"),
        ("config.json", lambda data: data.replace(b'"format": 2', b'"format": 9'), "newer hoikit"),
    ],
)
def test_a_damaged_folder_is_named(folder, tmp_path, name, damage, message):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(HoikitError, match=message):
        hoikit.load(copy)


def test_own_boxes_replace_the_detectors(detector, folder, labels, tmp_path):
    truth = next(hoikit.read_scenes(labels))
    if folder.name == "phrasehoi":
        with pytest.raises(HoikitError, match="finds its own boxes"):
            detector.detect(truth.image, boxes=truth)
        return
    scene = detector.detect(truth.image, boxes=labels)
    assert scene.interactions and scene == detector.detect(truth.image, boxes=truth.instances)
    assert {(i.box, i.label) for i in scene.instances} <= {
        (i.box, i.label) for i in truth.instances
    }
    person, horse, _ = truth.instances
    for boxes in ([], [horse], [person]):
        assert detector.detect(truth.image, boxes=boxes).interactions == []
    crowd = detector.detect(truth.image, boxes=[person] * 30 + [horse] * 200)
    assert 0 < len(crowd.instances) <= 30 + 20
    with pytest.raises(HoikitError, match="the boxes are for 96 x 64"):
        detector.detect(tiny.photo(0, (50, 50)), boxes=truth)
    for name in ("other.png", "0.png"):  # the second only shares its name with a listed photo
        tiny.photo(99).save(tmp_path / name)
        with pytest.raises(HoikitError, match=rf"{name}: is not in"):
            detector.detect(tmp_path / name, boxes=labels)
