import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from hypothesis import settings

import hoikit

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
def labels(tmp_path_factory):
    return tiny.dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def small(tiny_detr, tiny_siglip):
    """For each model, the settings that shrink it to the miniature parts."""
    schedule = {"schedule.epochs": 2, "schedule.batch_size": 4}
    return {
        "duet": schedule
        | {
            "features.detector.source": str(tiny_detr),
            "features.detector.short_side": 64,
            "features.encoder": str(tiny_siglip),
            "head.width": 16,
            "head.members": 2,
        },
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
