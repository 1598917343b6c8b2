import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoikit import boxes

spans = st.tuples(st.integers(-6, 12), st.integers(-6, 12)).map(sorted)
box = st.builds(lambda x, y: np.array([x[0], y[0], x[1], y[1]], float), spans, spans)
stack = st.lists(box, max_size=5).map(lambda items: np.array(items).reshape(-1, 4))


def pixels(item):
    x1, y1, x2, y2 = item.astype(int)
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


@given(box, box)
def test_overlaps_agree_with_counting_pixels(a, b):
    shared, covered = len(pixels(a) & pixels(b)), len(pixels(a) | pixels(b))
    assert boxes.area(a) == len(pixels(a))
    assert boxes.intersection(a, b) == shared
    assert boxes.iou(a, b) == (shared / covered if covered else 0)


@given(stack, stack)
def test_iou_broadcasts_to_every_combination(a, b):
    table = boxes.iou(a[:, None], b[None])
    assert table.shape == (len(a), len(b))
    assert table.tolist() == [[boxes.iou(one, other) for other in b] for one in a]


@given(box, box, box, box)
def test_pair_iou_is_the_worse_of_the_two(a, b, c, d):
    value = boxes.pair_iou(np.stack([a, b]), np.stack([c, d]))
    assert value == min(boxes.iou(a, c), boxes.iou(b, d))


@given(box, box)
def test_union_is_the_tightest_box_around_both(a, b):
    xs, ys = [*a[::2], *b[::2]], [*a[1::2], *b[1::2]]
    assert boxes.union(a, b).tolist() == [min(xs), min(ys), max(xs), max(ys)]


@given(stack)
def test_centre_form_round_trips(a):
    assert np.array_equal(boxes.from_centre(np.hstack([boxes.centre(a), boxes.size(a)])), a)


@given(stack)
def test_mirroring_reflects_centres_and_keeps_sizes(a):
    flipped = boxes.mirror(a, 20)
    assert np.array_equal(boxes.size(flipped), boxes.size(a))
    assert np.array_equal(boxes.centre(flipped), boxes.centre(a) * [-1, 1] + [20, 0])


@pytest.mark.filterwarnings("error")
def test_an_inverted_box_is_empty():
    inverted = np.array([5.0, 5, 1, 1])
    assert boxes.area(inverted) == 0
    assert boxes.iou(inverted, inverted) == 0


@given(st.lists(st.tuples(box, st.integers(0, 3)), max_size=8))
def test_suppression_keeps_exactly_those_with_no_better_kept_duplicate(items):
    xyxy = np.array([item for item, _ in items]).reshape(-1, 4)
    scores = np.array([score for _, score in items], float)
    duplicates = boxes.iou(xyxy[:, None], xyxy[None]) > 0.2
    kept = boxes.suppress(duplicates, scores).tolist()
    place = [(-score, index) for index, score in enumerate(scores)]
    assert kept == sorted(kept, key=place.__getitem__)
    for index in range(len(items)):
        beaten = any(duplicates[other, index] and place[other] < place[index] for other in kept)
        assert (index in kept) != beaten
