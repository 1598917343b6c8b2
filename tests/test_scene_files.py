import contextlib
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoikit import HoikitError, Instance, Interaction, Scene, read_scenes, write_scenes
from hoikit.data import streams
from hoikit.vocabulary import normalise

LINE = (
    '{"image": "images/a.jpg", "width": 64, "height": 48, "instances": ['
    '{"box": [1, 2, 30, 40], "label": "Person"}, {"box": [5, 6, 7, 8], "label": "Dining_Table"}], '
    '"interactions": [{"person": 0, "verb": "Sit_At", "object": 1, "score": 0.5}]}'
)

numbers = st.floats(allow_nan=False, allow_infinity=False)
maybe_number, maybe_count = st.none() | numbers, st.none() | st.integers(0, 999)
names = st.text(min_size=1, max_size=6).map(normalise).filter(bool)
spans = st.tuples(numbers, numbers).map(sorted)
xyxy = st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans)


@st.composite
def scenes(draw):
    instance = st.builds(Instance, xyxy, names, maybe_number, maybe_count)
    instances, links = draw(st.lists(instance, max_size=3)), []
    if instances:
        index = st.integers(0, len(instances) - 1)
        link = st.builds(Interaction, index, names, st.none() | index, maybe_number)
        links = draw(st.lists(link, max_size=3))
    image = draw(st.sampled_from(["", "a.jpg", "images/Ünï 馬.PNG", "line\nbreak.jpg"]))
    width, height = draw(st.integers(1, 9999)), draw(st.integers(1, 9999))
    return Scene(image, width, height, instances, links, draw(maybe_count), draw(maybe_number))


def empty(image):
    return Scene(str(image), 4, 3, [], [])


@given(st.lists(scenes(), max_size=3), st.sampled_from(["s.jsonl", "s.jsonl.gz"]))
def test_scenes_round_trip(tmp_path_factory, items, name):
    with contextlib.chdir(tmp_path_factory.getbasetemp()):
        Path(name).unlink(missing_ok=True)
        write_scenes(iter(items), name)
        assert list(read_scenes(name)) == items


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_marks_line_endings_and_blank_lines_are_ignored(tmp_path, pack):
    (tmp_path / "s.jsonl").write_bytes(pack(f"\ufeff{LINE}\r\n \r\n\n\ufeff{LINE}".encode()))
    first, second = read_scenes(tmp_path / "s.jsonl")
    assert first == second
    assert str(first) == "person sit at dining table 0.50"
    assert first.image == str(tmp_path / "images" / "a.jpg")


def test_numbers_may_have_a_point_or_quotes(tmp_path):
    loose = LINE.replace("64", "64.0").replace("0.5", '"0.5"').replace(": 1,", ": 1.0,")
    (tmp_path / "s.jsonl").write_text(f"{LINE}\n{loose}")
    first, second = read_scenes(tmp_path / "s.jsonl")
    assert repr(first) == repr(second)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"object": 1', '"object": 2', r"interactions\[0\].object: 2 is not an index"),
        ('"object": 1', '"object": -1', r"interactions\[0\].object: -1"),
        ('"person": 0', '"person": -1', r"interactions\[0\].person: -1"),
        ("0.5", "NaN", r"interactions\[0\].score: nan is not a finite"),
        ("0.5", '"NaN"', r"interactions\[0\].score: nan is not a finite"),
        ('"object": 1', '"object": 0.5', r"interactions\[0\].object"),
        ("0.5", "1e999", r"interactions\[0\].score: inf is not a finite"),
        ("0.5", '"high"', r"interactions\[0\].score"),
        ("30, 40", "Infinity, 40", r"instances\[0\].box: .* is not finite"),
        ("7, 8", "4, 8", r"instances\[1\].box: .* is inverted"),
        ("7, 8", "7", r"instances\[1\].box"),
        ('"Person"', '"Person", "score": NaN', r"instances\[0\].score"),
        ("Person", "", r"instances\[0\].label: is empty"),
        ("Sit_At", "_", r"interactions\[0\].verb: is empty"),
        ("64", "-1", "width: -1"),
        ('"height": 48,', "", "height"),
    ],
)
def test_a_fault_names_file_line_image_and_field(tmp_path, old, new, cause):
    (tmp_path / "s.jsonl").write_text(f"{LINE}\n\n{LINE.replace(old, new)}\n")
    stream = read_scenes(tmp_path / "s.jsonl")
    assert next(stream).width == 64  # it streams: the fault has not been reached yet
    with pytest.raises(HoikitError, match=rf"\A.*s.jsonl: line 3: .*images/a.jpg.*{cause}.*\Z"):
        next(stream)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINE[:90].encode(), "one whole JSON object a line"),
        (json.dumps(json.loads(LINE), indent=1).encode(), "one whole JSON object a line"),
        (b"7", "not a JSON object"),
        (LINE.encode("utf-16"), "not UTF-8"),
        (LINE.replace("a.jpg", "é.jpg").encode("cp1252"), "not UTF-8"),
        (LINE.replace("a.jpg", r"\u0000").encode(), "null character"),
        (gzip.compress(LINE.encode(), mtime=0)[:-20], "cut off"),
        (b'{"x":' + b"[" * 100_000, "one whole JSON object a line"),
    ],
    ids=["cut", "indented", "number", "utf-16", "cp1252", "null", "gzip", "nested"],
)
def test_a_file_that_holds_no_scenes_says_why(tmp_path, content, cause):
    (tmp_path / "s.jsonl").write_bytes(content)
    with pytest.raises(HoikitError, match=f"s.jsonl: (line 1: |the gzip).*{cause}"):
        list(read_scenes(tmp_path / "s.jsonl"))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(HoikitError, match=r"gone\.jsonl: No such file"):
        list(read_scenes(tmp_path / "gone.jsonl"))
    with pytest.raises(HoikitError, match="is a folder"):
        write_scenes([], tmp_path)


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_BYTES", 1 << 20)
    (tmp_path / "s.jsonl.gz").write_bytes(gzip.compress(b" " * (2 << 20)))
    with pytest.raises(HoikitError, match="line 1: is over the limit of 1 MiB"):
        list(read_scenes(tmp_path / "s.jsonl.gz"))


@pytest.mark.parametrize("output", ["s.jsonl", "new/s.jsonl", "link/s.jsonl", "link/../s.jsonl"])
@pytest.mark.parametrize("image", ["a.jpg", "link/a.jpg", "link/../a.jpg"])
def test_images_still_open_through_linked_folders(tmp_path, monkeypatch, output, image):
    monkeypatch.chdir(tmp_path)
    Path("deep/down").mkdir(parents=True)
    Path("link").symlink_to("deep/down")
    Path(image).touch()
    write_scenes([empty(image)], output)
    assert not Path(json.loads(Path(output).read_text())["image"]).is_absolute()
    for spelling in (output, Path(output).resolve()):
        (scene,) = read_scenes(spelling)
        assert Path(scene.image).samefile(image)


def test_a_linked_image_folder_keeps_its_name(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "images").symlink_to("disk")
    write_scenes([empty(tmp_path / "images" / "a.jpg")], tmp_path / "s.jsonl")
    assert json.loads((tmp_path / "s.jsonl").read_text())["image"] == "images/a.jpg"


def test_standard_output_gets_each_scene_at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipe = io.BytesIO()

    def produce():
        yield empty(tmp_path / "馬.jpg")
        assert json.loads(pipe.getvalue())["image"] == "馬.jpg"
        yield empty("")

    with contextlib.redirect_stdout(io.TextIOWrapper(io.BufferedWriter(pipe), "ascii")):
        write_scenes(produce(), None)
        assert json.loads(pipe.getvalue().splitlines()[1])["image"] == ""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        write_scenes([empty("馬.jpg")], None)
    assert json.loads(text.getvalue())["image"] == "馬.jpg"


def test_a_bad_scene_is_not_written_and_the_old_file_stays(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text("old")
    bad = Scene("b.jpg", 4, 3, [Instance((0, 0, 1, 1), "person", float("nan"))], [])
    with pytest.raises(HoikitError, match=r"b.jpg.*instances\[0\].score"):
        write_scenes([empty("a.jpg"), bad], path, overwrite=True)
    with pytest.raises(HoikitError, match="not valid UTF-8"):
        write_scenes([empty("caf\udce9.jpg")], path, overwrite=True)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_numpy_numbers_are_written_and_gzip_is_reproducible(tmp_path):
    person = Instance(np.array([0, 0, 1.5, 2], np.float32), "person", np.float32(0.25))
    for name in ("a.jsonl.gz", "b.JSONL.GZ"):
        write_scenes([Scene("", np.int64(4), 3, [person], [])], tmp_path / name)
    packed = (tmp_path / "a.jsonl.gz").read_bytes()
    assert packed == (tmp_path / "b.JSONL.GZ").read_bytes()
    expected = [{"box": [0, 0, 1.5, 2], "label": "person", "score": 0.25}]
    assert json.loads(gzip.decompress(packed))["instances"] == expected
