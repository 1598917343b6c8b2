"""A stopped job goes on to the file that an unbroken one writes."""

import os
import signal
import subprocess
import sys
from fractions import Fraction

import pytest
import tiny
from PIL import ImageChops

import hoikit
from hoikit import HoikitError, Video
from hoikit.apps.batch.job import DetectionJob
from hoikit.inference.opening import Choices
from hoikit.video.encoding import recording

# The command, which signals itself once it has recorded so many scenes.
STOPPED = """
import os, signal, sys
from hoikit.cli import main
from hoikit.apps.batch.journal import Journal

left, number, add = int(sys.argv.pop()), int(sys.argv.pop()), Journal.add

def counted(*arguments):
    global left
    add(*arguments)
    if not (left := left - 1):
        os.kill(os.getpid(), number)

Journal.add = counted
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job starts without
main()
"""


@pytest.fixture
def command(trained, tmp_path, monkeypatch):
    hoikit.load(trained("duet"))  # converts the networks once, in this process
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for number in range(12):
        tiny.photo(number).save(f"photos/{number:02}.png")
    with recording(tmp_path / "clip.mp4", Fraction(10)) as add:
        for number in range(24):  # two shots, each a slow pan
            add(ImageChops.offset(tiny.photo(1 + number // 16), number // 2, 0), number / 10)
    words = ["detect", "photos", "clip.mp4", "--model", str(trained("duet")), "--threshold", "0"]

    def run(name, *options, stop=signal.SIGKILL, after=0):
        arguments = [*words, "--stride", "2", "--output", f"{name}.jsonl", "--draw", name, *options]
        program = [sys.executable, "-c", STOPPED, *arguments, str(int(stop)), str(after)]
        return subprocess.run(program, capture_output=True, text=True)

    return run


def test_after_each_kind_of_stop_no_work_is_lost_or_repeated(command, tmp_path):
    assert command("whole").returncode == 0
    stops = [(signal.SIGINT, 6, 130), (signal.SIGKILL, 5, -9), (signal.SIGTERM, 4, 143)]
    for stop, after, status in [*stops, (signal.SIGKILL, 6, -9)]:
        result = command("broken", "--resume", stop=stop, after=after)
        assert result.returncode == status and not (tmp_path / "broken.jsonl").exists()
        assert ("repeat the command with --resume" in result.stderr) == (stop != signal.SIGKILL)
    refused = command("broken", "--resume", "--phrase", "ride horse")
    assert refused.returncode == 1 and "another --vocabulary or --phrase" in refused.stderr
    assert command("broken", "--resume", after=4).returncode == 0  # three scenes were left
    assert (tmp_path / "broken.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()
    assert len(list(Video("broken/clip.mp4").frames())) == 24
    assert sorted(os.listdir("broken")) == sorted(os.listdir("whole"))  # noqa: PTH208
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("*.partial*")]


def test_a_photo_that_changed_meanwhile_is_looked_at_again(command, tmp_path):
    command("broken", after=5)
    tiny.photo(99).save("photos/01.png")
    command("broken", "--resume"), command("whole")
    assert (tmp_path / "broken.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()


def test_resuming_needs_an_output(labels):
    with pytest.raises(HoikitError, match="--resume needs an --output"):
        DetectionJob([labels], Choices(), resume=True)
