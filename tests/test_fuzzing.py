"""Seeded damage to one good file of each kind. A reader must give a result or one clear line."""

import json
import os
import pickle
import random

import numpy as np
import official
import pytest
import tiny
from test_formats import RIDING, coco

from hoikit import HoikitError, Interaction, Scene, Vocabulary, read_scenes, write_scenes
from hoikit.inference.box_files import BoxFile
from hoikit.language.words import WordSettings, open_words
from hoikit.media import read_photo
from hoikit.training.recipe import resolve

ROUNDS = 150
ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    1e308,
    float("nan"),
    "",
    "\0",
    "\ud800",
    "9",
    [],
    [[]],
    {},
    [0] * 5,
]
WRITTEN = {
    "scenes.jsonl": None,
    "scenes.jsonl.gz": None,
    "flat.csv": None,
    "tasks.json": "label-studio",
    "ppdm.json": "ppdm",
    "ppdm-detections.json": "ppdm-detections",
    "detections.json": "v-coco-detections",
    "detections.pkl": None,
    "detections.mat": None,
}


def torn(data, chance):
    start = chance.randrange(len(data))
    stop = start + chance.choice([0, 1, 1, 1, 4, 40, len(data)])
    piece = data[chance.randrange(len(data)) :][:20]
    return data[:start] + chance.choice([b"", chance.randbytes(1), piece, b"9" * 30]) + data[stop:]


def altered(value, chance):
    """One part of a JSON value is replaced, removed or repeated."""
    if not value or not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(ODD)
    value, key = (
        value.copy(),
        chance.choice(list(value if isinstance(value, dict) else range(len(value)))),
    )
    if (roll := chance.random()) < 0.08:
        del value[key]
    elif roll < 0.16 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = altered(value[key], chance)
    return value


def fuzz(path, read):
    good, chance, refused = path.read_bytes(), random.Random(path.name), 0
    read(path)
    for number in range(8 if path.suffix == ".mat" else ROUNDS):  # each of those starts a process
        if number % 3 and path.suffix in (".json", ".jsonl", ".odgt"):
            data = json.dumps(altered(json.loads(good), chance)).encode()
        elif number % 3 and path.suffix == ".pkl":
            data = pickle.dumps(altered(pickle.loads(good), chance))
        else:
            data = torn(good, chance)
        path.write_bytes(data)
        try:
            read(path)
        except HoikitError as error:
            assert "\n" not in str(error), data
            refused += 1
    assert refused


def read_and_store(path):
    """Whatever is accepted must also be storable."""
    write_scenes(list(read_scenes(path, part="train")), os.devnull)


@pytest.mark.parametrize("name", WRITTEN)
def test_the_formats_that_we_write(name, tmp_path):
    image = (
        "HICO_test2015_00000001.jpg" if name.endswith(".mat") else "COCO_val2014_000000000007.jpg"
    )
    link = Interaction(0, "ride", 1, 0.5)
    write_scenes(
        [Scene(str(tmp_path / image), 96, 64, RIDING[0], [link])], tmp_path / name, WRITTEN[name]
    )
    fuzz(tmp_path / name, read_and_store)


@pytest.mark.parametrize("download", [official.hico_det, official.v_coco])
def test_the_official_downloads(download, tmp_path):
    fuzz(download(tmp_path), read_and_store)


def test_a_matlab_file_that_crashes_scipy_is_an_error(tmp_path):
    from scipy.io import savemat

    savemat(path := tmp_path / "a.mat", {"all_boxes": np.ones((2, 2))})
    data = bytearray(path.read_bytes())
    data[-40] = 0  # the numbers' type, which SciPy looks up in a table without a check
    path.write_bytes(data)
    with pytest.raises(HoikitError, match=r"a\.mat: .*MATLAB"):
        list(read_scenes(path))


BOXES = [{"box": [1, 2, 30, 40], "tag": tag, "extra": {"ignore": 0}} for tag in ("person", "cup")]
LINKS = [{"subject_id": 0, "object_id": 1, "interaction": "hold"}]
ODGT = {"file_name": "a.jpg", "width": 96, "height": 64, "gtboxes": BOXES, "hoi": LINKS}


@pytest.mark.parametrize(("name", "content"), [("coco.json", coco()), ("a.odgt", ODGT)])
def test_the_formats_that_we_only_read(name, content, tmp_path):
    (tmp_path / name).write_text(json.dumps(content))
    fuzz(tmp_path / name, read_and_store)


def test_coco_boxes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(coco()))
    photo = read_photo(tiny.photo(0))
    fuzz(tmp_path / "a.json", lambda path: BoxFile(path, "1-90", None)("7.jpg", None, photo))


def test_a_vocabulary(tmp_path):
    (tmp_path / "a.csv").write_text('verb,object\nride,horse\n"sit on",dining table\nwave,\n')
    fuzz(tmp_path / "a.csv", Vocabulary.load)


def test_a_recipe(tmp_path):
    text = "model: duet\nseed: 3\nschedule:\n  rate: 1e-3\n  epochs: 2\nunseen: {verbs: [ride]}\n"
    (tmp_path / "a.yaml").write_text(text)
    fuzz(tmp_path / "a.yaml", lambda path: resolve(path, {}, 8))


@pytest.mark.parametrize("name", ["words.txt", "words.bin"])
def test_word_vectors(name, tmp_path):
    tiny.word_vectors(tmp_path / name, binary=name.endswith(".bin"))
    fuzz(tmp_path / name, lambda path: open_words(WordSettings(str(path))).embed([["horse"]]))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff", "a.webp", "a.gif"])
def test_photos(name, tmp_path):
    tiny.photo(0, (12, 8)).save(tmp_path / name)
    fuzz(tmp_path / name, read_photo)
