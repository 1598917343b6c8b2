import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import tiny
from PIL import Image

import hoikit
from hoikit import HoikitError
from hoikit import runtime as backends
from hoikit.apps.batch.job import DetectionJob
from hoikit.cli import expand_wildcards
from hoikit.inference.opening import Choices


@pytest.fixture(scope="module")
def model(trained):
    hoikit.load(trained("duet"))  # converts the networks once, in this process
    return ["--model", trained("duet"), "--threshold", "0"]


@pytest.fixture
def photos(tmp_path):
    for name in ("a.JPG", "sub/a.png", "[red]é.webp"):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        tiny.photo(len(name)).save(path)
    return tmp_path / "photos"


def test_a_pipe_gets_scenes_and_each_photo_its_own_drawing(cli, model, photos, tmp_path):
    result = cli("detect", "photos", *model, "--draw", "drawn", cwd=tmp_path)
    images = {json.loads(line)["image"] for line in result.stdout.splitlines()}
    assert (result.returncode, result.stderr) == (0, "")
    assert images == {"photos/a.JPG", "photos/sub/a.png", "photos/[red]é.webp"}
    assert {p.name for p in (tmp_path / "drawn").iterdir()} == {"a.jpg", "a-2.jpg", "[red]é.jpg"}


def test_a_terminal_gets_a_table_and_a_progress_bar(model, photos):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "hoikit", "detect", "[red]é.webp", *model]
    options = {"stdout": terminal, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(command, cwd=photos, **options) as child:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal says that it was closed
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
    os.close(screen)
    assert child.returncode == 0, shown
    assert all(text in shown.decode() for text in ("[red]é.webp", "person box", "Detecting"))


def test_broken_files_are_named_and_the_rest_are_written(cli, model, photos, tmp_path):
    (photos / "broken.jpg").write_bytes((photos / "a.JPG").read_bytes()[:300])
    tiny.photo(0).save(os.fsdecode(os.fsencode(photos) + b"/latin\xe9.png"))
    result = cli("detect", photos, *model, "--output", tmp_path / "out.jsonl")
    assert result.returncode == 1
    assert "broken.jpg" in result.stderr and "latin" in result.stderr
    assert len(result.stderr.splitlines()) == 2
    assert len(list(hoikit.read_scenes(tmp_path / "out.jsonl"))) == 3


def test_python_finishes_a_folder_before_it_raises(trained, photos):
    (photos / "0.jpg").write_text("not a photo")
    scenes = []
    with pytest.raises(HoikitError, match=r"0\.jpg"):
        scenes.extend(hoikit.load(trained("duet")).stream(photos))
    assert len(scenes) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "nowhere"], "nowhere: no such model folder"),
        (["--model", "."], "has no config.json"),
        (["--device", "tpu"], "unknown device"),
        (["--device", "cuda:99"], "not available"),
        (["--threshold", "70"], "between 0 and 1"),
        (["--vocabulary", "absent.csv"], "absent.csv"),
        (["--treshold", "1"], "--threshold"),
        (["absent.jpg"], "absent.jpg: no such file"),
    ],
)
def test_a_mistake_is_one_line(cli, photos, options, cause):
    result = cli("detect", photos, *options)
    assert result.returncode and result.stdout == ""
    assert cause in result.stderr and len(result.stderr.splitlines()) == 1


def test_no_odd_file_loses_the_job(cli, model, photos, tmp_path):
    Image.new("RGB", (70_000, 40)).save(photos / "strip.png")
    (photos / "loop.jpg").symlink_to("loop.jpg")
    (photos / "notes.json").write_text("{")
    (photos / "empty").mkdir()
    os.mkfifo(photos / "sub/pipe.jpg")
    options = "--output", tmp_path / "out.jsonl", "--draw", tmp_path / "drawn"
    result = cli("detect", *photos.iterdir(), *model, *options)
    named = [line.split(": ")[1].rpartition("/")[2] for line in result.stderr.splitlines()]
    assert (result.returncode, sorted(named)) == (1, ["empty", "loop.jpg", "notes.json"])
    assert len(list(hoikit.read_scenes(tmp_path / "out.jsonl"))) == 4
    assert Image.open(tmp_path / "drawn/strip.jpg").width == 65_500


def test_drawings_inside_the_input_folder_are_not_detected_on(cli, model, photos):
    first, second = (cli("detect", photos, *model, "--draw", photos / "drawn") for _ in range(2))
    assert second.returncode == 0 and "left out 3 pictures that hoikit drew" in second.stderr
    assert first.stdout == second.stdout and len(first.stdout.splitlines()) == 3
    assert len(hoikit.search("ride horse", photos, model=model[1])) <= 3
    with pytest.raises(HoikitError, match="holds input photos"):
        DetectionJob([photos], Choices(), None, photos / "sub")


@pytest.mark.parametrize("name", ["pages.tiff", "moving.gif", "moving.webp", "moving.png"])
def test_further_pages_are_not_dropped_without_a_word(trained, tmp_path, name, caplog):
    tiny.photo(0).save(tmp_path / name, save_all=True, append_images=[tiny.photo(1)])
    tiny.photo(0).save(tmp_path / f"one-{name}")
    assert len(list(hoikit.load(trained("duet")).stream(tmp_path))) == 2
    (message,) = (text for text in caplog.messages if "first page" in text)
    assert message.startswith(f"{tmp_path / name}:")


def test_wildcards_are_expanded_where_the_shell_does_not(photos, monkeypatch):
    monkeypatch.chdir(photos)
    words = ["detect", "[red]*", "*/*.png", "none*.jpg", "--phrase", "riding a horse?"]
    assert expand_wildcards(words) == ["detect", "[red]é.webp", "sub/a.png", *words[3:]]


@pytest.mark.parametrize(
    ("gpu", "device"), [((6, 1), "cpu"), ((8, 9), "cuda"), ((10, 0), "cpu"), ((13, 0), "cuda")]
)
def test_auto_takes_only_a_gpu_that_pytorch_has_kernels_for(gpu, device, monkeypatch):
    import torch

    monkeypatch.setattr(backends, "_gpus", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: gpu)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "compute_120"])
    assert backends.resolve_device("auto") == device
    if device == "cpu":
        with pytest.raises(HoikitError, match="no kernels"):
            backends.resolve_device("cuda")
