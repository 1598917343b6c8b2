"""What earlier releases stored still opens. `files/` has a miniature run of each."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from hoikit import Vocabulary
from hoikit.inference.backends import open_backend
from hoikit.models.duet.features import Features
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.phrasebook import Phrasebook
from hoikit.models.duet.predictor import PHRASES, ask, decode, read_probes
from hoikit.models.folder import SHIPPED, read_arrays, read_config, trained_graph
from hoikit.training.recipe import resolve
from hoikit.training.sources import read_sources
from hoikit.training.trainer import LAST, fit


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old(request):
    return Path(__file__).parent / f"files/duet-{request.param}"


def test_a_model_gives_the_scores_that_it_gave(old):
    config, features = read_config(old), Features(**read_arrays(old / "features.safetensors"))
    shape, classes = config.shape, Vocabulary(config.vocabulary)
    head = open_backend("cpu").load(
        trained_graph("hoikit.models.duet.network:load", old, shape, exact=True)
    )
    book = Phrasebook(classes, ["person"], read_arrays(old / PHRASES), shape, classes)
    answers = ask(head, read_probes(old, shape), Sample(features, (96, 64)), book, shape)
    scores = sorted(decode(features, answers, book, config.calibration).scores, reverse=True)
    assert scores == pytest.approx(json.loads((old / "scores.json").read_text()), rel=1e-3)


def test_a_checkpoint_resumes_with_the_settings_of_its_day(
    old, tiny_detr, tiny_siglip, labels, tmp_path
):
    parts = {"features.detector.source": str(tiny_detr), "features.encoder": str(tiny_siglip)}
    job_class, recipe = resolve("duet", parts, "cpu", 8, resumed=old / "recipe.yaml")
    then = {"duet-0.1.0": ("scratch", 2, False, 800), "duet-0.2.0": ("auto", 2.5, True, 960)}
    head, detector = recipe.head, recipe.features.detector
    assert (recipe.start, recipe.power, head.interactiveness, detector.long_side) == then[old.name]
    job = job_class.create(recipe, read_sources([labels]), "cpu")
    (tmp_path / LAST).parent.mkdir()
    shutil.copy(old / "last.ckpt", tmp_path / LAST)
    fit(job, tmp_path, None, "cpu")
    assert torch.load(tmp_path / LAST)["global_step"] == 4


def test_a_resumed_run_is_not_pulled_towards_a_newer_shipped_head(trained, labels, monkeypatch):
    monkeypatch.setitem(SHIPPED, "duet", trained("duet"))
    job_class, recipe = resolve("duet", {"start": "duet"}, "cpu", 8)
    job = job_class.create(recipe, read_sources([labels]), "cpu")
    stored = torch.load(trained("duet") / LAST)
    job.restore(stored)
    assert len(job.anchors) == 2 and not any(anchor.any() for anchor in job.anchors)
    del stored["anchors"]  # as 0.2.0 saved it
    job.restore(stored)
    assert job.anchors[1].equal(stored["state_dict"]["network.members.1.own"])
