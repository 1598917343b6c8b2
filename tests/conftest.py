import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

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
