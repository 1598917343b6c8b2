import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import save_file

import hoikit
from hoikit import Vocabulary
from hoikit.language.phrases import caption, gerund
from hoikit.media import read_photo
from hoikit.models import pixels
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.models.duet.inputs import collate
from hoikit.models.encoders.siglip import coverage
from hoikit.models.folder import SHIPPED
from hoikit.runtime import conversion, open_backend
from hoikit.runtime.int8 import Int8, Unit, quantise
from hoikit.runtime.network import Network
from hoikit.training.jobs.duet.job import DuetJob, DuetRecipe
from hoikit.training.jobs.duet.probing import Examples, centred_on, fit_probes
from hoikit.training.jobs.duet.start import choose_start
from hoikit.training.recipe import apply, read_changes, resolve
from hoikit.training.sources import read_sources


@pytest.mark.parametrize(
    ("verb", "expected"),
    [
        ("ride", "riding"), ("sit on", "sitting on"), ("lie on", "lying on"), ("ski", "skiing"),
        ("swing", "swinging"), ("open", "opening"), ("row", "rowing"), ("see", "seeing"),
        ("control", "controlling"), ("feeding", "feeding"),
    ],
)  # fmt: skip
def test_gerunds(verb, expected):
    assert gerund(verb) == expected


def test_captions():
    assert caption("eat", "apple") == "a photo of a person eating an apple."
    assert caption(None, "skis") == "a photo of a person with skis."
    assert caption("ride", "bus") == "a photo of a person riding a bus."


def test_our_detr_equals_the_librarys(tiny_detr):
    from transformers import DetrForObjectDetection

    photo = tiny.photo(0)
    settings = DetectorSettings(source=str(tiny_detr), short_side=64)
    found = open_detector(settings, open_backend("torch-cpu"))(read_photo(photo))
    image = (np.asarray(photo) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = DetrForObjectDetection.from_pretrained(tiny_detr)
        expected = model(torch.tensor(image).float().permute(2, 0, 1)[None])
    scores = expected.logits[0].softmax(-1)[:, :-1]
    np.testing.assert_allclose(
        found.class_scores, scores[(scores >= 0.05).nonzero()[:, 0]], atol=2e-3
    )


def test_the_whole_image_region_is_siglips_own_embedding(tiny_siglip):
    from transformers import SiglipVisionModel

    from hoikit.models.encoders.siglip_network import RegionEncoder

    image = torch.from_numpy(pixels.resize(tiny.photo(0), (32, 32)))
    regions = coverage(np.array([[0, 0, 1, 1], [0, 0, 0.3, 0.5]]), 4)
    np.testing.assert_allclose(
        regions[1].reshape(4, 4)[:3, :3], [[1, 0.2, 0], [1, 0.2, 0], [0] * 3]
    )
    with torch.no_grad():
        whole, part = RegionEncoder(str(tiny_siglip), 32)(image, torch.from_numpy(regions))[0]
        tower = SiglipVisionModel.from_pretrained(tiny_siglip)
        expected = tower((image / 127.5 - 1).permute(0, 3, 1, 2)).pooler_output[0]
    torch.testing.assert_close(whole, expected, atol=1e-3, rtol=0)  # ours has the exact GELU
    assert not torch.allclose(part, whole, atol=1e-2)


@pytest.fixture(scope="module")
def job(small, labels, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    shutil.copy(labels, other / "boxes.jsonl")
    (other / "vocabulary.csv").write_text("verb,object\nfeed,horse\n")
    sources = read_sources([labels], [other / "boxes.jsonl"], None)
    return DuetJob(apply(DuetRecipe(), read_changes(small["duet"])), sources, "cpu")


def test_a_source_gives_no_negatives_outside_its_vocabulary(job):
    for item in job.dataset.items:
        _, classes = collate([job.dataset.sample(item)], job.classes, job.shape)
        assert set(job.classes.verbs[classes]) <= ({"ride", "hold"} if item.paths else {"feed"})
    assert len(collate([job.dataset.sample(job.dataset.items[8])], job.classes, job.shape)[1]) == 1


def test_one_member_never_learns_from_a_photo_whichever_file_lists_it(job):
    for index in (0, 8):
        _, (_, counted) = job.collate(np.array([index]), [np.random.default_rng(0)])
        assert (counted.sum(1) == 0).tolist() == [m == job.dataset.items[0].fold for m in range(2)]


def test_images_in_one_batch_do_not_affect_each_other(job):
    samples = [job.dataset.sample(item) for item in job.dataset.items[:3] + job.dataset.items[-2:]]

    def logits(samples):
        inputs, _ = collate(samples, job.classes, job.shape)
        return job.network.eval()(*map(torch.from_numpy, inputs))[0]

    apart = torch.cat([logits([sample]) for sample in samples], 1)
    torch.testing.assert_close(logits(samples), apart, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("indices", [[15], [7, 15]])
def test_a_batch_with_no_positive_or_no_pair_has_a_finite_loss(job, indices):
    batch = job.collate(np.array(indices), [np.random.default_rng(0)] * len(indices))
    loss = sum(job.losses(torch.utils.data.default_convert(batch)).values())
    loss.backward()
    assert loss.isfinite() and all(
        w.grad.isfinite().all() for w in job.network.parameters() if w.grad is not None
    )


def test_a_class_that_was_never_trained_is_scored_from_its_text(trained):
    detector = hoikit.load(trained("duet"), threshold=0)
    new = Vocabulary([("feed", "horse"), ("feed", "cup")])
    assert {link.verb for link in detector.detect(tiny.photo(1), vocabulary=new).interactions} == {
        "feed"
    }


@pytest.mark.parametrize(
    "change",
    [
        {
            "head.graph": 0.5,
            "head.levels": 4,
            "head.priors": True,
            "head.detector_embeddings": True,
        },
        {"head.phrase_branch": True, "composition.similarity": 0.1},
        {"head.appearance_dim": 0, "head.interactiveness": False, "verb_variance": 0},
    ],
)
def test_every_option_trains_and_converts(change, small, labels, tiny_bert, tmp_path):
    settings = small["duet"] | change | {"words.source": str(tiny_bert)}
    hoikit.train("duet", data=labels, output=tmp_path, settings=settings, epochs=1)
    tuned, reference = (
        hoikit.load(tmp_path, device=device, threshold=0).detect(
            tiny.photo(1), phrases=["feed cup", "ride horse"]
        )
        for device in ("cpu", "torch-cpu")
    )
    assert tuned.interactions[0].score == pytest.approx(reference.interactions[0].score, abs=0.1)


def test_a_run_starts_from_a_trained_head_and_leaves_its_other_verbs(trained, labels, tmp_path):
    scenes = list(hoikit.read_scenes(labels))[:1]
    scenes[0].interactions = [hoikit.Interaction(0, "feed", 1)]
    hoikit.write_scenes(scenes, tmp_path / "one.jsonl")
    options = {"data": tmp_path / "one.jsonl", "start": trained("duet"), "epochs": 3}
    report = hoikit.train(
        "duet", output=tmp_path / "run", settings={"schedule.rate": 1e-4}, **options
    )
    before, after = (
        hoikit.load(folder, threshold=0) for folder in (trained("duet"), tmp_path / "run")
    )
    assert report["classes"] == 1 and list(after.vocabulary) == [("feed", "horse")]
    scores = [
        d.detect(tiny.photo(1), phrases="ride horse").interactions[0].score for d in (before, after)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)
    assert ("hold", "cup") in after.model.config.seen  # so it is not scored as an untrained class
    assert report["held_out"] == {}  # the start has seen this photo
    with pytest.raises(hoikit.HoikitError, match="other head settings"):
        hoikit.train("duet", output=tmp_path / "other", settings={"head.hidden_dim": 8}, **options)


def test_one_photo_with_one_verb_and_no_negative_trains_from_scratch(small, labels, tmp_path):
    scene = next(hoikit.read_scenes(labels))
    scene.instances, scene.interactions = scene.instances[:2], scene.interactions[:1]
    hoikit.write_scenes([scene], tmp_path / "one.jsonl")
    options = {"data": tmp_path / "one.jsonl", "settings": small["duet"], "start": "scratch"}
    hoikit.train("duet", output=tmp_path / "run", **options)
    found = hoikit.load(tmp_path / "run", threshold=0).detect(scene.image, boxes=scene)
    assert [triplet.name for triplet in found.resolved()] == [("ride", "horse")]


def test_training_meets_each_photo_at_every_size(small, labels):
    job_class, recipe = resolve("duet", small["duet"] | {"other_sizes": [[96, 200, 0.5]]}, 8)
    job = job_class.create(recipe, read_sources([labels]), "torch-cpu")
    first, second = (job.dataset.sample(job.dataset.items[0], n).features for n in (0, 1))
    batches = (job.collate(np.array([0]), [np.random.default_rng(n)])[0] for n in range(8))
    scores = {batch.box_attributes[:, 0].tobytes() for batch in batches}
    assert len(scores) == 2 and scores == {first.scores.tobytes(), second.scores.tobytes()}
    assert job.fit_probes()[-1].weights.any()


def test_the_shipped_head_is_the_start_unless_it_cannot_be():
    assert choose_start(DuetRecipe()).folder == SHIPPED["duet"]
    for change in ({"start": "scratch"}, {"unseen.verbs": ["ride"]}, {"head.hidden_dim": 8}):
        assert choose_start(apply(DuetRecipe(), change)) is None


def test_a_probe_learns_its_verb_and_never_from_the_fold_that_it_scores():
    random = np.random.default_rng(0)
    views, objects = random.normal(size=(400, 3, 4)), np.array(["cup"] * 400)
    folds, ones = np.arange(400) % 2, np.ones(400, int)
    truth = views[np.arange(400), folds, 0] > 0  # each fold shows it in another view
    cases = Examples(np.arange(400), ones, folds, 0.0 * ones, 1.0 * ones, truth)
    *held_out, whole = fit_probes(
        centred_on(views, objects, cases, 2), views, objects, cases, [3, 3], 2
    )
    assert [probes.weights[1].argmax() for probes in held_out] == [4, 0]
    assert whole.weights[1, [0, 4]].min() > 1 and not whole.weights[[0, 2]].any()


def test_int8_layers_are_close_to_their_originals():
    torch.manual_seed(0)
    for layer, inputs, axes in [
        (torch.nn.Linear(32, 8), torch.randn(1, 50, 32) * torch.rand(32) * 9 + 3, (0, 1)),
        (torch.nn.Conv2d(8, 8, 3, 2, 1), torch.randn(1, 8, 9, 9).relu(), (0, 2, 3)),
    ]:
        seen = torch.stack([inputs.amin(axes), inputs.amax(axes), inputs.mean(axes)])
        error = (Int8(layer, seen)(inputs) - layer(inputs)).norm() / layer(inputs).norm()
        assert 0 < error < 0.02


def test_an_int8_network_converts_for_images_of_any_size(tmp_path):
    class Small(Network):
        def __init__(self):
            super().__init__()
            seen = torch.tensor([[0.0] * 3, [1.0] * 3, [0.5] * 3])
            self.layer = Int8(torch.nn.Conv2d(3, 4, 3, 1, 1), seen)

        def forward(self, pixels):
            return (self.layer(pixels),)

        def example_inputs(self):
            return {"pixels": (torch.rand(1, 3, 8, 12), (2, 3))}

    network, pixels = Small().eval(), torch.rand(1, 3, 5, 7)
    model = conversion._convert(SimpleNamespace(build=lambda: network))
    found = conversion.ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert found(pixels.numpy())[0] == pytest.approx(network(pixels)[0].detach().numpy(), abs=0.01)


def test_int8_takes_dead_and_outlying_units_out_of_a_block(tmp_path):
    class Block(torch.nn.ModuleDict):
        def forward(self, rows):
            return self.fc2(self.fc1(rows).relu())

    torch.manual_seed(0)
    layers = {"fc1": torch.nn.Linear(8, 32), "fc2": torch.nn.Linear(32, 8)}
    network = torch.nn.ModuleDict({"block": torch.nn.ModuleDict({"mlp": Block(layers)})})
    mlp, rows = network.block.mlp, torch.randn(1, 200, 8)
    mlp.fc1.bias.data[:4], mlp.fc1.weight.data[4] = -99, 50
    kinds = torch.tensor([Unit.DEAD] * 4 + [Unit.OUTLIER] + [Unit.USUAL] * 27)

    def seen(values):
        return torch.stack([values[0].amin(0), values[0].amax(0), values[0].mean(0)])

    with torch.no_grad():
        expected, hidden = mlp(rows), mlp.fc1(rows).relu()[..., 5:]
        ranges = {"block.mlp": kinds, "block.mlp.fc1": seen(rows), "block.mlp.fc2": seen(hidden)}
        save_file(ranges, tmp_path / "ranges")
        quantise(network, tmp_path / "ranges")
        assert mlp.fc2.weight.shape == (8, 27, 1, 1)
        torch.testing.assert_close(mlp(rows), expected, atol=0.03, rtol=0)
