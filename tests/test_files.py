import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hoikit import cache, files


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


def test_a_replaced_file_keeps_its_permissions_and_is_private_meanwhile(tmp_path):
    (target := tmp_path / "a").write_text("old")
    target.chmod(0o640)
    with files.atomic(target) as scratch:
        scratch.write_text("new")
        assert scratch.stat().st_mode & 0o777 == 0o600
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


def test_what_killed_writers_left_goes_with_the_next_write(tmp_path):
    program = "import os, sys\nfrom hoikit.files import atomic\n"
    program += "with atomic(sys.argv[1]) as scratch: scratch.write_text('half'); os._exit(1)"
    for _ in range(3):
        subprocess.run([sys.executable, "-c", program, tmp_path / "a"])
        assert len(list(tmp_path.iterdir())) == 2  # the scratch file and its lock
    with files.atomic(tmp_path / "a") as scratch:
        scratch.write_text("whole")
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_writers_of_one_file_take_turns(tmp_path):
    def write(letter):
        with files.atomic(tmp_path / "a") as scratch, scratch.open("w", buffering=1) as file:
            for _ in range(50):
                print(letter, file=file)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, "abcdefgh" * 3))
    assert len({*(lines := (tmp_path / "a").read_text().split())}) == 1 and len(lines) == 50


def test_the_cache_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOIKIT_CACHE", str(tmp_path))
    assert cache.stored_folder("features").parents[1] == tmp_path
    monkeypatch.delenv("HOIKIT_CACHE")
    assert "hoikit" in cache.stored_folder("features").parts


def test_digests_follow_content_only(tmp_path):
    (tmp_path / "a").write_bytes(b"pixels")
    assert files.file_digest(tmp_path / "a") == hashlib.sha256(b"pixels").hexdigest()[:32]
    assert files.digest({"a": 1, "b": 2}) == files.digest({"b": 2, "a": 1})
    assert files.digest("ab", "c") != files.digest("a", "bc")
