import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import tiny
from hypothesis import settings

import hoikit

os.environ.setdefault("OMP_NUM_THREADS", "1")  # miniature networks only lose by threads
os.environ["HOIKIT_FORMATS"] = "int8+f32"  # with float32; no result may hang on a timing of bf16
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """`make test-newest` leaves out the one extra that holds PyTorch back."""
    try:
        return (yield)
    except hoikit.HoikitError as error:
        if "[consnet]" in str(error):
            pytest.skip("needs the consnet extra")
        raise


@pytest.fixture(scope="session")
def shared():
    """The folder of labelled photos and evaluator results, which the repository does not hold."""
    if not os.environ.get("HOIKIT_SHARED"):
        pytest.skip("HOIKIT_SHARED is not set")
    return Path(os.environ["HOIKIT_SHARED"]).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "hoikit", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Tests start cold, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("HOIKIT_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def tiny_detr(tmp_path_factory):
    return tiny.detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    return tiny.siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    return tiny.dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def small(tiny_detr, tiny_siglip, tiny_bert):
    """For each model, the settings that shrink it to the miniature parts."""
    schedule = {"schedule": {"epochs": 2, "batch_size": 4, "workers": 0, "checkpoint_every": 1}}
    detector = {"detector": {"source": str(tiny_detr), "short_side": 64}}
    words = {"words": {"source": str(tiny_bert)}}
    semantic = {} if find_spec("torch_geometric") else {"semantic.kind": "mlp"}
    sizes = {"augment": {"short_sides": [64, 96]}}
    return {
        "duet": schedule
        | {
            "features": detector | {"encoder": str(tiny_siglip)},
            "head": {"hidden_dim": 16, "members": 2},
        },
        "consnet": schedule
        | detector
        | words
        | {"visual.embed_dim": 16, "semantic.hidden_dim": 16}
        | semantic,
        "phrasehoi": schedule | detector | words | sizes | {"frozen": [], "heads": "detr"},
        "detector": schedule | detector | sizes,
    }


@pytest.fixture(scope="session")
def trained(small, labels, tmp_path_factory):
    """A function from a model's name to a miniature trained folder."""
    home = tmp_path_factory.mktemp("models")

    def folder(model):
        if not (home / model).exists():
            hoikit.train(model, data=labels, output=home / model, settings=small[model])
        return home / model

    return folder
