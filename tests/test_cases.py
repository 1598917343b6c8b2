"""Files as the field's tools really write them."""

import json
import shutil
import sys

import numpy as np
import pytest
import tiny
from scipy.io import savemat

import hoikit
from hoikit import HoikitError, evaluate, read_scenes, tables
from hoikit.data.checking import check

PERSON, HORSE = (10, 10, 50, 90), (30, 40, 130, 90)


@pytest.fixture
def cases(shared):
    return shared / "cases"


def told(path, **options):
    scenes = list(read_scenes(path, **options))
    return [(t.text, t.person.box, t.object and t.object.box) for s in scenes for t in s.resolved()]


@pytest.mark.parametrize("name", ["cache.pkl", "sparse.json"])
def test_upts_sparse_records_score_as_dense_ones(cases, name):
    truth = cases / "upt-v-coco-results/vcoco_test.json"
    sparse, dense = (
        evaluate(truth, truth.with_name(n), protocol="v-coco") for n in (name, "dense.pkl")
    )
    assert sparse["role_scenario_1"]["mean"] == 100
    assert all(sparse[key] == dense[key] for key in ("agent", "role_scenario_2", "predictions"))


def test_a_class_named_as_upts_is_never_imported_or_called(tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"\x80\x02cthis\nCacheTemplate\n)R.")
    with pytest.raises(HoikitError, match="not a format"):
        told(tmp_path / "a.pkl")
    assert "this" not in sys.modules


def test_hico_det_results_by_object_in_either_order(cases, tmp_path):
    folder = cases / "hico-det-results-by-object"
    options = {"image_labels": folder / "anno.mat"}
    result = evaluate(folder / "truth.json", folder / "matlab", protocol="hico-det", **options)
    assert result["default"]["full"] == pytest.approx(100)
    objects = list(tables.coco_objects().values())
    for number, name in enumerate(sorted(objects), 1):
        source = folder / f"matlab/detections_{objects.index(name) + 1:02d}.mat"
        shutil.copy(source, tmp_path / f"detections_{number:02d}.mat")
    assert told(tmp_path, **options) == told(folder / "joined.mat", **options)
    savemat(tmp_path / "detections_07.mat", {"all_boxes": np.empty((0, 0), object)})
    with pytest.raises(HoikitError, match="object's classes"):
        told(tmp_path, **options)


@pytest.mark.parametrize(
    "name",
    [
        "upt-v-coco-labels/instances_vcoco_test.json",
        "label-studio-storage/out",
        "cvat-groups/annotations.xml",
    ],
)
def test_one_rider(cases, name):
    assert told(cases / name) == [("person ride horse", PERSON, HORSE)]


def test_json_min_gets_advice(cases):
    with pytest.raises(HoikitError, match="drops the relations; export as JSON"):
        told(cases / "label-studio-storage/min.json")


@pytest.mark.parametrize("name", ["workshop.json", "plain.json"])
def test_own_ids_are_named_and_never_guessed(cases, tmp_path, name):
    folder = shutil.copytree(cases / "own-ids-in-ppdm-layout", tmp_path / "own")
    with pytest.raises(HoikitError, match=r"ids are unknown.*ids\.csv"):
        check(folder / name)
    (folder / "ids.csv").write_text("Kind;ID;Name\nobject;1;Person\nobject;2;drill\n\nverb;1;hold")
    assert told(folder / name) == [("person hold drill", PERSON, (45, 40, 70, 60))]


@pytest.mark.parametrize("name", ["cam.asf", "cam.wmv"])
def test_a_cameras_asf(cases, trained, name):
    assert len(list(hoikit.load(trained("duet")).stream(cases / "asf-video" / name))) == 2


@pytest.mark.parametrize(
    ("own", "stored"),
    [
        ("my photo (1).jpg", "my_photo_1.jpg"),
        ("é&b.jpg", "%C3%A9b.jpg"),
        ("x" * 90 + ".jpg", "x" * 68 + "_aB3dE9z.jpg"),
    ],
)
def test_label_studio_renames_what_is_uploaded(tmp_path, own, stored):
    tiny.photo(1).save(tmp_path / own)
    task = {"data": {"image": f"/data/upload/3/0a1b2c3d-{stored}"}, "annotations": [{"result": []}]}
    (tmp_path / "export.json").write_text(json.dumps([task]))
    assert next(read_scenes(tmp_path / "export.json")).image == str(tmp_path / own)
    if " " in own:
        tiny.photo(2).save(tmp_path / stored)
        with pytest.raises(HoikitError, match="could be"):
            told(tmp_path / "export.json")


def test_cvat_groups_with_several_objects_a_turned_box_and_no_verb(tmp_path):
    def box(label, group, verb="", turn=0):
        place = f'xtl="0" ytl="10" xbr="40" ybr="30" rotation="{turn}" group_id="{group}"'
        return f'<box label="{label}" {place}><attribute name="Verb">{verb}</attribute></box>'

    def read(*boxes):
        image = f'<image name="a.jpg" width="99" height="99">{"".join(boxes)}</image>'
        (tmp_path / "a.xml").write_text(f"<annotations>{image}</annotations>")
        return told(tmp_path / "a.xml")

    lone = box("Person", 0, "wave", 90)
    found = read(box("person", 1, "ride"), box("horse", 1), box("cup", 1, "hold, drink_with"), lone)
    assert [text for text, *_ in found] == [
        "person ride horse", "person hold cup", "person drink with cup", "person wave"
    ]  # fmt: skip
    assert found[-1][1] == (10, 0, 30, 40)
    with pytest.raises(HoikitError, match="group 1 has no verb"):
        read(box("person", 1, "__undefined__"), box("horse", 1))


@pytest.mark.parametrize("program", ["CDN", "GEN-VLKT"])
@pytest.mark.parametrize("number", [float, np.float32])  # which NumPy 2 prints as a call
def test_saved_python_text(tmp_path, program, number):
    boxes = [{"bbox": list(map(number, box))} for box in (PERSON, HORSE)]
    link = {"subject_id": 0, "object_id": np.int64(1), "score": number(1.25)}
    link["category_id"] = tables.hico_classes().index(("ride", "horse"))
    if program == "CDN":
        boxes[0]["category_id"], boxes[1]["category_id"], link["category_id"] = 0, 17, 76
    image = {"filename": "HICO_it's (1).jpg", "predictions": boxes, "hoi_prediction": [link]}
    text = str({"preds": [image], "gts": []})
    (path := tmp_path / "results.json").write_text(json.dumps(text))
    assert told(path) == [("person ride horse", PERSON, HORSE)]
    path.write_text(json.dumps(text.replace("[]", f"open({str(tmp_path / 'ran')!r}, 'w')")))
    with pytest.raises(HoikitError, match="only plain values"):
        told(path)
    assert not (tmp_path / "ran").exists()


def test_open_images_relationships(tmp_path):
    tiny.photo(1, (200, 100)).save(tmp_path / "00ab.jpg")
    (path := tmp_path / "oidv6-validation-annotations-vrd.csv").write_text(
        "ImageID,LabelName1,LabelName2,XMin1,XMax1,YMin1,YMax1,"
        "XMin2,XMax2,YMin2,YMax2,RelationshipLabel\n"
        "00ab,/m/1,/m/2,0.05,0.25,0.1,0.9,0.15,0.65,0.4,0.9,holds\n"
        "00ab,/m/1,/m/3,0.05,0.25,0.1,0.9,0.05,0.25,0.1,0.9,is\n"
        "00ab,/m/2,/m/2,0,1,0,1,0,1,0,1,on\n"
        "absent,/m/1,/m/2,0,1,0,1,0,1,0,1,ride\n"
    )
    with pytest.raises(HoikitError, match="/m/1 has no name"):
        told(path)
    (tmp_path / "class-descriptions-boxable.csv").write_text("/m/1,Woman\n/m/2,Horse\n")
    (tmp_path / "oidv6-attributes-description.csv").write_text("/m/3,Smile\n")
    assert told(path) == [("person hold horse", PERSON, HORSE), ("person smile", PERSON, None)]


def test_a_table_of_hico_dets_ids(tmp_path):
    edges = [f"{who}_{edge}" for who in ("person", "object") for edge in ("x1", "y1", "x2", "y2")]
    for number in (0, 1):
        rows = ["image", "HOI id", *edges], ["a.jpg", number, *PERSON, *HORSE]
        (tmp_path / f"{number}.csv").write_text("\n".join(";".join(map(str, r)) for r in rows))
    assert told(tmp_path / "1.csv") == [("person board airplane", PERSON, HORSE)]
    with pytest.raises(HoikitError, match="from 1 to 600"):
        told(tmp_path / "0.csv")
