"""Inputs that trip up other HOI detectors, as their users have reported them."""

import json
import subprocess
import sys
import tracemalloc

import pytest
import tiny
from test_formats import coco

import hoikit
from hoikit import HoikitError, Instance, Interaction, Scene, Video, Vocabulary

# The module that each optional feature misses first on the base install, and its extra.
OPTIONAL = {
    "train": ("lightning", ["train", "duet", "--data", "LABELS", "--output", "run"]),
    "serve": ("fastapi", ["serve"]),
    "export": ("onnx", ["export", "--output", "exported"]),
    "video": ("av", ["events", "clip.mp4"]),
    "plots": ("matplotlib", ["data", "stats", "LABELS", "--plot", "tail.png"]),
}
EXTRAS = "av fastapi gensim lightning matplotlib onnx pandas supervision uvicorn"


@pytest.mark.parametrize("extra", OPTIONAL)
def test_an_optional_command_names_its_extra(extra, labels, tmp_path):
    module, words = OPTIONAL[extra]
    (tmp_path / "clip.mp4").touch()
    program = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS.split()}))\n"
    program += "from hoikit.cli import main; main()"
    command = [sys.executable, "-c", program, *(labels if w == "LABELS" else w for w in words)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and module in line and f"[{extra}]" in line


@pytest.mark.parametrize(
    ("method", "module"), [("to_pandas", "pandas"), ("to_supervision", "supervision")]
)
def test_an_optional_conversion_names_its_extra(method, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HoikitError, match=r"\[interop\]"):
        getattr(Scene("", 9, 9, [], []), method)()


def test_a_model_learns_its_classes_from_coco_labels_and_refuses_an_unknown_id(small, tmp_path):
    content = coco()
    content["categories"].insert(1, {"id": 5, "name": "cup"})
    content["annotations"].append(
        {"id": 3, "image_id": 7, "category_id": 5, "bbox": [22, 14, 48, 34]}
    )
    content["relations"][1:] = [
        {"subject_id": 0, "object_id": 3, "verb": "hold"},
        {"subject_id": 0, "object_id": 900, "verb": "feed"},
    ]
    for number in (7, 40):
        tiny.photo(number).save(tmp_path / f"{number}.jpg")
    (path := tmp_path / "labels.json").write_text(json.dumps(content))
    hoikit.train("duet", data=path, output=tmp_path / "run", settings=small["duet"], epochs=1)
    learnt = {("ride", "horse"), ("feed", "horse"), ("hold", "cup")}
    assert {*hoikit.load(tmp_path / "run", device="torch-cpu").vocabulary} == learnt

    content["annotations"][0]["category_id"] = 2
    path.write_text(json.dumps(content))
    with pytest.raises(HoikitError, match=r"'7\.jpg': annotations\.category_id: 2 "):
        hoikit.train("duet", data=path, output=tmp_path / "never", settings=small["duet"])
    assert not (tmp_path / "never").exists()


@pytest.mark.parametrize("model", ["duet", "consnet", "phrasehoi"])
def test_the_smallest_batches_of_degenerate_labels_train_in_mixed_precision(model, small, tmp_path):
    scenes = list(hoikit.read_scenes(tiny.dataset(tmp_path, 4)))  # the last has no pair
    person, horse, _ = scenes[0].instances
    horse.box = person.box
    scenes[1].instances[1].box = 30, 18, 30, 50
    hoikit.write_scenes(scenes, path := tmp_path / "odd.jsonl")
    settings = small[model] | {"schedule.dtype": "bf16-mixed"}
    settings["schedule.batch_size"] = 2 if model == "consnet" else 1  # its BatchNorm needs two
    if model == "consnet":
        settings["schedule.steps_per_epoch"] = 8
    hoikit.train(model, data=path, output=tmp_path / "run", settings=settings, epochs=1)
    scene = hoikit.load(tmp_path / "run", device="torch-cpu", threshold=0).detect(tiny.photo(1))
    assert scene.interactions and all(0 <= link.score <= 1 for link in scene.interactions)


def test_a_class_that_is_never_predicted_counts_as_zero():
    boxes = [Instance((0, 0, 9, 9), "person"), Instance((5, 5, 20, 20), "horse")]
    truth = Scene("a.jpg", 30, 30, boxes, [Interaction(0, "ride", 1), Interaction(0, "feed", 1)])
    found = Scene("a.jpg", 30, 30, boxes, [Interaction(0, "ride", 1, 0.9)])
    assert hoikit.evaluate([truth], [found], least=1)["mean"] == 50


def test_a_long_stream_answers_at_once_in_flat_memory(trained):
    detector = hoikit.load(trained("duet"), vocabulary=Vocabulary([("ride", "horse")]), threshold=0)
    sizes, photos = [], [tiny.photo(seed) for seed in range(3)]
    frames = (photos[number // 20 % 3] for number in range(5000))
    scenes = detector.stream(Video(frames))
    assert next(scenes).frame == 0 and frames.gi_frame is not None
    tracemalloc.start()
    try:
        for scene in scenes:
            if scene.frame in (120, 420):
                sizes.append(tracemalloc.get_traced_memory()[0])
            if len(sizes) == 2:
                break
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 200_000
