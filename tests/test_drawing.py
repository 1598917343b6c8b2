import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from hoikit import boxes
from hoikit.drawing import COLOURS
from hoikit.drawing.canvas import Canvas
from hoikit.drawing.layout import place_labels
from hoikit.drawing.pairs import ranked_pairs
from hoikit.errors import HoikitError
from hoikit.scene import Instance, Interaction, Scene

GREY = (90, 90, 90)
INSTANCES = [
    Instance((40, 40, 200, 440), "person"),
    Instance((440, 160, 600, 320), "horse"),
    Instance((240, 400, 320, 460), "dog"),
]


def scene_of(*interactions):
    return Scene("", 640, 480, INSTANCES, [Interaction(*fields) for fields in interactions])


def blank(size=(640, 480)):
    return Image.new("RGB", size, GREY)


def assert_apart_and_inside(places, size):
    for x1, y1, x2, y2 in places:
        assert 0 <= x1 < x2 <= size[0]
        assert 0 <= y1 < y2 <= size[1]
    for a, b in itertools.combinations(np.array(places), 2):
        assert boxes.intersection(a, b) == 0


@pytest.fixture
def painted(monkeypatch):
    """The (label, place) of every label that reaches the picture."""
    calls, paint = [], Canvas.label

    def record(canvas, label, place):
        calls.append((label, place))
        paint(canvas, label, place)

    monkeypatch.setattr(Canvas, "label", record)
    return calls


def two(values):
    return st.tuples(values, values)


@given(
    picture=two(st.integers(20, 1500)),
    labels=st.lists(st.tuples(two(st.integers(1, 150)), two(st.floats(-50, 1500))), max_size=12),
    gap=st.integers(0, 10),
)
def test_labels_keep_their_size_stay_inside_and_never_overlap(picture, labels, gap):
    sizes, anchors = [size for size, _ in labels], [anchor for _, anchor in labels]
    reserved = (0, 0, 20, 20)
    places = place_labels(sizes, anchors, picture, gap, [(10, 10, 90, 90)], [reserved])
    assert_apart_and_inside([*places, reserved], picture)
    assert [(x2 - x1, y2 - y1) for x1, y1, x2, y2 in places] == sizes[: len(places)]
    assert min(picture) < 1000 or len(places) == len(labels)


def test_a_label_sits_on_its_anchor_unless_that_hides_something():
    arguments = [(60, 20)], [(100, 100)], (300, 300), 2
    assert place_labels(*arguments) == [(70, 90, 130, 110)]
    face = np.array([85, 85, 115, 115])
    [place] = np.array(place_labels(*arguments, avoid=[face]))
    assert boxes.intersection(place, face) == 0
    assert np.linalg.norm(boxes.centre(place) - 100) < 35


def test_each_pair_has_one_label_with_its_verbs_best_first(painted):
    scene = scene_of(
        (0, "hold", 1, 0.5), (0, "walk", 2, 0.7), (0, "ride", 1, 0.93), (0, "smile", None, None)
    )
    scene.draw(blank())
    assert [(label.rows, label.footer) for label, _ in painted] == [
        ([("smile", "")], ""),
        ([("ride", "0.93"), ("hold", "0.50")], "horse"),
        ([("walk", "0.70")], "dog"),
    ]
    assert len({label.colour for label, _ in painted}) == 3


def test_verbs_past_the_cap_are_counted_and_repeats_are_merged():
    [pair] = ranked_pairs(scene_of(*[(0, f"v{n % 9}", 1, n / 100) for n in range(18)]))
    assert pair.rows() == [("v8", "0.17"), ("v7", "0.16"), ("v6", "0.15"), ("+6 more", "")]


@pytest.mark.parametrize("size", [(300, 225), (640, 480), (4000, 3000)])
def test_boxes_link_and_label_follow_the_size_of_the_image(size, painted):
    image = blank(size)
    picture = scene_of((0, "ride", 1, 0.9)).draw(image)
    scale, colour = size[0] / 640, ImageColor.getrgb(COLOURS[0])

    def at(x, y):
        return picture.getpixel((round(x * scale), round(y * scale)))

    assert at(41, 400) == (255, 255, 255)
    assert at(441, 300) == colour
    assert at(420, 240) == pytest.approx(colour, abs=40)
    assert at(241, 430) == GREY  # the dog takes no part
    [(_, (_, top, _, bottom))] = painted
    assert max(24, size[1] / 20) < bottom - top < size[1] / 6
    assert image.getcolors() == [(size[0] * size[1], GREY)]


@pytest.mark.parametrize("size", [(300, 200), (1280, 960)])
def test_a_crowd_shows_its_best_pairs_and_counts_the_rest(size, painted):
    random = np.random.default_rng(0)
    xyxy = random.uniform(-20, 460, (100, 2))
    people = [Instance((x, y, x + 60, y + 90), "person") for x, y in xyxy]
    links = [Interaction(n // 100, "talk to " * 9, n % 100, n / 5000) for n in range(5000)]
    Scene("", 640, 480, people, links).draw(blank(size))
    *shown, (note, _) = painted
    assert 1 <= len(shown) <= len(COLOURS)
    assert {label.rows[0][1] for label, _ in shown} == {"1.00"}
    assert note.rows == [(f"+{5000 - len(shown)} more", "")]
    assert_apart_and_inside([place for _, place in painted], size)


def test_an_empty_scene_gives_a_copy_of_the_photo():
    image = blank()
    picture = scene_of().draw(image)
    assert picture is not image
    assert picture.tobytes() == image.tobytes()


@pytest.mark.parametrize("size", [(1, 1), (30, 30), (2, 900), (900, 2)])
def test_no_label_is_painted_where_none_fits(size, painted):
    assert scene_of((0, "ride", 1, 0.9)).draw(blank(size)).size == size
    assert painted == []


def test_empty_and_outlying_boxes_are_drawn(painted):
    instances = [Instance((5, 5, 5, 5), "person"), Instance((-1e9, 700, 1e9, 900), "kite")]
    Scene("", 640, 480, instances, [Interaction(0, "fly", 1)]).draw(blank())
    [(_, place)] = painted
    assert_apart_and_inside([place], (640, 480))


def test_a_scene_draws_on_its_file_or_its_attached_pixels(tmp_path):
    scene = scene_of((0, "ride", 1, 0.9))
    with pytest.raises(HoikitError, match="no image"):
        scene.draw()
    scene.image = str(tmp_path / "a.png")
    blank().save(scene.image)
    from_file = scene.draw()
    scene.image = ""
    assert scene.attach(np.asarray(blank())).draw().tobytes() == from_file.tobytes()


def test_accented_letters_are_drawn_plain():
    accented, plain = (scene_of((0, verb, 1, 0.9)).draw(blank()) for verb in ("sauté", "saute"))
    assert accented.tobytes() == plain.tobytes()
