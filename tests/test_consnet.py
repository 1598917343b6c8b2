"""Each equation of ConsNet against a small case worked out by hand, and what must never leak."""

import math
import shutil

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hoikit
from hoikit import HoikitError, Instance, Interaction, Vocabulary
from hoikit.language import consistency
from hoikit.language.consistency import GraphSettings, Node
from hoikit.language.words import WordSettings, open_words
from hoikit.models.consnet import candidates, loss
from hoikit.models.consnet.candidates import Candidates
from hoikit.models.consnet.config import CandidateSettings, SemanticSettings, VisualSettings
from hoikit.models.consnet.predictor import open_graph, score
from hoikit.models.consnet.samples import Annotations, choose_samples
from hoikit.models.consnet.semantic import SemanticNetwork, attention_layer
from hoikit.models.consnet.visual import VisualNetwork
from hoikit.models.detectors.roi import mean_roi_align
from hoikit.models.folder import read_config
from hoikit.models.soft_nms import linear_soft_nms
from hoikit.training.jobs.consnet import ConsNetJob, ConsNetRecipe
from hoikit.training.recipe import apply, read_changes
from hoikit.training.sources import read_sources


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


class Fixed(torch.nn.Module):
    def __init__(self, embedding, interactiveness):
        super().__init__()
        self.outputs = torch.tensor([embedding]), torch.tensor([[interactiveness]])

    def forward(self, *_):
        return self.outputs


def test_equations_1_and_3_add_four_levels():
    network = VisualNetwork(2, VisualSettings(embed_dim=8))
    network.human, network.object = Fixed([3.0, 4.0], 0.5), Fixed([0.0, 2.0], -1.0)
    network.action, network.interaction = Fixed([1.0, 0.0], 2.0), Fixed([-5.0, 0.0], 0.25)
    templates = torch.tensor([[[7.0, 0], [0, 1], [3, 4], [1, 0]]])
    logits, interactive = network(torch.ones(1, 2), torch.ones(1, 2), torch.ones(1, 8), templates)
    assert logits.item() == pytest.approx(10 * (0.6 + 1 + 0.6 - 1))
    assert interactive.item() == 1.75


def test_equation_2_and_non_interactive_suppression(trained):
    xyxy = np.float32([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    scores = np.float32([[0.9, 0, 0], [0, 0.5, 0.3], [0, 1, 0]])
    found = Candidates(xyxy, np.array([0, 1, 1]), scores, np.zeros((3, 1)))
    vocabulary = Vocabulary([("ride", "horse"), ("hold", "cup"), ("stand", None)])

    def network(*_):  # the pairs are 0-1, 0-2 and 0 alone; sigmoid(-5) is under 0.01
        return np.float32([[1, 2, 9], [9, 9, 9], [9, 9, 0]]), np.float32([0.5, -5, 0])

    config = read_config(trained("consnet"))
    prediction = score(network, found, tiny.LABELS, vocabulary, np.zeros((3, 4, 1)), config)
    triplets = prediction.scene("", 50, 10).resolved()
    assert {(t.verb, t.object and t.object.label): t.score for t in triplets} == pytest.approx(
        {
            ("ride", "horse"): sigmoid(1) * sigmoid(0.5) * 0.9 * 0.5,
            ("hold", "cup"): sigmoid(2) * sigmoid(0.5) * 0.9 * 0.3,
            ("stand", None): 0.5 * 0.5 * 0.9,
        },
        rel=1e-4,
    )


def test_equation_4():
    pair = np.float32([[[10, 20, 14, 29], [12, 24, 19, 39]]])  # the union is 10 x 20, counting ends
    layout = candidates.spatial_configuration(pair, "area")
    np.testing.assert_allclose(200 * layout, [[0, 4, 0, 9, 2, 9, 4, 19]], rtol=1e-6)


def test_equations_5_and_6_say_what_each_block_sees():
    network = VisualNetwork(4, VisualSettings(embed_dim=64)).eval()
    inputs = [torch.rand(3, width, requires_grad=True) for width in (4, 4, 8)]
    for level, expected in enumerate(["h", "o", "hos", "hos"]):
        templates = torch.zeros(1, 4, 64)
        templates[0, level] = torch.randn(64)
        gradients = torch.autograd.grad(network(*inputs, templates)[0].sum(), inputs)
        assert "".join(n for n, g in zip("hos", gradients, strict=True) if g.any()) == expected


def test_the_papers_sizes():
    def millions(network):
        return sum(weight.numel() for weight in network.parameters()) / 1e6

    with torch.device("meta"):
        assert millions(VisualNetwork(1024, VisualSettings())) == pytest.approx(13.4, abs=0.1)
        semantic = SemanticNetwork((798, 1024), 1024, SemanticSettings())
    # The release has a residual for each of the last layer's four heads, which average to our one.
    assert millions(semantic) + 3 * 4.096 * 1.024 == pytest.approx(75.5, abs=0.1)
    assert len(consistency.list_nodes(Vocabulary.load("hico-det"))) == 798


def test_equations_7_and_8():
    words, looks = np.float32([[1, 0], [3, 4], [0, 2]]), np.float32([[0, 2], [12, 5], [0, 0]])
    joint = np.array([[0, 0.6, 0.5, 0], [0.6 * 12 / 13, 0.6 * 5 / 13, 0.3, 0.4]])
    alike = consistency.consistency(words, looks, GraphSettings())
    assert alike[0, 1] == pytest.approx(joint[0] @ joint[1] / np.linalg.norm(joint, axis=1).prod())
    assert alike[1, 2] == pytest.approx(0.8)  # the third was never seen: words alone


@pytest.mark.parametrize("last", [False, True])
def test_equations_9_and_10(last):
    torch.manual_seed(0)
    layer, states = attention_layer(3, 4, 2, last).requires_grad_(False), torch.randn(3, 3)
    layer.lin.weight.normal_()
    linked = {0: [0, 1], 1: [0, 1, 2], 2: [1, 2]}
    edges = torch.tensor([(j, i) for i in linked for j in linked[i]]).T
    for node, others in linked.items():
        heads = []
        for head, weight in enumerate(layer.lin.weight.chunk(2)):
            own, theirs = weight @ states[node], states[others] @ weight.T
            logits = own @ layer.att_dst[0, head] + theirs @ layer.att_src[0, head]
            heads.append(torch.where(logits > 0, logits, 0.2 * logits).softmax(0) @ theirs)
        expected = (sum(heads) / 2 if last else torch.cat(heads)) + layer.res(states[node])
        torch.testing.assert_close(layer(states, edges)[node], expected)


def test_equations_11_and_12():
    logits = torch.tensor([2.0, -1.0])
    expected = -(math.log(sigmoid(2)) + math.log(1 - sigmoid(-1))) / 2
    assert loss.interactiveness_loss(logits, torch.tensor([True, False])) == pytest.approx(expected)
    expected = -(0.5 * math.log(sigmoid(2)) + 0.25 * math.log(1 - sigmoid(-1))) / 2
    targets, weights = torch.tensor([[1.0, 0]]), torch.tensor([[0.5, 0.25]])
    assert loss.classification_loss(logits[None], targets, weights) == pytest.approx(expected)


def test_soft_nms():
    ious = np.array([[1, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]])
    scores = np.array([[0.9, 0.1], [0.8, 0.6], [0.5, 0]])
    np.testing.assert_allclose(linear_soft_nms(scores, ious), [[0.9, 0.05], [0.32, 0.6], [0.5, 0]])


@given(st.lists(st.integers(0, 97), min_size=4, max_size=4, unique=True))
def test_roi_align_equals_torchvisions(numbers):
    from torchvision.ops import roi_align

    box = np.sort(np.reshape(numbers, (2, 2)), axis=0).reshape(1, 4) / 97
    maps = np.random.default_rng(0).random((1, 3, 11, 23))
    xyxy = torch.tensor(box * [23, 11, 23, 11])
    expected = roi_align(torch.tensor(maps), [xyxy], 7, aligned=True).mean((2, 3))
    np.testing.assert_allclose(mean_roi_align(maps[0], box), expected, atol=1e-5)


def test_the_test_time_limits():
    class_ids = np.array([0] * 12 + [1] * 30)
    scores = np.eye(2)[class_ids] * np.linspace(1, 0.2, 42)[:, None]
    pairs = candidates.pair_up(
        Candidates(None, class_ids, scores, None), 0, False, CandidateSettings()
    )
    assert set(pairs[:, 0]) == set(range(10)) and set(pairs[:, 1]) == {0, 1, 2, *range(12, 29)}


def test_samples_are_positive_negative_or_discarded():
    def boxes(*widths):
        xyxy = np.float32([[0, 0, width, 10] for width in widths])
        class_ids = np.array([0] + [1] * (len(widths) - 1))
        return Candidates(xyxy, class_ids, np.eye(2)[class_ids], np.zeros((len(widths), 1)))

    labelled = Annotations(boxes(10, 100), np.array([[0, 1]]), np.array([2]))
    found, arguments = boxes(10, 60, 50, 39, 20, 10), (["person", "cup"], 3, False)
    samples = choose_samples(found, labelled, *arguments, 1, lambda pairs: pairs[:, 1, 2] == 39)
    assert samples.positives.tolist() == [[0, 1], [6, 7]]
    assert samples.targets.tolist() == [[False, False, True]] * 2
    assert samples.negatives.tolist() == [[0, 4], [0, 5]]


def test_node_words_are_mixed_with_the_papers_weights(tmp_path):
    vectors = dict(zip(["human", "sit", "at", "dining", "table"], np.eye(5), strict=True))
    np.savez(tmp_path / "elmo.npz", **vectors, **{"human sit table": np.ones(5)})
    nodes = [*consistency.nodes_of(("sit at", "dining table")), Node("interaction", "sit", "table")]
    mixed = consistency.embed_nodes(nodes, open_words(WordSettings(str(tmp_path / "elmo.npz"))))
    expected = [[1, 0, 0, 0, 0], [0, 0, 0, 0.4, 0.6], [0, 0.6, 0.4, 0, 0]]
    np.testing.assert_allclose(
        mixed, [*expected, [0.2, 0.36, 0.24, 0.08, 0.12], [1] * 5], atol=1e-6
    )


def test_the_graph_has_each_kind_of_edge_and_true_prototypes(tmp_path):
    tiny.word_vectors(tmp_path / "w.txt")
    classes = Vocabulary([("ride", "horse"), ("rides", "pony"), ("hold", "cup"), ("hold", "mug")])
    sums = np.float32([[[2, 0], [0, 4]], [[0, 0], [0, 0]], [[1, 1], [3, 0]], [[0, 0], [0, 0]]])
    words, counts = open_words(WordSettings(str(tmp_path / "w.txt"))), np.array([2, 0, 1, 0])
    graph = consistency.build_graph(classes, words, sums, counts, GraphSettings(1, 1, 1))
    names = [node.name for node in graph.nodes]
    edges = {(names[a], names[b]) for a, b in graph.edges.T}
    assert edges == {(b, a) for a, b in edges} >= {(name, name) for name in names}
    linked = {b for a, b in edges if a == "human ride horse"} - {"human ride horse"}
    assert linked == {"human", "ride", "horse", "human rides pony"}
    assert {("horse", "pony"), ("cup", "mug"), ("ride", "rides")} <= edges
    assert ("horse", "cup") not in edges and ("ride", "horse") not in edges
    looks = dict(zip(names, graph.prototypes.tolist(), strict=True))
    assert [looks[n] for n in ("ride", "horse", "human ride horse")] == [[1, 0], [0, 2], [0.5, 1]]


def make_job(small, labels, val=None, **changes):
    recipe = apply(ConsNetRecipe(), read_changes(small["consnet"] | changes))
    return ConsNetJob.create(recipe, read_sources([labels], [], val), "cpu")


def edited(labels, folder, change):
    scenes = list(hoikit.read_scenes(labels))
    for scene in scenes[:-1]:
        change(scene)
    hoikit.write_scenes(scenes, folder / "labels.jsonl")
    (folder / "vocabulary.csv").write_text(
        "verb,object\nride,horse\nhold,horse\nhold,cup\nfeed,cup"
    )
    return folder / "labels.jsonl"


@pytest.mark.parametrize("unseen", [{"verbs": ["feed"]}, {"classes": ["feed cup"]}])
def test_unseen_and_validation_labels_reach_neither_graph_nor_loss(small, labels, tmp_path, unseen):
    def add_unseen(scene):
        scene.instances += [Instance((0, 0, 9, 9), "person"), Instance((88, 0, 96, 9), "cup")]
        scene.interactions.append(Interaction(3, "feed", 4))

    plain = make_job(small, edited(labels, tmp_path / "a", lambda _: None), unseen=unseen)
    richer = edited(labels, tmp_path / "b", add_unseen)
    other = make_job(small, richer, tiny.dataset(tmp_path / "val", first=30), unseen=unseen)
    for ours, theirs in zip([*plain.graph, *plain.pool], [*other.graph, *other.pool], strict=True):
        np.testing.assert_array_equal(ours, theirs)
    *_, targets, weights = other.collate(np.arange(other.size), [])
    assert weights[:, :3].any() and not weights[:, 3].any() and not targets[:, 3].any()
    assert not other.graph.prototypes[other.graph.nodes.index(Node("action", "feed"))].any()


def test_batches_are_one_to_three_and_equation_13_is_finite_on_odd_ones(small, labels, tmp_path):
    def flatten_boxes(scene):
        scene.instances[1].box, scene.instances[2].box = (0, 0, 9, 9), (5, 5, 5, 5)

    job = make_job(small, edited(labels, tmp_path, flatten_boxes), **{"schedule.batch_size": 8})
    steps, positives = np.array(job.plan(np.random.default_rng(0))), len(job.pool.targets)
    assert ((steps < positives).sum(1) == 2).all() and set(range(positives)) <= set(steps.flat)
    for indices in (np.arange(job.size), np.arange(positives, job.size)):  # all, and no positive
        terms = job.losses(torch.utils.data.default_convert(job.collate(indices, [])))
        sum(terms.values()).backward()
        assert all(weight.grad.isfinite().all() for weight in job.network.parameters())
    assert terms["classes"] == 0 < terms["interactiveness"]


def test_equation_13_weighs_the_classes_by_eta(small, labels):
    job = make_job(small, labels, eta=7)
    job.network.visual.forward = lambda *_: (torch.tensor([[0.0], [9]]), torch.tensor([0.0, 0]))
    terms = job.losses(((), torch.tensor([True, False]), torch.ones(1, 1), torch.ones(1, 1)))
    assert terms == pytest.approx({"interactiveness": math.log(2), "classes": 7 * math.log(2)})


def test_a_new_class_extends_the_graph_and_changes_no_other_score(trained, labels):
    detector, truth = hoikit.load(trained("consnet"), threshold=0), next(hoikit.read_scenes(labels))
    boxes = [*truth.instances, Instance((0, 0, 30, 30), "pony")]
    wider = detector.vocabulary | Vocabulary([("feed", "horse"), ("ride", "pony")])
    before, after = (
        {(t.verb, t.object.label): t.score for t in scene.resolved()}
        for scene in (
            detector.detect(truth.image, boxes=boxes, vocabulary=v) for v in (None, wider)
        )
    )
    assert set(after) - set(before) == {("feed", "horse"), ("ride", "pony")}
    assert before == pytest.approx({name: after[name] for name in before}, rel=1e-4)
    with pytest.raises(HoikitError, match="no vector for the word 'juggle'"):
        detector.detect(truth.image, vocabulary=Vocabulary([("juggle", "cup")]))


def test_the_graph_command(cli, trained, tmp_path):
    arguments = "--model", trained("consnet"), "--output", tmp_path / "a.png"
    listed = cli("graph", "Ride_Horse", *arguments).stdout.splitlines()
    assert {"action: ride", "object: horse", "interaction: human hold cup"} <= set(listed)
    assert Image.open(tmp_path / "a.png").width > 500
    assert "did you mean 'horse'" in cli("graph", "hors", *arguments).stderr
    with pytest.raises(HoikitError, match="is not a ConsNet"):
        open_graph(trained("duet"))


@pytest.mark.parametrize("model", ["consnet", "duet"])
def test_a_tuned_detector_teaches_a_new_object_and_travels_along(small, labels, tmp_path, model):
    def rename(scene):
        scene.instances[1].label = "pony"

    data = edited(labels, tmp_path / "data", rename)
    (tmp_path / "data/vocabulary.csv").unlink()
    changes = small["detector"] | {"schedule.rate": 2e-3, "dropout": 0}
    options = {"data": data, "val": data, "settings": changes, "epochs": 25, "device": "torch-cpu"}
    report = hoikit.train("detector", output=tmp_path / "tuned", **options)
    assert report["new_labels"] == ["pony"] and report["best"]["map"] > 50
    key = "detector.source" if model == "consnet" else "features.detector.source"
    changes = small[model] | {key: str(tmp_path / "tuned")}
    hoikit.train(model, data=data, output=tmp_path / "model", settings=changes)
    shutil.rmtree(tmp_path / "tuned")
    scenes = hoikit.load((tmp_path / "model").rename(tmp_path / "moved"), threshold=0).stream(data)
    assert hoikit.evaluate(data, scenes, by="class")["per_class"]["ride pony"] > 10


def test_faster_rcnn_tunes_and_serves_consnet(small, tmp_path, monkeypatch):
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights as Weights

    from hoikit.models.detectors import faster_rcnn

    torch.manual_seed(0)
    weights = faster_rcnn.build(91).state_dict()  # in place of the download
    for name, value in weights.items():
        value *= 0.1 if name.endswith("bn3.weight") else 1  # or random features overflow
    monkeypatch.setattr(Weights, "get_state_dict", lambda *_, **__: weights)
    data = tiny.dataset(tmp_path / "data", 2)
    changes = {"detector.short_side": 64, "augment.short_sides": [64], "schedule.workers": 0}
    changes |= {"schedule.batch_size": 2}
    options = {"data": data, "val": data, "epochs": 1}
    hoikit.train("detector/hico-det", output=tmp_path / "tuned", settings=changes, **options)
    changes = small["consnet"] | {"detector.source": str(tmp_path / "tuned")}
    changes |= {
        "scores.least": 0,
        "scores.interactiveness": 0,
        "visual.gamma": 1,
        "schedule.rate": 0,
    }
    hoikit.train("consnet/hico-det-f", output=tmp_path / "model", settings=changes, **options)
    assert read_config(tmp_path / "model").appearance_dim == 1024
    assert open_graph(tmp_path / "model").prototypes[1:].any(axis=1).all()
    truth = next(hoikit.read_scenes(data))
    # Without score limits, even an untrained head answers for every class.
    scene = hoikit.load(tmp_path / "model", threshold=0).detect(truth.image, boxes=truth)
    assert {t.name for t in scene.resolved()} == {t.name for t in truth.triplets()}


def test_a_pair_near_an_unseen_one_is_no_negative_from_an_iou_of_four_tenths():
    from hoikit.models.consnet.samples import NEGATIVE_IOU
    from hoikit.training.sources import ignore_mask

    hidden, scene = np.float32([[[0, 0, 100, 10]] * 2]), hoikit.Scene("", 9, 9, [], [])
    pairs = np.float32([[[0, 0, width, 10]] * 2 for width in (39, 45)])
    assert ignore_mask(pairs, scene, hidden, NEGATIVE_IOU).tolist() == [False, True]
