"""The generated page of the manual."""

import runpy
from pathlib import Path


def test_the_reference_is_that_of_the_code():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["text"]()
