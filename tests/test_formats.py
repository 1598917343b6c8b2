import csv
import json
import os
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import official
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

from hoikit import HoikitError, Instance, Interaction, Scene, read_scenes, tables, write_scenes
from hoikit.data import convert, streams

PERSON, HORSE = (20, 12, 68, 46), (26, 18, 74, 50)
RIDING = [Instance(PERSON, "person"), Instance(HORSE, "horse")], [Interaction(0, "ride", 1)]


def gist(scenes, labels=True, scores=True):
    """What every format keeps, whatever it does to the order and the sharing of boxes."""
    return {
        Path(scene.image).name: sorted(
            (
                repr([round(v, 4) + 0.0 for v in person.box]),
                verb,
                repr(obj and ([round(v, 4) + 0.0 for v in obj.box], labels and obj.label)),
                repr(scores and score),
            )
            for person, verb, obj, score in scene.resolved()
        )
        for scene in scenes
    }


corner = st.integers(0, 400).map(lambda quarter: quarter / 4)
box = st.tuples(corner, corner, corner, corner).map(
    lambda v: (v[0], v[1], v[0] + v[2] + 1.5, v[1] + v[3] + 1.5)
)
AWKWARD = [("=cmd|'x'", "-a"), ("'+", 'é, "b";'), ("<b>", None), ("ride", "horse")]
HICO = [("ride", "horse"), ("sit at", "dining table"), ("no interaction", "person")]
VCOCO = [("cut with", "knife"), ("cut", None), ("stand", None), ("look at", "person")]


@st.composite
def scenes_of(draw, classes, names):
    scenes = []
    for name in names:
        instances, links = [], []
        for verb, obj in draw(st.lists(st.sampled_from(classes), max_size=4)):
            first = len(instances)
            instances += [Instance(draw(box), "person"), Instance(draw(box), obj or "person")]
            links.append(Interaction(first, verb, obj and first + 1, draw(st.floats(0, 1))))
        scenes.append(Scene(name, 640, 427, instances, links))
    return scenes


@pytest.mark.parametrize(
    ("file", "format", "classes", "names"),
    [
        ("a.csv", None, AWKWARD, ["=1.jpg", "sub/é, b.jpg"]),
        ("a.json", "label-studio", AWKWARD, ["a&b #1+.jpg", "sub/é%20.jpg"]),
        ("a.json", "ppdm", AWKWARD, ["a.jpg", "sub/b.jpg"]),
        ("a.json.gz", "ppdm", HICO, ["HICO_train2015_00000001.jpg", "HICO_test2015_00000001.jpg"]),
        ("a.json", "ppdm", VCOCO, ["COCO_val2014_000000000007.jpg"]),
        ("a.json", "ppdm-detections", HICO, ["HICO_test2015_00000001.jpg"]),
        ("a.json", "ppdm-detections", [("play cellphone", "mobile phone")], ["test_000001.png"]),
        ("a.mat", None, HICO, ["HICO_test2015_00000002.jpg", "HICO_test2015_00000001.jpg"]),
        ("a.pkl", None, VCOCO, ["000000000007.jpg", "000000000008.jpg"]),
        ("a.json", "v-coco-detections", VCOCO, ["000000000007.jpg"]),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_each_writer_and_its_reader_round_trip(
    tmp_path_factory, file, format, classes, names, data
):
    folder = tmp_path_factory.mktemp("trip")
    scenes = data.draw(scenes_of(classes, [str(folder / name) for name in names]))
    write_scenes(scenes, folder / file, format)
    back = list(read_scenes(folder / file))
    kept = {"scores": format != "label-studio"}
    if classes is VCOCO and format != "ppdm":  # no object names, no empty images, and agent scores
        kept["labels"], scenes = False, [scene for scene in scenes if scene.interactions]
        for scene in (*scenes, *back):
            scene.interactions = [link for link in scene.interactions if "agent" not in link.verb]
    assert gist(back, **kept) == gist(scenes, **kept)
    assert {scene.image for scene in back} == {scene.image for scene in scenes}


@settings(max_examples=20)
@given(st.tuples(*[st.integers(1, 30)] * 4))
def test_one_annotation_reads_the_same_in_every_format(tmp_path_factory, xyxy):
    folder = tmp_path_factory.mktemp("same")
    x, y, width, height = xyxy
    name, one_based = "HICO_test2015_00000001.jpg", [x + 1, y + 1, x + width, y + height]
    links = {"subject_id": 0, "object_id": "1"}
    percent = {"x": x / 0.96, "y": y / 0.64, "width": width / 0.96, "height": height / 0.64}
    size = {"original_width": 96, "original_height": 64, "type": "rectanglelabels"}
    files = {
        "hicodet.json": {
            "filenames": [name],
            "size": [[96, 64]],
            "verbs": ["a", "sit_on"],
            "objects": ["bench"],
            "annotation": [
                {"boxes_h": [one_based], "boxes_o": [[1, 1, 96, 64]], "verb": [1], "object": [0]}
            ],
        },
        "ppdm.json": [
            {
                "file_name": name,
                "hoi_annotation": [links | {"category_id": 88}],
                "annotations": [
                    {"bbox": one_based, "category_id": 1},
                    {"bbox": [1, 1, 96, 64], "category_id": "15"},
                ],
            }
        ],
        "hoi.odgt": {
            "file_name": name,
            "width": 96,
            "height": 64,
            "hoi": [links | {"interaction": "sit_on"}],
            "gtboxes": [
                {"box": list(xyxy), "tag": "person"},
                {"box": [0, 0, 96, 64], "tag": "bench"},
            ],
        },
        "studio.json": [
            {
                "data": {"image": f"/data/upload/3/0a1b2c3d-{name}"},
                "annotations": [
                    {
                        "result": [
                            size | {"id": "p", "value": percent | {"rectanglelabels": ["Person"]}},
                            size
                            | {
                                "id": "b",
                                "value": {
                                    "x": 0,
                                    "y": 0,
                                    "width": 100,
                                    "height": 100,
                                    "rectanglelabels": ["Bench"],
                                },
                            },
                            {
                                "type": "relation",
                                "from_id": "b",
                                "to_id": "p",
                                "direction": "left",
                                "labels": ["Sit On"],
                            },
                        ]
                    }
                ],
            }
        ],
    }
    for file, content in files.items():
        (folder / file).write_text("\ufeff" + json.dumps(content))
    (folder / "flat.csv").write_text(
        "My labels\n\nImage;Verb;Object;Person X1;person_y1;person_x2;person_y2;"
        f"object_x1;object_y1;object_x2;object_y2\n;;\n{name};SIT_ON;Bench;{x},0;{y};{x + width};"
        f"{y + height};0;0;96;64\n"
    )
    instances = [
        Instance((x, y, x + width, y + height), "person"),
        Instance((0, 0, 96, 64), "bench"),
    ]
    for file in [*files, "flat.csv"]:
        (scene,) = read_scenes(folder / file)
        assert scene.image == str(folder / name)
        assert (scene.instances, scene.interactions) == (instances, [Interaction(0, "sit on", 1)])


def test_the_hico_det_download_reads_as_unpacked(tmp_path):
    path = official.hico_det(tmp_path)
    for part in ("train", "test"):
        scenes = list(read_scenes(path, part=part))
        assert (scenes[0].instances, scenes[0].interactions) == RIDING
        assert all(Path(scene.image).is_file() and part in scene.image for scene in scenes)
        assert (scenes[-1].width, scenes[-1].height, scenes[-1].interactions) == (96, 64, [])
    with pytest.raises(HoikitError, match="--part train"):
        list(read_scenes(path))

    # PPDM's training boxes count from 0, and its files lie in a folder beside the images.
    (tmp_path / "annotations").mkdir()
    convert(path, ppdm := tmp_path / "annotations" / "trainval_hico.json", "ppdm", part="train")
    record = json.loads(ppdm.read_text())[0]
    assert record["annotations"][0] == {"bbox": [20, 12, 67, 45], "category_id": 1}
    assert record["hoi_annotation"][0]["hoi_category_id"] == 140
    assert Path(next(read_scenes(ppdm)).image).is_file()


def test_the_v_coco_download_reads_as_unpacked(tmp_path):
    scene = next(read_scenes(official.v_coco(tmp_path)))
    assert Path(scene.image).is_file()
    assert scene.instances == [*RIDING[0], Instance((80, 0, 96, 20), "person", unlabelled=True)]
    assert str(scene) == "person hold\nperson stand\nperson ride horse"


def test_hico_detections_are_cells_of_zero_based_rows(tmp_path):
    write_scenes(
        [Scene("b.jpg", 96, 64, *RIDING), Scene("a.jpg", 9, 9, [], [])], tmp_path / "d.mat"
    )
    cells = loadmat(tmp_path / "d.mat")["all_boxes"]
    assert cells.shape == (600, 2) and sum(cell.size for cell in cells.flat) == 9
    assert cells[139, 1].tolist() == [[20, 12, 67, 45, 26, 18, 73, 49, 1]]


def ppdm(name, obj=8, verb=6, index=1):
    boxes = [{"bbox": PERSON, "category_id": 1}, {"bbox": HORSE, "category_id": obj}]
    link = {"subject_id": 0, "object_id": index, "category_id": verb}
    return json.dumps([{"file_name": name, "annotations": boxes, "hoi_annotation": [link]}])


def test_whose_ids_a_ppdm_file_uses_is_recognised_or_asked(tmp_path):
    def read(file, text):
        (tmp_path / file).write_text(text)
        (scene,) = read_scenes(tmp_path / file)
        return scene.instances, scene.interactions

    own = "trainval_000001.png"
    assert read("train_hoia.json", ppdm(own)) == RIDING
    assert read("test_vcoco.json", ppdm("COCO_train2014_1.jpg", 19, 3)) == RIDING
    for file, image in (("a.json", own), ("a.json", "COCO_1.jpg"), ("test_hico.json", "x.png")):
        with pytest.raises(HoikitError, match="ids are unknown"):
            read(file, ppdm(image))
    with pytest.raises(HoikitError, match=r"png': subject_id 0 or object_id 2"):
        read("my_hoia.json", ppdm(own, index=2))
    with pytest.raises(HoikitError, match=r"png': category_id: 12 is not an object of hoi-a"):
        read("my_hoia.json", ppdm(own, obj=12))
    # As the download's loaders do.
    assert read("train_hoia.json", ppdm(own, index=2))[1] == []
    assert read("test_2019.json", ppdm(own, verb=14))[1] == []
    assert read("test_2019.json", ppdm(own, obj="8\n", verb="6\n")) == RIDING


def detection():
    record = {"image_id": np.int64(7), "person_box": np.float32([20, 12, 67, 45])}
    for action, roles in tables.vcoco_actions().items():
        record[f"{action}_agent"] = np.nan
        record |= {f"{action}_{role}": np.full(5, np.nan) for role in roles}
    return record | {"ride_instr": np.array([26, 18, 73, 49, 0.5], ">f8")}


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_pickled_arrays_are_read(tmp_path, protocol):
    (tmp_path / "d.pkl").write_bytes(pickle.dumps([detection()], protocol))
    (scene,) = read_scenes(tmp_path / "d.pkl")
    assert [instance.box for instance in scene.instances] == [PERSON, HORSE]
    assert scene.interactions == [Interaction(0, "ride", 1, 0.5)]


def test_a_pickle_cannot_call_anything(tmp_path):
    class Calls:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content, cause in (([Calls()], "mkdir"), ([np.array([None])], "not of numbers")):
        (tmp_path / "d.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(HoikitError, match=cause):
            list(read_scenes(tmp_path / "d.pkl"))
    assert not (tmp_path / "made").exists()


def test_a_table_holds_no_formula(tmp_path):
    instances = [Instance(PERSON, "person"), Instance(HORSE, "@sum(a1)")]
    scene = Scene(str(tmp_path / "=a.jpg"), 9, 9, instances, [Interaction(0, "+1", 1)])
    write_scenes([scene], tmp_path / "a.csv")
    _, row = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert row[:3] == ["'=a.jpg", "'+1", "'@sum(a1)"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg;ride;horse;1,234;0;9;9;0;0;9;9;1", "person_x1: '1,234' could be decimals"),
        ("a.jpg;ride;horse;0;0;9;9;;;;;1", "object_x1: is empty"),
        ("a.jpg;;horse;0;0;9;9;0;0;9;9;1", "verb: is empty"),
        ("a.jpg;ride;horse;0;0;9;9;0;0;9;9;NaN", "score: nan"),
        ("a.jpg;ride;horse;0;0;nine;9;0;0;9;9;1", "person_x2: 'nine' is not a number"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, row, cause):
    xyxy = [f"{who}_{c}" for who in ("person", "object") for c in ("x1", "y1", "x2", "y2")]
    (tmp_path / "a.csv").write_text(";".join(["image;verb;object", *xyxy, "score\n"]) + row)
    with pytest.raises(HoikitError, match=rf"a\.jpg'.*{cause}"):
        list(read_scenes(tmp_path / "a.csv"))


def test_label_studio_drafts_become_labels_only_once_reviewed(tmp_path, caplog):
    instances, links = (
        RIDING[0],
        [Interaction(0, "ride", 1, 0.6), Interaction(0, "wave", None, 0.5)],
    )
    drafts = [Scene(str(tmp_path / f"{n}.jpg"), 96, 64, instances, links) for n in range(3)]
    write_scenes(drafts, path := tmp_path / "tasks.json", "label-studio")
    tasks = json.loads(path.read_text())
    result = json.loads(json.dumps(tasks[0]["predictions"][0]["result"]))
    result[-1]["labels"] = ["feed"]
    result[2]["value"] |= {"x": 50, "y": 0, "width": 25, "height": 75, "rotation": 90}
    tasks[0]["annotations"] = [
        {"result": [], "updated_at": "1"},
        {"result": result, "updated_at": "2"},
    ]
    tasks[1]["annotations"] = [{"result": [], "was_cancelled": True}]
    path.write_text(json.dumps(tasks, indent=2))
    (scene,) = read_scenes(path)
    assert str(scene) == "person wave\nperson feed horse" and "left out 2 tasks" in caplog.text
    assert scene.instances[1].box == (0, 0, 48, 24)

    write_scenes(drafts, tmp_path / "interface.xml")
    offered = ElementTree.parse(tmp_path / "interface.xml").findall("*/*")
    assert [(item.tag, item.get("value")) for item in offered] == [
        ("Label", "horse"), ("Label", "person"), ("Relation", "ride"), ("Choice", "wave"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1}]', "not a format"),
        ('{"images": [], "annotations": []}', "--coco"),
        ("[" * 100_000, "not valid JSON"),
        ('[{"action_name": "hold"}]', "role_name"),
        ("MATLAB 7.3 and then nothing", "not a MATLAB 5 file"),
        ("[" + " " * 200_000 + "]", "over the limit"),
    ],
    ids=range(6),
)
def test_an_unreadable_file_is_one_line(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(streams, "MAX_DOCUMENT_BYTES", 150_000)
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(HoikitError, match=rf"a\.json: .*{cause}"):
        list(read_scenes(tmp_path / "a.json"))


@pytest.mark.parametrize(
    "address",
    [
        "/data/local-files/?d=Users/me/project/cam2/a.png",
        "/data/local-files/?d=cam2%5Ca.png",
        "s3://bucket/2026/cam2/a.png",
    ],
)
def test_label_studio_addresses_lead_to_the_photo(tmp_path, address):
    for folder in ("cam1", "cam2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.png").touch()
    task = {"data": {"image": address}, "annotations": [{"result": []}]}
    (tmp_path / "export.json").write_text(json.dumps([task]))
    assert next(read_scenes(tmp_path / "export.json")).image == str(tmp_path / "cam2/a.png")


def test_a_name_that_two_splits_use_goes_to_the_files_own(tmp_path):
    for part in ("train", "val"):
        (tmp_path / "images" / part).mkdir(parents=True)
        (tmp_path / "images" / part / "1.jpg").touch()
    (tmp_path / "val.odgt").write_text('{"file_name":"1.jpg","width":9,"height":9,"gtboxes":[]}')
    assert next(read_scenes(tmp_path / "val.odgt")).image == str(tmp_path / "images/val/1.jpg")


def test_long_scenes_in_a_file_named_json(tmp_path):
    scenes = [Scene(str(tmp_path / name), 9, 9, RIDING[0], RIDING[1] * 3000) for name in "ab"]
    write_scenes(scenes, tmp_path / "a.json")
    assert list(read_scenes(tmp_path / "a.json")) == scenes


def coco(**relation):
    """Sparse ids, in no order, and the person is not the first category."""
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 96, "height": 64} for n in (40, 7)]
    boxes = [(900, 7, 0, [26, 18, 48, 32]), (5, 40, 0, [0, 0, 9, 9]), (0, 7, 31, [20, 12, 48, 34])]
    keys = "id", "image_id", "category_id", "bbox"
    return {
        "images": images,
        "categories": [{"id": 0, "name": "Horse"}, {"id": 31, "name": "person"}],
        "annotations": [dict(zip(keys, box, strict=True)) for box in boxes],
        "relation_categories": [{"id": 12, "name": "ride"}],
        "relations": [
            {"subject_id": 0, "object_id": 900, "category_id": 12} | relation,
            {"subject_id": 0, "object_id": None, "verb": "wave"},
        ],
    }


def test_coco_with_relations(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(coco()))
    idle, busy = read_scenes(tmp_path / "a.json")
    assert (idle.image, len(idle.instances), idle.interactions) == (str(tmp_path / "40.jpg"), 1, [])
    assert busy.instances == RIDING[0][::-1]
    assert busy.interactions == [Interaction(1, "ride", 0), Interaction(1, "wave", None)]


@pytest.mark.parametrize(
    ("field", "value"), [("subject_id", 1), ("object_id", 1), ("object_id", 5), ("category_id", 0)]
)
def test_a_dangling_coco_relation_is_named_by_image_and_field(tmp_path, field, value):
    (tmp_path / "a.json").write_text(json.dumps(coco(**{field: value})))
    with pytest.raises(
        HoikitError, match=rf"a\.json: image '7\.jpg': relations\.{field}: {value} "
    ):
        list(read_scenes(tmp_path / "a.json"))
