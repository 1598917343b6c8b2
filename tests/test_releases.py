"""What release 0.3.0 stored still opens. `files/0.3.0` has miniature runs, made by that release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hoikit
from hoikit import pretrained
from hoikit.models import migration
from hoikit.models.folder import read_arrays


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "files/0.3.0", tmp_path / "old"))


@pytest.mark.parametrize("folder", ["duet", "consnet", "phrasehoi", "export"])
def test_a_model_gives_the_scene_that_it_gave(folder):
    model = folder.replace("export", "duet")
    classes = [("ride", "horse"), ("hold", "cup"), ("feed", "horse")]
    vocabulary = hoikit.Vocabulary(classes) if model == "duet" else None
    device = "cpu" if folder == "export" else "torch-cpu"
    detector = hoikit.load(Path(folder), device=device, threshold=0, vocabulary=vocabulary)
    (stored,) = hoikit.read_scenes(f"{model}.jsonl")

    def table(scene):
        rows = sorted(
            (t.name, np.round(t.person.box + t.object.box).tolist(), t.score)
            for t in scene.resolved()
        )
        return [row[0] for row in rows], [row[2] for row in rows]

    (names, scores), (then, expected) = table(detector.detect(stored.image)), table(stored)
    assert names == then != [] and scores == pytest.approx(expected, rel=2e-3, abs=1e-5)
    if model == "duet":
        assert detector.detect(stored.image, phrases="not smoking").interactions


def test_a_scene_file_is_written_again_to_the_byte():
    hoikit.write_scenes(hoikit.read_scenes("duet.jsonl"), "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path("duet.jsonl").read_bytes()


@pytest.mark.parametrize("model", ["duet", "consnet"])
def test_a_checkpoint_resumes_to_the_weights_that_its_run_ended_with(model, monkeypatch):
    """The checkpoint is from the first of two epochs."""
    monkeypatch.setattr(pretrained, "pin", str)  # so that the parts' paths stay relative
    expected = migration.weights(read_arrays(Path(model, "model.safetensors")))
    Path(model, "model.safetensors").unlink()
    options = {"data": "photos/labels.jsonl", "resume": True, "device": "torch-cpu"}
    hoikit.train(f"{model}/recipe.yaml", output=model, **options)
    found = read_arrays(Path(model, "model.safetensors"))
    assert found.keys() == expected.keys()
    # ConsNet's dropout is drawn by PyTorch, whose generator may change with its release.
    close = {"atol": 2e-4, "rtol": 2e-3} if model == "duet" else {"atol": 0.05, "rtol": 0.5}
    for name in (name for name in found if "running" not in name):
        np.testing.assert_allclose(found[name], expected[name], **close, err_msg=name)
