"""Caches under strain: damage, a full disk, two processes and an upgrade."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny

from hoikit import files


@pytest.fixture
def run(cli, trained, tmp_path, monkeypatch):
    """Search with a new phrase, which fills the caches of graphs, sentences and photos."""
    model = trained("duet")
    (tmp_path / "photos").mkdir()
    tiny.photo(1).save(tmp_path / "photos/a.png")
    monkeypatch.setenv("HOIKIT_CACHE", str(tmp_path / "cache"))
    return lambda **options: cli(
        "search", "feed horse", tmp_path / "photos", "--model", model, **options
    )


def test_a_full_disk_then_two_processes_then_cut_off_files(run, tmp_path):
    full = run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000)))
    assert full.returncode == 1 and len(full.stderr.splitlines()) == 1, full.stderr
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: run(), range(2))
    assert "feed" in first.stdout and first.stdout == second.stdout, first.stderr + second.stderr
    for path in (tmp_path / "cache").rglob("*"):
        if path.suffix in (".blob", ".bin", ".npy"):
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again = run()
    assert again.stdout == first.stdout, again.stderr


def test_an_upgrade_starts_afresh(monkeypatch):
    before = files.cache_folder("features")
    monkeypatch.setattr("importlib.metadata.PathDistribution.version", "99")
    monkeypatch.setattr(files, "_release", files._release.__wrapped__)
    assert files.cache_folder("features") != before
