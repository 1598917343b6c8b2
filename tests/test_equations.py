"""duet's losses and scores against small cases worked out separately, and a rule to be learnt."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from PIL import Image

import hoikit
from hoikit import Instance, Interaction, Scene, Vocabulary
from hoikit.language.phrases import caption
from hoikit.models.duet import loss
from hoikit.models.duet.classes import Classes, prompts
from hoikit.models.duet.config import Calibration, HeadSettings, Shape
from hoikit.models.duet.decoding import Candidates, decode
from hoikit.models.duet.features import Features
from hoikit.models.duet.inputs import Sample, collate
from hoikit.models.duet.network import Outputs, PairAttention, PairHead
from hoikit.models.duet.probes import Probes
from hoikit.training.recipe import resolve
from hoikit.training.sources import read_sources


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def logit(p):
    return math.log(p / (1 - p))


def test_the_pair_and_interactiveness_losses():
    """Pair 0 has a positive and a negative class. Pair 1 has a negative, of half the weight."""
    outputs = Outputs(torch.tensor([2.0, -1, 0]), torch.tensor([1.0, -2]), None)
    targets = loss.Targets(torch.tensor([1.0, 0, 0]), torch.tensor([1, 1, 0.5]))
    candidates, confidence = torch.tensor([[0, 0], [0, 1], [1, 0]]), torch.tensor([0.8, 0.4])
    terms = loss.losses(outputs, targets, candidates, confidence, None, loss.LossSettings(3))
    pairs = math.log(sigmoid(2)) + math.log(1 - 0.8 * sigmoid(-1)) + 0.5 * math.log(1 - 0.4 * 0.5)
    either = math.log(sigmoid(1)) + 0.5 * math.log(1 - 0.4 * sigmoid(-2))
    assert terms == pytest.approx({"pairs": -pairs, "interactiveness": -3 * either})


def test_the_phrase_branchs_losses():
    """Two positives of two classes, in four dimensions, so the targets have length 1 / 2."""
    phrases, predicted = 5 * torch.eye(4)[:2], torch.tensor([[4.0, 0, 0, 0], [4, 0, 0, 0]])
    outputs, ones = Outputs(torch.zeros(2), None, predicted), torch.ones(2)
    arguments = torch.tensor([[0, 0], [1, 1]]), ones, phrases, loss.LossSettings()
    terms = loss.losses(outputs, loss.Targets(ones, ones), *arguments)
    assert terms["distillation"] == pytest.approx(0.5 + 1.5)
    # The predictions coincide. The first lies on its phrase, and the second at a right angle to it.
    assert terms["triplet"] == pytest.approx((0.5 + 2**0.5 + 0.5) / 2, abs=2e-3)


def test_the_prior_on_a_verbs_weights(small, labels):
    job_class, recipe = resolve("duet", small["duet"] | {"verb_variance": 4}, 8)
    job = job_class.create(recipe, read_sources([labels]), "torch-cpu")
    for weights in job.network.parameter_group("verbs"):
        weights.data[0, :2] = 3
    batch = torch.utils.data.default_convert(job.collate(np.array([0]), [np.random.default_rng(0)]))
    assert job.losses(batch)["prior"].item() == pytest.approx((9 + 9) / (2 * 4) / 8)


@torch.no_grad()
def test_attention_is_a_softmax_over_each_boxs_pairs_and_none():
    torch.manual_seed(0)
    layer, hidden = PairAttention(4), torch.randn(3, 4)
    pairs, normed = torch.tensor([[0, 2], [0, 3], [1, 2]]), layer.norm(hidden)
    for row in range(3):
        features = [normed[row]]
        for side in (0, 1):
            group = [n for n in range(3) if pairs[n, side] == pairs[row, side]]
            *weights, none = torch.cat([layer.logits(normed)[group, side], torch.zeros(1)]).softmax(
                0
            )
            features += [2 * torch.stack([weights[group.index(row)], none])]
            features += [torch.stack(weights) @ layer.value(normed)[group]]
        expected = hidden[row] + layer.output(torch.cat(features))
        torch.testing.assert_close(layer(hidden, pairs, 4)[row], expected)


@torch.no_grad()
def test_the_heads_logit_for_a_seen_an_unseen_and_an_implausible_class():
    """With every other weight zero, a logit is made of biases and the image's similarity."""
    shape = Shape(HeadSettings(members=1, hidden_dim=4), 1, 4, ("ride",))
    vocabulary = Vocabulary([("ride", "horse"), ("feed", "horse"), ("lick", "horse")])
    texts = dict.fromkeys(prompts(vocabulary, ()), np.zeros(4))
    texts |= {caption(*name): np.array([0.6, 0.8, 0, 0]) for name in vocabulary}
    classes = Classes(vocabulary, (), texts, shape, Vocabulary([("ride", "horse")]))
    boxes, unit = np.float32([[0, 0, 5, 9], [4, 0, 9, 9]]), np.eye(4, dtype=np.float16)
    features = Features(
        np.array([9, 9]), boxes, np.array(["person", "horse"]), np.ones(2), np.array([[0, 1]]),
        None, unit[0], unit[2:], unit[3:],
    )  # fmt: skip
    head = PairHead(shape).eval()
    for weight in head.parameters():
        weight.zero_()
    (member,) = head.members
    member.verb_proj.bias[0], member.verb_weights[0, 0], member.interactiveness[2].bias[0] = (
        -1,
        3,
        2,
    )
    member.similarity_proj.weight[0, 0] = 0.5
    (logits,) = head(*map(torch.from_numpy, collate([Sample(features)], classes, shape)[0]))[0]
    similarity = 0.5 * 0.6 * 4**0.5
    seen = logit(sigmoid(-1 + 3 + similarity) * sigmoid(2))
    unseen = logit(sigmoid(-1 + similarity) * sigmoid(2)) + similarity
    assert logits.tolist() == pytest.approx([seen, unseen, unseen - 2.5], abs=1e-4)


def test_a_probe_reads_centred_unit_embeddings():
    boxes, union = np.float16([[3, 4], [1, 1]]), np.float16([[1, -2]])
    labels, pairs = np.array(["person", "cup"]), np.array([[0, 1]])
    features = Features(None, None, labels, None, pairs, None, union[0], boxes, union)
    centres = np.float32([[[0, 0], [1, 0], [1, 0]], [[9, 9]] * 3])
    probes = Probes(np.array(["cup"]), centres, np.float32([[0] * 6, [1, 0, 5, 2, 7, 3]]))
    found = probes(features, np.array([0, 0]), np.array([1, 0]))
    assert found.tolist() == pytest.approx([(0.6 + 2 - 3) / 3**0.5, 0])


def test_a_score_is_the_calibrated_product_after_soft_nms():
    boxes = np.float32([[0, 0, 10, 10], [20, 0, 30, 10], [20, 0, 30, 4]])  # the cups' IoU is 0.4
    labels, pairs = np.array(["person", "cup", "cup"]), np.array([[0, 1], [0, 2]])
    features = Features(None, boxes, labels, np.array([0.9, 0.8, 0.5]), pairs)
    candidates = Candidates(np.array([0, 1]), np.array([0, 0]), np.array([[1.0, 0], [3, 2]]))
    classes = SimpleNamespace(verbs=np.array(["hold"]))
    found = decode(features, candidates, classes, Calibration(2, 0.5, 1, soft_nms=True))
    raw = sigmoid(2) * (0.9 * 0.8) ** 2, sigmoid(1) * (0.9 * 0.5) ** 2 * (1 - 0.4)
    assert found.scores.tolist() == pytest.approx([sigmoid(0.5 * logit(p) + 1) for p in raw])


@pytest.mark.parametrize("model", ["duet", "consnet"])
def test_a_short_run_learns_a_planted_rule(model, small, tmp_path):
    """Of two horses, a person rides the one that is level with them, and feeds the one below."""
    random, scenes = np.random.default_rng(0), []
    for number in range(40):
        x, y = random.uniform(0, 30, 2).tolist()
        places = [(x, y, x + 20, y + 30), (x + 25, y, x + 55, y + 30), (x, y + 32, x + 30, y + 60)]
        instances = list(map(Instance, places, ["person", "horse", "horse"]))
        Image.fromarray(np.asarray(tiny.photo(number, (96, 96)))).save(
            path := tmp_path / f"{number}.png"
        )
        links = [Interaction(0, "ride", 1), Interaction(0, "feed", 2)]
        scenes.append(Scene(str(path), 96, 96, instances, links))
    hoikit.write_scenes(scenes[:30], data := tmp_path / "labels.jsonl")
    settings = small[model] | {
        "schedule.checkpoint_every": 99,
        "schedule.rate": 0.01,
        "schedule.warmup_steps": 0,
    }
    extra = {"boxes_only": data} if model == "duet" else {}  # its detector finds none of these
    options = {
        "settings": settings | {"schedule.batch_size": 16},
        "epochs": 15,
        "device": "torch-cpu",
    }
    hoikit.train(model, data=data, output=tmp_path / "run", **options, **extra)
    detector = hoikit.load(tmp_path / "run", threshold=0, device="torch-cpu")
    found = [detector.detect(scene.image, boxes=scene) for scene in scenes[30:]]
    assert min(hoikit.evaluate(scenes[30:], found)["per_class"].values()) > 90  # chance is 50
