"""An output replaces only an earlier output of its own kind, and never an input."""

import shutil
from fractions import Fraction
from itertools import islice
from pathlib import Path

import pytest
import tiny
from PIL import Image

import hoikit
from hoikit import HoikitError, Instance, Interaction, Scene
from hoikit.cli import app
from hoikit.outputs import DRAWING, Outputs
from hoikit.video.encoding import recording

BOXES = [Instance((0, 0, 9, 9), "person", 0.9), Instance((5, 5, 20, 20), "horse", 0.9)]
PREDICTED = Scene("COCO_val2014_000000000007.jpg", 30, 30, BOXES, [Interaction(0, "ride", 1, 0.5)])


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.dataset(Path("set"), 3)
    Path("classes.csv").write_text("verb,object\nride,horse\n")
    Path("broken").mkdir()
    Path("broken/a.jpg").write_text("no photo")
    Path("broken.mp4").write_text("no video")
    with recording(Path("clip.mp4"), Fraction(2)) as add:
        for number in range(2):
            add(tiny.photo(1), number / 2)
    shutil.copytree(trained("duet"), "model")

    def command(line):
        words = line.split()
        if words[0] in ("detect", "events", "search"):
            words += ["--model", "model", "--threshold", "0"]
        if words[0] == "graph":
            words += ["--model", str(trained("consnet"))]
        return app(words, standalone_mode=False) or 0

    return command


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("detect set/images --output {}", "a.jsonl"),
        ("detect set/images --output {}", "a.jsonl.gz"),
        ("detect set/images --output {}", "a.csv"),
        ("detect set/images --draw .", "0.jpg"),
        ("detect clip.mp4 --draw out", "out/clip.mp4"),
        ("events clip.mp4 --output {}", "a.csv"),
        ("events clip.mp4 --output {}", "a.json"),
        ("events clip.mp4 --timeline {}", "a.png"),
        ("search ride_horse set/images --output {}", "a.jsonl"),
        ("search ride_horse set/images --sheet {}", "a.png"),
        ("data convert set/labels.jsonl --output {}", "a.xml"),
        ("data convert set/labels.jsonl --format ppdm --output {}", "a.json"),
        ("data convert set/labels.jsonl --format label-studio --output {}", "a.json"),
        ("data stats set/labels.jsonl --plot {}", "a.svg"),
        ("graph horse --output {}", "a.pdf"),
        ("evaluate --truth set/labels.jsonl --predictions set/labels.jsonl --least 1 --report {}",
         "a.html"),
    ],
)  # fmt: skip
def test_only_an_empty_file_or_its_own_kind_is_replaced_unasked(run, command, name):
    path, command = Path(name), command.format(name)
    path.parent.mkdir(exist_ok=True)
    tiny.photo(7).save(path, "JPEG")
    original = path.read_bytes()
    with pytest.raises(HoikitError, match=f"{name}: exists.*--overwrite"):
        run(command)
    assert path.read_bytes() == original
    assert run(f"{command} --overwrite") == 0 and path.read_bytes() != original
    assert run(command) == 0
    path.write_bytes(b"")
    assert run(command) == 0 and path.stat().st_size


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("detect set/images --output {}", "set/images/0.png"),
        ("detect set/labels.jsonl --output {}", "set/images/0.png"),
        ("detect set/images --vocabulary {0} --output {0}", "classes.csv"),
        ("detect set/images --output {}", "model/config.json"),
        ("events clip.mp4 --vocabulary {0} --output {0}", "classes.csv"),
        ("search ride_horse set/images --output {}", "model/model.safetensors"),
        ("data convert set/labels.jsonl --output {}", "set/images/1.png"),
        ("data stats set/labels.jsonl --plot {}", "set/images/1.png"),
    ],
)
def test_an_input_is_never_replaced_under_any_name(run, command, name):
    before, alias = Path(name).read_bytes(), Path("alias" + Path(name).suffix)
    alias.symlink_to(name)
    for path in (name, alias):
        with pytest.raises(HoikitError, match="also an input"):
            run(command.format(path) + " --overwrite")
    assert Path(name).read_bytes() == before


def test_output_followed_by_a_glob(run):
    with pytest.raises(HoikitError, match=r"0\.png: exists"):
        run("detect --output set/images/0.png set/images/1.png set/images/2.png")
    assert Image.open("set/images/0.png").size == (96, 64)


def test_predictions_never_replace_labels(run):
    labels = Path("set/labels.jsonl")
    before, nothing = labels.read_bytes(), Scene("a.jpg", 9, 9, [], [])
    for command in ("detect set/images", "search ride_horse set/images"):
        with pytest.raises(HoikitError, match="somebody's labels"):
            run(f"{command} --output {labels} --overwrite")
    for scenes in ([PREDICTED], iter([nothing, PREDICTED]), [nothing], []):
        with pytest.raises(HoikitError, match="somebody's labels"):
            hoikit.write_scenes(scenes, labels)
    assert labels.read_bytes() == before
    hoikit.write_scenes(islice(hoikit.read_scenes(labels), 2), labels)
    assert len(list(hoikit.read_scenes(labels))) == 2


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.pkl", None), ("a.json", "ppdm-detections"), ("a.json", "label-studio"), ("a.csv", None)],
)
def test_python_replaces_only_the_same_format(tmp_path, name, format):
    for _ in range(2):
        hoikit.write_scenes([PREDICTED], tmp_path / name, format)
    with pytest.raises(HoikitError, match="no earlier"):
        hoikit.write_scenes([PREDICTED], tmp_path / name, "scenes")
    hoikit.write_scenes([PREDICTED], tmp_path / name, "scenes", overwrite=True)


@pytest.mark.parametrize(
    ("command", "good", "bad"),
    [
        ("detect {} --output a.jsonl", "set/images", "broken"),
        ("search ride_horse {} --output a.jsonl", "set/images", "broken"),
        ("events {} --output a.csv", "clip.mp4", "broken.mp4"),
    ],
)
def test_a_run_that_reads_nothing_keeps_the_earlier_output(run, command, good, bad):
    assert run(command.format(good)) == 0
    before = (path := Path(command.split()[-1])).read_bytes()
    assert run(command.format(bad)) == 1 and path.read_bytes() == before


def test_so_does_a_stream_that_reads_nothing(run):
    hoikit.write_scenes([PREDICTED], "a.jsonl")
    with pytest.raises(HoikitError, match="is kept"):
        hoikit.write_scenes(hoikit.load("model").stream("broken", on_error=print), "a.jsonl")
    assert len(list(hoikit.read_scenes("a.jsonl"))) == 1


def test_a_drawing_saved_from_python_is_marked_but_a_plot_is_no_drawing(run):
    PREDICTED.draw(tiny.photo(0)).save("drawing.jpg")
    Outputs().check("drawing.jpg", DRAWING)
    run("data stats set/labels.jsonl --plot plot.png")
    with pytest.raises(HoikitError, match="no earlier drawing"):
        Outputs().check("plot.png", DRAWING)
