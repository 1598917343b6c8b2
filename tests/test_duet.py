import shutil

import numpy as np
import pytest
import tiny
import torch

import hoikit
from hoikit import Vocabulary
from hoikit.inference.backends import open_backend
from hoikit.language.phrases import caption, gerund
from hoikit.media import read_photo
from hoikit.models.duet.config import FeatureSettings
from hoikit.models.duet.features import choose, pair_up
from hoikit.models.duet.inputs import assemble
from hoikit.models.vision import pixels
from hoikit.models.vision.detector import Detections, DetectorSettings, open_detector
from hoikit.training.jobs.duet import DuetJob, DuetRecipe
from hoikit.training.recipe import apply, read_changes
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
    found = open_detector(settings, open_backend("torch-cpu"))(read_photo(photo))[0]
    image = (np.asarray(photo) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = DetrForObjectDetection.from_pretrained(tiny_detr)
        expected = model(torch.tensor(image).float().permute(2, 0, 1)[None])
    scores = expected.logits[0].softmax(-1)[:, :-1]
    np.testing.assert_allclose(found.scores, scores[(scores >= 0.05).nonzero()[:, 0]], atol=2e-3)


def test_the_whole_image_region_is_siglips_own_embedding(tiny_siglip):
    from transformers import SiglipVisionModel

    from hoikit.models.vision.siglip import RegionEncoder

    image = torch.from_numpy(pixels.resize(tiny.photo(0), (32, 32)))
    regions = pixels.coverage(np.array([[0, 0, 1, 1], [0, 0, 0.3, 0.5]]), 4, 4)
    np.testing.assert_allclose(
        regions[1].reshape(4, 4)[:3, :3], [[1, 0.2, 0], [1, 0.2, 0], [0] * 3]
    )
    with torch.no_grad():
        whole, part = RegionEncoder(str(tiny_siglip))(image, torch.from_numpy(regions))[0]
        tower = SiglipVisionModel.from_pretrained(tiny_siglip)
        expected = tower((image / 127.5 - 1).permute(0, 3, 1, 2)).pooler_output[0]
    torch.testing.assert_close(whole, expected, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(part, whole, atol=1e-2)


def test_a_crowd_gives_a_bounded_number_of_pairs():
    left = np.arange(400) / 400
    corners = np.column_stack([left, left * 0, left + 1 / 400, left * 0 + 1])
    labels = np.array(["person", "cup"] * 200)
    found = Detections(corners, np.zeros(400, int), np.linspace(0.5, 1, 400)[:, None])
    kept = choose(found, labels, FeatureSettings(people=12, objects=20))
    assert sorted(kept) == sorted([*range(376, 400, 2), *range(361, 400, 2)])
    assert len(pair_up(labels[kept])) == 12 * 31


@pytest.fixture(scope="module")
def job(small, labels, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    shutil.copy(labels, other / "boxes.jsonl")
    (other / "vocabulary.csv").write_text("verb,object\nfeed,horse\n")
    sources = read_sources([labels], [other / "boxes.jsonl"], None)
    return DuetJob(apply(DuetRecipe(), read_changes(small["duet"])), sources, "cpu")


def test_a_source_gives_no_negatives_outside_its_vocabulary(job):
    for item in job.items:
        _, classes = assemble([job.sample(item)], job.book, job.shape)
        assert set(job.book.verbs[classes]) <= ({"ride", "hold"} if item.features else {"feed"})
    assert len(assemble([job.sample(job.items[8])], job.book, job.shape)[1]) == 1


def test_one_member_never_learns_from_a_photo_whichever_file_lists_it(job):
    for index in (0, 8):
        *_, counted = job.collate(np.array([index]), [np.random.default_rng(0)])
        assert (counted.sum(1) == 0).tolist() == [m == job.items[0].fold for m in range(2)]


def test_images_in_one_batch_do_not_affect_each_other(job):
    samples = [job.sample(item) for item in job.items[:3] + job.items[-2:]]

    def logits(samples):
        inputs, _ = assemble(samples, job.book, job.shape)
        return job.network.eval()(*map(torch.from_numpy, inputs))[0]

    apart = torch.cat([logits([sample]) for sample in samples], 1)
    torch.testing.assert_close(logits(samples), apart, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("indices", [[15], [7, 15]])
def test_a_batch_with_no_positive_or_no_pair_has_a_finite_loss(job, indices):
    batch = job.collate(np.array(indices), [np.random.default_rng(0)] * len(indices))
    loss = job.losses(torch.utils.data.default_convert(batch))["pairs"]
    loss.backward()
    assert loss.isfinite() and all(w.grad.isfinite().all() for w in job.network.parameters())


def test_a_class_that_was_never_trained_is_scored_from_its_text(trained):
    detector = hoikit.load(trained("duet"), threshold=0)
    new = Vocabulary([("feed", "horse"), ("feed", "cup")])
    assert {link.verb for link in detector.detect(tiny.photo(1), vocabulary=new).interactions} == {
        "feed"
    }
