import hashlib
import os

import pytest

from hoikit import files
from hoikit.errors import HoikitError


def test_a_file_appears_only_when_complete(tmp_path):
    target = tmp_path / "new" / "scenes.jsonl.gz"
    with files.atomic(target) as scratch:
        scratch.write_text("done")
        assert scratch.name.endswith(".jsonl.gz")
        assert not target.exists()
    assert target.read_text() == "done"
    assert list(target.parent.iterdir()) == [target]


def test_an_interruption_keeps_the_old_file_and_leaves_nothing(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_folders_are_atomic_too(tmp_path):
    with pytest.raises(RuntimeError), files.atomic(tmp_path / "model") as scratch:
        (scratch / "part").mkdir(parents=True)
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []
    with files.atomic(tmp_path / "model") as scratch:
        (scratch / "part").mkdir(parents=True)
    assert (tmp_path / "model" / "part").is_dir()


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with files.atomic(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with files.atomic(tmp_path / "pipe") as scratch:
        assert scratch == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()


def test_the_longest_file_name_can_be_written(tmp_path):
    target = tmp_path / ("n" * 255)
    with files.atomic(target) as scratch:
        scratch.write_text("fits")
    assert target.read_text() == "fits"


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    source, other, alias = tmp_path / "source", tmp_path / "other", tmp_path / "alias"
    source.touch()
    other.touch()
    alias.symlink_to(source)
    files.refuse_overwrite(other, [source, tmp_path / "missing"])
    with pytest.raises(HoikitError, match="alias: is also an input"):
        files.refuse_overwrite(alias, [other, source])


def test_the_cache_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOIKIT_CACHE", str(tmp_path))
    assert files.cache_folder("features").parents[1] == tmp_path
    monkeypatch.delenv("HOIKIT_CACHE")
    assert "hoikit" in files.cache_folder("features").parts


def test_digests_follow_content_only(tmp_path):
    (tmp_path / "a").write_bytes(b"pixels")
    assert files.file_digest(tmp_path / "a") == hashlib.sha256(b"pixels").hexdigest()[:32]
    assert files.digest({"a": 1, "b": 2}) == files.digest({"b": 2, "a": 1})
    assert files.digest("ab", "c") != files.digest("a", "bc")
