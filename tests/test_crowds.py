"""Crowds and panoramas: nobody is dropped without a word."""

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hoikit
from hoikit import HoikitError, Instance, boxes
from hoikit.inference.panoramas import tiled, windows
from hoikit.media import read_photo
from hoikit.models.duet.config import FeatureSettings
from hoikit.models.duet.features import pair_up
from hoikit.models.prediction import Prediction
from hoikit.models.soft_nms import parallel_soft_nms


def random_boxes(seed, count):
    return np.sort(np.random.default_rng(seed).uniform(0, 99, (count, 2, 2)), 1).reshape(-1, 4)


@given(st.integers(0, 12), st.integers(0, 20))
def test_a_small_scene_keeps_every_pair(people, objects):
    labels = np.array(["person"] * people + ["cup"] * objects, str)
    pairs = pair_up(random_boxes(people, len(labels)), labels, FeatureSettings())
    assert pairs.tolist() == [[p, o] for p in range(people) for o in range(len(labels)) if o != p]


def test_in_a_crowd_everyone_is_paired_with_the_nearest(trained):
    people = [Instance((10 * n, 0, 10 * n + 5, 20), "person") for n in range(60)]
    cups = [Instance((10 * n + 4, 5, 10 * n + 7, 9), "cup", 1 - n / 100) for n in range(60)]
    detector = hoikit.load(trained("duet"), threshold=0, phrases="hold cup")
    scene = detector.detect(tiny.photo(0, (600, 300)), boxes=people + cups)
    pairs = {(round(t.person.box[0] / 10), int(t.object.box[0] / 10)) for t in scene.triplets()}
    assert pairs >= {(n, n) for n in range(60)} and len(pairs) == 60 * 20
    with pytest.raises(HoikitError, match="1,020 people in one image are over the limit"):
        detector.detect(tiny.photo(0, (600, 300)), boxes=people * 17)


@given(st.integers(0, 999))
def test_parallel_soft_nms_equals_a_plain_loop(seed):
    labels, random = np.array(["person"] * 4 + ["cup"] * 3), np.random.default_rng(seed)
    pairs = pair_up(xyxy := random_boxes(seed, 7), labels, FeatureSettings())
    scores = (random.random((len(pairs), 3)) - 0.3).clip(min=0)
    expected = [
        [
            s * (1 - boxes.pair_iou(pair, xyxy[pairs[c > s]]).max(initial=0))
            for s, c in zip(row, scores.T, strict=True)
        ]
        for pair, row in zip(xyxy[pairs], scores, strict=True)
    ]
    np.testing.assert_allclose(parallel_soft_nms(scores, xyxy, pairs), expected)


@given(st.integers(1, 70_000), st.integers(1, 3000))
def test_tiles_cover_the_photo_and_are_few(width, height):
    whole, *tiles = windows(width, height)
    assert whole == (0, 0, width, height) and len(tiles) <= 24
    if tiles:
        assert (*tiles[0][:2], *tiles[-1][2:]) == whole
        assert boxes.intersection(np.array(tiles[1:]), np.array(tiles[:-1])).all()


@pytest.mark.parametrize("upright", [False, True])
def test_each_person_in_a_panorama_is_found_once_and_whole(upright):
    """The stand-in model sees each shade as a person, except in a view that is too long."""
    pixels, truth = np.zeros((100, 900), np.uint8), []
    for shade, left in enumerate(range(5, 870, 47), 1):
        pixels[20:90, left : left + 30] = shade
        truth.append((20, left, 90, left + 30) if upright else (left, 20, left + 30, 90))

    def predict(photo):
        seen = np.asarray(photo.pixels)[..., 0] * (max(photo.width, photo.height) < 300)
        places = [np.argwhere(seen == shade)[:, ::-1] for shade in np.unique(seen)[1:]]
        xyxy = np.reshape([[*p.min(0), *p.max(0) + 1] for p in places], (-1, 4))
        rows, ones = np.arange(len(places)), np.ones(len(places))
        pairs = np.column_stack([rows, np.full_like(rows, -1)])
        return Prediction(
            xyxy, np.full(len(rows), "person"), ones, pairs, np.full(len(rows), "run"), ones
        )

    scene = tiled(predict, read_photo(pixels.T if upright else pixels)).scene("", 0, 0)
    assert sorted(triplet.person.box for triplet in scene.resolved()) == truth


def test_search_looks_at_a_panoramas_tiles(trained, tmp_path):
    panorama = Image.new("RGB", (576, 64))
    for number in range(6):
        panorama.paste(tiny.photo(number), (96 * number, 0))
    panorama.save(tmp_path / "a.png")
    detector = hoikit.load(trained("duet"), threshold=0)
    for phrase in ("ride horse", "feed horse"):
        (found,) = hoikit.search(phrase, tmp_path, model=detector)
        assert found.width == 576 and found.instances[0].box[2] <= 576
