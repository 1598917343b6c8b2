"""What earlier releases stored still opens. `files/duet-0.1.0` is a miniature run of that
release.
"""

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
from hoikit.models.folder import read_arrays, read_config, trained_graph
from hoikit.training.recipe import resolve
from hoikit.training.sources import read_sources
from hoikit.training.trainer import LAST, fit

OLD = Path(__file__).parent / "files/duet-0.1.0"


def test_a_model_gives_the_scores_that_it_gave():
    config, features = read_config(OLD), Features(**read_arrays(OLD / "features.safetensors"))
    shape, classes = config.shape, Vocabulary(config.vocabulary)
    head = open_backend("cpu").load(
        trained_graph("hoikit.models.duet.network:load", OLD, shape, exact=True)
    )
    book = Phrasebook(classes, ["person"], read_arrays(OLD / PHRASES), shape, classes)
    answers = ask(head, read_probes(OLD, shape), Sample(features, (96, 64)), book, shape)
    scores = sorted(decode(features, answers, book, config.calibration).scores, reverse=True)
    assert scores == pytest.approx(json.loads((OLD / "scores.json").read_text()), rel=1e-3)


def test_a_checkpoint_resumes_with_the_settings_of_its_day(
    tiny_detr, tiny_siglip, labels, tmp_path
):
    parts = {"features.detector.source": str(tiny_detr), "features.encoder": str(tiny_siglip)}
    job_class, recipe = resolve("duet", parts, "cpu", 8, resumed=OLD / "recipe.yaml")
    assert (recipe.start, recipe.power, recipe.head.interactiveness) == ("scratch", 2, False)
    job = job_class.create(recipe, read_sources([labels]), "cpu")
    (tmp_path / LAST).parent.mkdir()
    shutil.copy(OLD / "last.ckpt", tmp_path / LAST)
    fit(job, tmp_path, None, "cpu")
    assert torch.load(tmp_path / LAST)["global_step"] == 4
