"""Caches under strain: damage, a kill, a full disk, two processes and an upgrade."""

import errno
import os
import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

import hoikit
from hoikit import cache
from hoikit.models.folder import read_arrays
from hoikit.training.cache import View, cached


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
    # What tells of a user's photos and phrases is private.
    cached([View(str(tmp_path / "photos/a.png"))], "private", lambda _: {"x": np.arange(9)})
    modes = {path.name: path.stat().st_mode & 0o077 for path in (tmp_path / "cache").glob("*/*")}
    assert modes.keys() >= {"features", "search", "sentences"} and modes.pop("graphs")
    assert not any(modes.values())
    for path in (tmp_path / "cache").rglob("*"):
        if path.suffix in (".blob", ".bin", ".npy"):
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again = run()
    assert again.stdout == first.stdout, again.stderr


# Kills the whole run at the first write of a kind that it has not yet been killed in, with half of
# the bytes on the disk.
KILLER = """
import os, pathlib, signal, sys

def watch(event, arguments):
    if event == "os.rename" and os.environ["HOIKIT_CACHE"] in str(arguments[1]):
        scratch, target = map(pathlib.Path, arguments[:2])
        mark = pathlib.Path(__file__).with_name("killed" + target.suffix)
        if not mark.exists():
            mark.touch()
            for file in scratch.iterdir() if scratch.is_dir() else [scratch]:
                os.truncate(file, file.stat().st_size // 2)
            os.killpg(0, signal.SIGKILL)

sys.addaudithook(watch)
"""


def test_a_kill_in_each_kind_of_write(run, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(KILLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    *killed, last = (run(env=environment, start_new_session=True) for _ in range(5))
    assert [result.returncode for result in killed] == [-signal.SIGKILL] * 4
    assert {path.suffix for path in tmp_path.glob("killed*")} == {"", ".blob", ".npy", ".sqlite"}
    assert not [path for path in (tmp_path / "cache").rglob(".*") if path.is_dir()]
    monkeypatch.undo()  # back to the session's cache, which nothing has disturbed
    assert "feed" in last.stdout and last.stdout == run().stdout, last.stderr


def test_features_that_are_cut_off_are_extracted_again(tmp_path):
    tiny.photo(1).save(tmp_path / "a.png")
    arguments = [View(str(tmp_path / "a.png"))], "cut off", lambda _: {"x": np.arange(99)}
    (path,) = cached(*arguments)
    path.write_bytes(path.read_bytes()[:-8])
    assert read_arrays(cached(*arguments)[0])["x"].tolist() == list(range(99))


def test_a_cache_that_cannot_be_written_still_answers(trained, tmp_path, monkeypatch, caplog):
    tiny.photo(1).save(tmp_path / "a.png")
    expected = hoikit.search("ride horse", tmp_path, model=trained("duet"))
    before = {path: path.stat().st_mtime_ns for path in cache.stored_folder("").rglob("*")}

    def refuse(dir):  # root may write anywhere, so permissions would prove nothing
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(cache, "os", SimpleNamespace(**vars(os) | {"utime": refuse}))
    monkeypatch.setattr(cache.tempfile, "TemporaryFile", refuse)
    assert hoikit.search("ride horse", tmp_path, model=trained("duet")) == expected
    tiny.photo(2).save(tmp_path / "b.png")
    assert len(hoikit.search("yodels at horse", tmp_path, model=trained("duet"))) == 2
    assert {path: path.stat().st_mtime_ns for path in cache.stored_folder("").rglob("*")} == before
    assert caplog.text.count("nothing new is cached") == 1


def test_a_key_follows_the_code_that_a_module_imports(monkeypatch):
    def key(module, edited):
        def source(name, read=cache._source.__wrapped__):
            text, imported = read(name)
            return text + "#" * (name == edited), imported

        with monkeypatch.context() as patch:
            patch.setattr(cache, "_source", source)
            return cache.code_digest.__wrapped__(module)

    features = "hoikit.models.duet.features"
    assert key(features, "hoikit.boxes") != key(features, None) == key(features, "hoikit.cli")


def test_the_command_shows_and_prunes_only_what_is_ours(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOIKIT_CACHE", str(tmp_path))
    ours = cache.stored_folder("features")
    paths = [
        ours / "used",
        ours / "unused",
        tmp_path / "0123abcd/graphs/old",
        tmp_path / "a/search/b",
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(500_000))
    os.utime(paths[1], (0, 0))
    assert re.search(r"features +1.00\s+other releases +0.50", cli("cache").stdout)
    assert "removed 1.0 MB" in cli("cache", "--prune").stdout
    assert [path.exists() for path in paths] == [True, False, False, True]
    cli("cache", "--prune", "--days", 0)
    assert [path.exists() for path in paths] == [False, False, False, True]


def test_an_upgrade_starts_afresh(monkeypatch):
    before = cache.cache_folder("features")
    monkeypatch.setattr("importlib.metadata.PathDistribution.version", "99")
    monkeypatch.setattr(cache, "release", cache.release.__wrapped__)
    assert cache.cache_folder("features") != before
