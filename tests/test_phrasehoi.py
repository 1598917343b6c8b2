import math
from collections import Counter

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from safetensors.numpy import load_file
from scipy.special import logit

import hoikit
from hoikit import HoikitError, Vocabulary
from hoikit.language.composition import Composer, CompositionSettings, find_neighbours
from hoikit.language.phrase_vectors import PhraseEncoder, PhraseSettings
from hoikit.language.words import WordSettings, open_words
from hoikit.models.detectors import sets
from hoikit.models.folder import read_config
from hoikit.models.phrasehoi import loss
from hoikit.models.phrasehoi.config import LossSettings
from hoikit.models.phrasehoi.predictor import Decoder
from hoikit.training.augment import AugmentSettings, draw_transform
from hoikit.training.recipe import resolve
from hoikit.training.sources import read_sources


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    path = tmp_path_factory.mktemp("words") / "words.txt"
    return WordSettings(str(path)), tiny.word_vectors(path)


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_phrases_are_three_unit_vectors_with_the_mean_for_a_compound(words):
    settings, v = words
    compound, alone = PhraseEncoder(settings, PhraseSettings())(
        [("ride with", "cup"), ("stand", None)]
    )
    parts = [unit(v["human"]), unit(v["ride"] + v["with"]), unit(v["cup"])]
    np.testing.assert_allclose(compound, np.concatenate(parts), atol=1e-6)
    np.testing.assert_allclose(alone, [*parts[0], *unit(v["stand"]), *[0] * 8], atol=1e-6)


def test_language_model_and_random_phrases(words, tiny_bert):
    phrases = [("ride", "horse"), ("ride", "cup")]
    states = open_words(WordSettings(str(tiny_bert))).embed([["human", "ride", "horse"]])[0]
    encoded = PhraseEncoder(words[0], PhraseSettings("language-model", str(tiny_bert)))(phrases)
    np.testing.assert_allclose(unit(encoded[0]), unit(states[-1]), atol=1e-5)
    first, second = PhraseEncoder(words[0], PhraseSettings("random"))(phrases)
    assert first.shape == (900,) and first @ second == pytest.approx(2, abs=0.2)


def test_composition_swaps_in_near_words_at_the_stated_rates(words):
    space, classes = (
        open_words(words[0]),
        Vocabulary([("ride", "horse"), ("hold", "cup"), ("hold", "mug")]),
    )
    composer = Composer(classes, space, CompositionSettings(similarity=0.9))
    near = {name: {word for word, _ in found} for name, found in composer.neighbours.items()}
    assert (near["ride"], near["horse"], near["cup"]) == ({"rides", "riding"}, {"pony"}, set())
    random = np.random.default_rng(0)
    drawn = Counter(composer.compose(("ride", "horse"), random) for _ in range(5000))
    assert set(drawn) == set(composer.variants(("ride", "horse")))
    for phrase, chance in {
        ("ride", "horse"): 0.16,
        ("rides", "horse"): 0.32,
        ("ride", "pony"): 0.04,
    }.items():
        assert drawn[phrase] / 5000 == pytest.approx(chance, abs=0.02)
    assert len(find_neighbours(["ride"], space, CompositionSettings(1, 0.9))["ride"]) == 1
    assert find_neighbours(["ride"], space, CompositionSettings(10, 1.0)) == {"ride": []}


def test_the_words_command(cli, words):
    lines = cli(
        "words", "Ride", "horse", "--words", words[0].source, "--similarity", 0.9
    ).stdout.splitlines()
    assert (
        "rides 0.9" in lines[0]
        and "pony" in lines[1]
        and {"human rides horse", "human riding horse"} & {*lines[2:]}
    )


box = st.tuples(*[st.floats(0.2, 0.8)] * 2, *[st.floats(0.05, 0.4)] * 2)


@given(box, box)
def test_box_distance_equals_torchvisions(a, b):
    from torchvision.ops import box_convert, generalized_box_iou

    a, b = torch.tensor([a]), torch.tensor([b])
    giou = generalized_box_iou(*(box_convert(x, "cxcywh", "xyxy") for x in (a, b)))
    expected = 5 * (a - b).abs().sum().item() + 2 * (1 - giou.item())
    assert sets.box_distance(a, b).item() == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=7), st.booleans())
def test_the_triplet_loss_equals_a_loop_over_anchors(classes, balanced):
    torch.manual_seed(len(classes))
    found, table = torch.randn(2, len(classes), 5), torch.randn(4, 5)
    expected = 0
    for layer in found.numpy():
        by_class = {}
        for row, name in enumerate(classes):
            distances = [
                np.linalg.norm(unit(layer[row]) - unit(x)) for x in [*layer, table[name].numpy()]
            ]
            own = [distances[n] for n, c in enumerate(classes) if c == name and n != row]
            rivals = [distances[n] for n, c in enumerate(classes) if c != name]
            value = max(max(own or distances[-1:]) - min(rivals) + 0.5, 0) if rivals else 0
            by_class.setdefault(name if balanced else 0, []).append(value)
        expected += np.mean([np.mean(values) for values in by_class.values()])
    actual = loss.triplet_loss(found, torch.tensor(classes), table, 0.5, balanced)
    assert actual.item() == pytest.approx(expected, abs=1e-4)


def test_the_distillation_losses():
    found, wanted = torch.tensor([[[0.0, 2.0]]]), torch.tensor([[1.0, 1.0]])
    gap = 2 * (2 / 3) ** 0.5  # between the two logits, at unit variance
    kl = sum(0.5 * math.log(0.5 * (1 + math.exp(each))) for each in (gap, -gap))
    for kind, expected in {"l1": 2, "mse": 2, "kl": kl, "cosine": 1 - 0.5**0.5}.items():
        assert loss.distillation(found, wanted, kind).item() == pytest.approx(expected)


def test_equation_1_on_two_queries_and_an_action_without_an_object():
    """Query 1 has the human's box exactly, so it is matched; its object box must not count."""
    outputs = {
        "human_class": torch.tensor([[0.0, 0], [math.log(3), 0]]),
        "object_class": torch.zeros(2, 4),
        "verb_class": torch.zeros(2, 2),
        "human_box": torch.tensor([[2.0] * 4, [0.0] * 4]),
        "object_box": torch.tensor([[0.0] * 4, [3.0] * 4]),
        "phrase": torch.tensor([[9.0, 9], [1, 3]]),
    }
    zero, phrase = torch.zeros(1, 1, dtype=torch.int64), torch.tensor([[[0.0, 1]]])
    targets = loss.Targets(
        torch.full((1, 1, 2, 4), 0.5), zero + 2, zero, zero, zero.float(), phrase, torch.tensor([1])
    )
    layers = {name: value.expand(3, 1, -1, -1) for name, value in outputs.items()}
    terms = loss.losses(layers, targets, phrase[0], LossSettings(), 0.02)
    expected = {
        "human_class": (math.log(4 / 3) + 0.02 * math.log(2)) / 1.02,
        "object_class": math.log(4),
        "verb_class": 2 * math.log(2),
        "boxes": 0,
        "distillation": 0.1 * 3,
        "triplet": 0,
    }
    assert {name: term.item() / 3 for name, term in terms.items()} == pytest.approx(
        expected, abs=1e-6
    )


def test_equation_4_and_triplet_nms(trained):
    config = read_config(trained("phrasehoi"))  # objects: cup, horse; verbs: hold, ride
    vocabulary = Vocabulary([("ride", "horse"), ("hold", "horse"), ("hold", None)])
    people = np.log([[0.9, 0.1], [0.8, 0.2], [0.5, 0.5], [0.5, 0.5]])
    places = np.zeros((4, 4)), np.float32([[0] * 4, [0] * 4, [2, 2, -2, -2], [0] * 4])
    objects = np.log([[0.1, 0.6, 0.1, 0.2]] * 3 + [[0.1, 0.1, 0.7, 0.1]])
    verbs = np.log([[0.1, 0.5, 0.4], [0.7, 0.2, 0.1], [0.01, 0.4, 0.59], [0.2, 0.7, 0.1]])
    decode = Decoder(config, vocabulary, np.eye(3))
    assert str(decode([people, *places, objects, verbs], 9, 9).scene("", 9, 9, 0.01)).split(
        "\n"
    ) == [
        "person hold horse 0.34",  # query 1, which beats its twin, query 0
        "person ride horse 0.27",  # query 0
        "person ride horse 0.12",  # the same person with another horse
        "person hold 0.07",
    ]
    decode = Decoder(replace(config, branch="phrase"), Vocabulary([("ride", "horse")]), np.eye(2))
    phrases = np.float32([[4, 3], [1, 0], [0, 1], [-2, -3]])
    assert str(decode([people, *places, phrases], 9, 9).scene("", 9, 9)) == "person ride horse 0.80"


def test_a_rough_human_box_snaps_to_the_person_that_it_overlaps(trained):
    config = read_config(trained("phrasehoi"))
    shape = replace(config.shape, objects=("horse", "person"))
    config = replace(config, shape=shape, decode=replace(config.decode, snap=0.1))
    humans = np.float32([[0.3, 0.5, 0.3, 0.6], [0.9, 0.1, 0.1, 0.1], [0.5] * 4])
    objs = np.float32([[0.6, 0.6, 0.4, 0.4], [0.8, 0.8, 0.2, 0.2], [0.25, 0.5, 0.3, 0.8]])
    people = np.log([[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]])
    # The last query is background, but would be a person if it were anything.
    objects = np.log([[0.8, 0.05, 0.05, 0.1]] * 2 + [[0.001, 0.05, 0.001, 0.948]])
    outputs = people, logit(humans), logit(objs), objects, np.log([[0.1, 0.8, 0.1]] * 3)
    scene = Decoder(config, Vocabulary([("ride", "horse")]), np.eye(1))(outputs, 100, 100).scene
    found = [triplet.person.box for triplet in scene("", 100, 100).resolved()]
    assert found == [(10, 10, 40, 90), (85, 5, 95, 15)]


@given(st.integers(0, 10**6))
def test_augmentation_moves_boxes_with_their_pixels(seed):
    from PIL import Image

    photo, xyxy = Image.new("RGB", (640, 480)), np.array([[[0.1, 0.5, 0.4, 0.9]]])
    photo.paste("white", (64, 240, 256, 432))
    settings = AugmentSettings(crop=0.8, colour=0, short_sides=(96, 128), long_side=160)
    transform = draw_transform(settings, photo.size, xyxy, np.random.default_rng(seed))
    (moved,), visible = transform.boxes(xyxy)
    assert visible.all() and max(transform.size) <= 160
    share = (transform.photo(photo)[0, ..., 0] / 255).mean()
    assert share == pytest.approx(np.prod(moved[0, 2:] - moved[0, :2]), abs=0.01)
    x, y = (moved[0, :2] + moved[0, 2:]) / 2 * transform.size
    assert share < 0.02 or transform.photo(photo)[0, int(y), int(x), 0] > 200


def make_job(small, labels, **changes):
    job_class, recipe = resolve("phrasehoi", small["phrasehoi"] | changes, 8)
    return job_class.create(recipe, read_sources([labels]), "torch-cpu")


def batch_of(job, indices):
    randoms = [np.random.default_rng(index) for index in indices]
    return torch.utils.data.default_convert(job.collate(np.array(indices), randoms))


@pytest.mark.parametrize("views", [0, 2])
@pytest.mark.parametrize("branches", ["both", "phrase"])
def test_empty_images_and_a_single_class_have_a_finite_loss(small, labels, views, branches):
    job = make_job(small, labels, cached_views=views, branches=branches)
    for scene in job.scenes:
        del scene.interactions[1:]
    for indices in ([7, 7], [0, 1, 7]):
        job.network.zero_grad()
        sum(job.losses(batch_of(job, indices)).values()).backward()
        trained = [weight for weight in job.network.parameters() if weight.requires_grad]
        assert all(weight.grad.isfinite().all() for weight in trained)


def test_padding_and_caching_change_no_output(small, labels):
    cached, live = (make_job(small, labels, cached_views=views) for views in (1, 0))
    live.recipe = type(live.recipe)(augment=AugmentSettings(0, 0, 0, (64,)))
    (memory, positions, _), _ = batch_of(cached, [0])
    junk = torch.randn(1, 3, memory.shape[2])
    mask = torch.tensor([0.0] * memory.shape[1] + [-1e4] * 3).view(1, 1, 1, -1)
    padded = torch.cat([memory, junk], 1), torch.cat([positions, junk], 1), mask
    expected = live.network.eval()(*batch_of(live, [0])[0])["verb_class"]
    torch.testing.assert_close(
        cached.network.eval()(*padded)["verb_class"], expected, atol=0.02, rtol=0
    )


def test_both_branches_learn_and_either_can_go(small, labels, tmp_path):
    changes = small["phrasehoi"] | {"cached_views": 1, "schedule.rate": 3e-3}
    changes |= {"schedule.checkpoint_every": 1000, "schedule.warmup_steps": 0}
    hoikit.train(
        "phrasehoi",
        data=labels,
        output=tmp_path / "both",
        settings=changes,
        epochs=80,
        device="torch-cpu",
    )
    for branch in ("hoi", "phrase"):
        detector = hoikit.load(tmp_path / "both", branch=branch, threshold=0, device="torch-cpu")
        assert hoikit.evaluate(labels, detector.stream(labels))["mean"] > 70

    # The look-up table takes a new phrase, here the nearest one to nothing that was trained.
    new = Vocabulary([("feed", "pony")])
    assert detector.detect(tiny.photo(0), vocabulary=detector.vocabulary | new).interactions
    with pytest.raises(HoikitError, match=r"no output for 'feed pony'.*--branch phrase"):
        hoikit.load(tmp_path / "both").detect(tiny.photo(0), vocabulary=new)

    changes |= {"keep": "phrase"}
    hoikit.train("phrasehoi", data=labels, output=tmp_path / "one", settings=changes, epochs=1)
    assert not any("verb_class" in name for name in load_file(tmp_path / "one/model.safetensors"))
    assert hoikit.load(tmp_path / "one", threshold=0).detect(tiny.photo(0)).interactions
    with pytest.raises(HoikitError, match="has only its phrase branch"):
        hoikit.load(tmp_path / "one", branch="hoi")
