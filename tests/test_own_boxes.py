"""Boxes from elsewhere: other detectors, COCO's files, and supervision."""

import json

import numpy as np
import pytest
import supervision
import tiny
from hypothesis import given
from hypothesis import strategies as st

import hoikit
from hoikit import HoikitError, Instance, Interaction, Scene
from hoikit.inference.box_files import BoxFile
from hoikit.media import read_photo

BOXES = [Instance((20, 12, 68, 46), "person", 0.9), Instance((26, 18, 74, 50), "horse", 0.8)]
RESULTS = [
    {"image_id": 139, "category_id": 1, "bbox": [20, 12, 48, 34], "score": 0.9},
    {"image_id": 139, "category_id": 19, "bbox": [26, 18, 48, 32], "score": 0.8},
]


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0)


@pytest.fixture
def detect(detector, tmp_path):
    def run(name, content, class_ids="1-90"):
        tiny.photo(0).save(tmp_path / name)
        (tmp_path / "boxes.json").write_text(json.dumps(content), "utf-8-sig")
        return detector.detect(
            tmp_path / name, boxes=tmp_path / "boxes.json", class_ids=class_ids
        ).interactions

    return run


def test_coco_files_give_the_same_boxes(detect, detector):
    expected = detector.detect(tiny.photo(0), boxes=BOXES).interactions
    assert expected and detect("000000000139.png", RESULTS) == expected
    assert detect("COCO_val2014_000000000139.png", RESULTS) == expected
    assert detect("my.photo.png", [r | {"image_id": "my.photo"} for r in RESULTS]) == expected
    whole = {
        "images": [{"id": 139, "file_name": "a/mine.png"}],
        "categories": [{"id": 0, "name": "Horse"}, {"id": 1, "name": "Person"}],
        "annotations": [RESULTS[0], RESULTS[1] | {"category_id": 0}],
    }
    assert detect("mine.png", whole) == expected
    assert detect("000000000140.png", RESULTS) == []  # its neighbours are listed


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("139.png", {"category_id": 0}, "category_id 0 has no name.*pass --class-ids 0-79"),
        ("139.png", {"bbox": [1, 2, 3]}, "bbox"),
        ("139.png", {"bbox": [9, 9, -3, 4]}, "inverted"),
        ("mine.png", {}, "matches none of the photos"),
    ],
)
def test_coco_results_that_do_not_fit_are_refused(detect, name, change, cause):
    with pytest.raises(HoikitError, match=cause):
        detect(name, [RESULTS[0] | change])


def test_other_numberings_are_named_or_told_by_their_ids(detect):
    expected = detect("139.png", RESULTS)
    for class_ids, (person, horse) in {"1-80": (1, 18), "0-79": (0, 17)}.items():
        results = [RESULTS[0] | {"category_id": person}, RESULTS[1] | {"category_id": horse}]
        assert detect("139.png", results, class_ids) == expected
    with pytest.raises(HoikitError, match=r"category_id 12 .*--class-ids 1-80"):
        detect("139.png", [*RESULTS, RESULTS[1] | {"category_id": 12}], None)
    with pytest.raises(HoikitError, match="choose from 1-90, 1-80, 0-79"):
        detect("139.png", RESULTS, "yolo")


def test_a_file_must_match_some_photo_and_no_entry_several(detector, tmp_path):
    for number, name in enumerate(["a/139.png", "b/139.png", "c/140.png"]):
        (tmp_path / name).parent.mkdir()
        tiny.photo(number).save(tmp_path / name)
    (tmp_path / "results.json").write_text(json.dumps(RESULTS))
    hoikit.write_scenes([Scene("elsewhere/139.png", 96, 64, BOXES, [])], tmp_path / "s.jsonl")
    for name in ("results.json", "s.jsonl"):
        with pytest.raises(HoikitError, match="one base name matches several photos"):
            next(detector.stream(tmp_path, boxes=tmp_path / name))
        with pytest.raises(HoikitError, match=r"matches none of the photos|is not in"):
            next(detector.stream(tmp_path / "c", boxes=tmp_path / name))
    twins = [RESULTS[0] | {"file_name": f"{folder}/139.png"} for folder in "ab"]
    (tmp_path / "results.json").write_text(json.dumps(twins))
    with pytest.raises(HoikitError, match="the same base name"):
        next(detector.stream(tmp_path / "a", boxes=tmp_path / "results.json"))


def test_supervision_boxes(detector):
    xyxy, scores = np.array([b.box for b in BOXES], float), np.array([0.9, 0.8])
    found = supervision.Detections(xyxy, confidence=scores, class_id=np.array([0, 17]))
    with pytest.raises(HoikitError, match="class_name"):
        detector.detect(tiny.photo(0), boxes=found)
    assert Scene.from_supervision(found, {0: "Person", 17: "horse"}).instances == BOXES
    found["class_name"] = ["people", "horses"]
    assert detector.detect(tiny.photo(0), boxes=found) == detector.detect(
        tiny.photo(0), boxes=BOXES
    )
    assert detector.detect(tiny.photo(0), boxes=supervision.Detections.empty()).instances == []


def test_a_scene_survives_supervision_and_a_filter_there():
    instances = [Instance((0, 0, 2, 2), "cup", 0.3, 7), *BOXES]
    links = [Interaction(1, "ride", 2, 0.5), Interaction(1, "hold", 0), Interaction(1, "run", None)]
    scene = Scene("a.mp4", 96, 64, instances, links, 3, 0.1)
    found = scene.to_supervision()
    assert Scene.from_supervision(found) == scene and found.class_id.tolist() == [41, 0, 17]
    kept = Scene.from_supervision(found[found.confidence > 0.5])
    assert str(kept) == "person ride horse 0.50\nperson run"
    frame = scene.to_pandas()
    assert frame[["verb", "object_x2", "frame"]].iloc[0].tolist() == ["ride", 74, 3]
    assert frame["object"].isna().tolist() == [False, False, True]
    empty = Scene("", 1, 1, [], [])
    assert Scene.from_supervision(empty.to_supervision()) == empty
    assert list(hoikit.to_pandas([empty]).columns) == list(frame.columns)


@pytest.mark.parametrize("model", ["duet", "consnet"])
def test_a_detector_of_another_family(trained, model, tmp_path):
    other = tiny.yolos(tmp_path)
    scene = hoikit.load(trained(model), detector=other, threshold=0).detect(tiny.photo(1))
    assert scene.interactions and scene != hoikit.load(trained(model), threshold=0).detect(
        tiny.photo(1)
    )


def test_a_zero_shot_detector_finds_whatever_a_phrase_names(trained, tmp_path):
    with pytest.raises(HoikitError, match=r"cannot find 'wheelbarrow'.*--detector.*--boxes"):
        hoikit.load(trained("duet")).detect(
            tiny.photo(1), vocabulary=hoikit.Vocabulary([("push", "wheelbarrow")])
        )
    detector = hoikit.load(trained("duet"), detector=tiny.owl(tmp_path), threshold=0)
    scene = detector.detect(tiny.photo(1), phrases="pushing a wheelbarrow")
    assert {triplet.name for triplet in scene.triplets()} == {("push", "wheelbarrow")}


def test_another_detr_and_what_is_no_detector(trained, tiny_detr, tiny_bert):
    assert (
        hoikit.load(trained("duet"), detector=tiny_detr, threshold=0)
        .detect(tiny.photo(1))
        .interactions
    )
    with pytest.raises(HoikitError, match="is not an object detector"):
        hoikit.load(trained("duet"), detector=tiny_bert)
    with pytest.raises(HoikitError, match="finds its own boxes"):
        hoikit.load(trained("phrasehoi"), detector=tiny_detr)


def test_grounding_dinos_token_scores_become_each_names():
    from hoikit.models.detectors.auto import best_in_spans

    stops = np.array(
        [token == "." for token in ["[CLS]", "person", ".", "skate", "##board", ".", "[SEP]"]]
    )
    scores = np.array([[0.9, 0.1, 0.9, 0.2, 0.3, 0.9, 0.9, 0]])
    assert best_in_spans(scores, stops).tolist() == [[0.1, 0.3]]


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4), st.lists, max_leaves=5
)


@given(st.dictionaries(st.sampled_from([*RESULTS[0], "category_name", "file_name"]), JSON))
def test_any_coco_result_gives_boxes_or_a_message(tmp_path_factory, change):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps([RESULTS[0] | change]))
    try:
        photo = read_photo(tiny.photo(0))
        found = BoxFile(path, "1-90", None)("139.jpg", None, photo)(photo)
    except HoikitError as error:
        assert "fuzzed.json" in str(error)
    else:
        assert np.isfinite(found.boxes).all()
