"""Miniature datasets, laid out as the official downloads unpack."""

import json

import numpy as np
import tiny
from scipy.io import savemat

from hoikit import tables

PERSON, THING = (21, 13, 68, 46), (27, 19, 74, 50)  # 1-based and inclusive


def _structs(rows, *fields):
    array = np.zeros((1, len(rows)), [(field, object) for field in fields])
    for column, row in enumerate(rows):
        array[0, column] = tuple(row)
    return array


def hico_det(folder, classes=(("ride", "horse"), ("hold", "horse"), ("hold", "cup"))):
    """Image n has class n, and an invisible entry. The last of each part has only that."""

    def boxes(x1, y1, x2, y2):
        return _structs([np.uint8([x1, x2, y1, y2])], "x1", "x2", "y1", "y2")

    parts, none = {}, np.zeros((0, 0))
    for part in ("train", "test"):
        (folder / "images" / f"{part}2015").mkdir(parents=True)
        images = []
        for number, name in enumerate([*classes, None], 1):
            file = f"HICO_{part}2015_{number:08d}.jpg"
            tiny.photo(number + 50 * (part == "test")).save(
                folder / "images" / f"{part}2015" / file
            )
            entries = [(1, none, none, none, 1)]
            if name:
                kind = tables.hico_classes().index(name) + 1
                entries.append((kind, boxes(*PERSON), boxes(*THING), np.uint8([[1, 1]]), 0))
            size = _structs([(96, 64, 3)], "width", "height", "depth")
            hoi = _structs(entries, "id", "bboxhuman", "bboxobject", "connection", "invis")
            images.append((file, size, hoi))
        parts[f"bbox_{part}"] = _structs(images, "filename", "size", "hoi")
    savemat(folder / "anno_bbox.mat", parts)
    return folder / "anno_bbox.mat"


def v_coco(folder, count=4):
    """Everyone rides a horse, stands, and holds something unseen, beside an unlabelled person."""
    (folder / "data" / "vcoco").mkdir(parents=True)
    (folder / "coco" / "images" / "train2014").mkdir(parents=True)
    ids, images, annotations = list(range(1, count + 1)), [], []
    for number in ids:
        name = f"COCO_train2014_{number:012d}.jpg"
        tiny.photo(number).save(folder / "coco" / "images" / "train2014" / name)
        images.append({"id": number, "file_name": name, "width": 96, "height": 64})
        found = [
            (1, [20, 12, 48, 34]),
            (19, [26, 18, 48, 32]),
            (1, [80, 0, 30, 20]),
            (1, [0, 0, 1, 9]),
        ]
        annotations += [
            {"id": 10 * number + n, "image_id": number, "category_id": kind, "bbox": box, "area": 9}
            for n, (kind, box) in enumerate(found)
        ]
    people, actions = [10 * number for number in ids], []
    for action, roles in tables.vcoco_actions().items():
        objs = [person + 1 if action == "ride" else 0 for _ in roles for person in people]
        label = [int(action in ("ride", "stand", "hold"))] * count
        actions.append(
            {"action_name": action, "role_name": ["agent", *roles], "image_id": ids}
            | {"ann_id": people, "label": label, "role_object_id": people + objs}
        )
    coco = {"images": images, "annotations": annotations}
    (folder / "data" / "instances_vcoco_all_2014.json").write_text(json.dumps(coco))
    (folder / "data" / "vcoco" / "vcoco_trainval.json").write_text(json.dumps(actions))
    return folder / "data" / "vcoco" / "vcoco_trainval.json"
