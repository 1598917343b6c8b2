import csv
import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hoikit
from hoikit import HoikitError, Instance, Interaction, Scene, Video, find_events
from hoikit.apps.batch.journal import Journal
from hoikit.apps.video.files import draw_timeline, write_events
from hoikit.cli import app
from hoikit.inference.tracking import Tracker
from hoikit.models.prediction import Prediction
from hoikit.video.encoding import recording

BLACK, WHITE = (Image.new("RGB", (240, 60), colour) for colour in ("black", "white"))


def people(lefts, embeddings=None, score=0.8):
    count = len(lefts)
    xyxy = np.reshape([[left, 0, left + 30, 60] for left in lefts], (-1, 4))
    pairs = np.column_stack([np.arange(count), np.full(count, -1)])
    rows = pairs, np.full(count, "walk"), np.full(count, score)
    return Prediction(
        xyxy, np.full(count, "person"), np.full(count, 0.9), *rows, embeddings=embeddings
    )


def test_tracks_last_through_motion_and_a_miss_but_not_a_cut():
    follow, numbers = Tracker(), []
    for step in range(12):
        found = people(
            [] if step == 4 else [10 + 3 * step, 200 - 3 * step], score=0.8 - 0.6 * (step == 6)
        )
        found, tracks = follow(WHITE if step >= 9 else BLACK, step / 10, found)
        numbers.append(tracks.tolist())
        if step == 6:
            assert found.scores[0] == pytest.approx(0.2 + 0.6 * np.exp(-0.5))
    assert numbers == [[1, 2]] * 4 + [[]] + [[1, 2]] * 4 + [[3, 4]] * 3


def test_appearance_keeps_people_apart_who_swap_places_between_looks():
    follow, looks = Tracker(), np.array([[1, 0], [0.8, 0.6]])
    assert follow(BLACK, 0, people([80, 120], looks))[1].tolist() == [1, 2]
    assert follow(BLACK, 0.5, people([80, 120], looks[::-1]))[1].tolist() == [2, 1]
    assert follow(BLACK, 3, people([10], looks[:1]))[1].tolist() == [1]
    assert follow(BLACK, 30, people([10], looks[:1]))[1].tolist() == [3]


def scenes_of(pattern, verb="hold", video="a.mp4", stride=1):
    """A scene each quarter of a second, in which the cup has a new track each time."""
    for number, mark in enumerate(pattern):
        person = Instance((number, 0, 99, 1), "person", track=1)
        instances = [person, Instance((0, 0, 1, 1), "cup", track=2 + number % 3)]
        links = [Interaction(0, verb, 1, int(mark) / 10)] if mark != "." else []
        yield Scene(video, 9, 9, instances, links, number * stride, number / 4)


@pytest.mark.parametrize(
    ("pattern", "threshold", "expected"),
    [
        ("..8866..", 0, [(0.5, 1.5, 0.7)]),
        ("88....88", 0, [(0, 2, 0.8)]),
        ("88.....66.", 0, [(0, 0.5, 0.8), (1.75, 2.25, 0.6)]),
        ("...9....", 0, []),
        ("", 0, []),
        ("1388884411", 0.5, [(0.5, 2, 0.667)]),
        ("..99....", 0.5, [(0.5, 1, 0.9)]),
        (".666666.", 0.5, [(0.25, 1.75, 0.6)]),
        ("44444444", 0.5, []),
        ("....66....", 0.5, []),
    ],
)
def test_events(pattern, threshold, expected):
    events = find_events(scenes_of(pattern), threshold=threshold)
    assert [(e.start, e.end, e.confidence) for e in events] == expected


def test_an_event_says_who_at_its_peak_and_which_object_most():
    (event,) = find_events(scenes_of("6696"))
    assert (event.peak, event.box, event.object, event.object_track) == (
        0.5,
        (2, 0, 99, 1),
        "cup",
        2,
    )


@given(st.text(".369", max_size=30), st.integers(1, 9))
def test_no_event_ends_after_the_last_frame_or_overlaps_another(pattern, stride):
    events = list(find_events(scenes_of(pattern, stride=stride), threshold=0.5))
    edges = [0, *(edge for e in events for edge in (e.start, e.end))]
    assert edges == sorted(edges) and edges[-1] <= max((len(pattern) - 1 + 1 / stride) / 4, 0)


def test_events_of_two_videos_stay_apart_and_their_text_stays_text(tmp_path):
    scenes = itertools.chain(scenes_of("88", "=cmd $_$"), scenes_of("88", "=cmd $_$", "b.mp4"))
    events = list(find_events(scenes))
    write_events(events, tmp_path / "e.csv")
    draw_timeline(events, tmp_path / "e.png")
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["video"], row["verb"]) for row in rows] == [
        (v, "'=cmd $_$") for v in ("a.mp4", "b.mp4")
    ]


@pytest.fixture
def events(trained, tmp_path, monkeypatch):
    """The command, on a folder with two videos and a broken one between them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoikit.video.encoding.DRAWING", SimpleNamespace(mark=""))  # not drawings
    for name, count in ("a", 120), ("c", 20):
        with recording(Path(f"videos/{name}.mp4"), Fraction(10)) as add:
            for number in range(count):
                add(tiny.photo(number // 15), number / 10)
    Path("videos/b.mp4").write_text("no video")
    words = ["events", "videos", "--model", str(trained("duet")), "--threshold", "0"]
    return lambda *more: app([*words, "--phrase", "Not waving", *more], standalone_mode=False)


def test_a_broken_file_in_a_folder_loses_no_event_and_each_event_gets_a_clip(events, caplog):
    assert events("--output", "e.json", "--clips", "clips") == 1
    assert "b.mp4: is cut off" in caplog.text
    found = json.loads(Path("e.json").read_text())
    assert {(Path(e["video"]).name, e["phrase"]) for e in found} == {
        ("a.mp4", "Not waving"), ("c.mp4", "Not waving")
    }  # fmt: skip
    assert max(e["end"] for e in found) == 12
    clips = list(Path("clips").iterdir())
    assert len(clips) == len(found) and all(len(list(Video(c).frames())) > 3 for c in clips)


@pytest.mark.parametrize("stop", [4, 22])
def test_a_stopped_job_resumes_to_the_same_events(events, monkeypatch, stop):
    events("--output", "whole.csv")
    add, counter = Journal.add, itertools.count()

    def failing(*arguments):
        if next(counter) == stop:
            raise SystemExit
        add(*arguments)

    monkeypatch.setattr(Journal, "add", failing)
    with pytest.raises(SystemExit):
        events("--output", "e.csv")
    events("--output", "e.csv", "--resume")
    assert Path("e.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert next(counter) == 25 + 5 + 1  # no scene was stored twice


@pytest.fixture
def camera(tmp_path):
    """An RTSP server on loopback: its address, and a context in which it runs and has a stream."""
    if not (program := os.environ.get("HOIKIT_MEDIAMTX") or shutil.which("mediamtx")):
        pytest.skip("needs mediamtx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = f"127.0.0.1:{free.getsockname()[1]}"
    user = {
        "user": "me",
        "pass": "secret",
        "permissions": [{"action": "publish"}, {"action": "read"}],
    }
    settings = {"rtspAddress": place, "rtspTransports": ["tcp"], "authInternalUsers": [user]}
    settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"door": {}}}
    (tmp_path / "mediamtx.yml").write_text(json.dumps(settings))
    address = f"rtsp://me:secret@{place}/door"

    def publish(ready, done):
        while not done.wait(0.05):
            options = {"container_options": {"rtsp_transport": "tcp"}}
            with suppress(av.FFmpegError), av.open(address, "w", "rtsp", **options) as file:
                stream = file.add_stream("libx264", 10, {"tune": "zerolatency", "g": "2"})
                stream.cctx.width, stream.cctx.height = 96, 64
                for number in itertools.takewhile(lambda _: not done.wait(0.1), itertools.count()):
                    frame = av.VideoFrame.from_image(tiny.photo(1))
                    frame.pts = number
                    file.mux(stream.encode(frame))
                    ready.set()

    @contextmanager
    def running():
        ready, done = threading.Event(), threading.Event()
        with subprocess.Popen([program], cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
            (thread := threading.Thread(target=publish, args=(ready, done))).start()
            try:
                assert ready.wait(20)
                yield
            finally:
                server.kill(), done.set(), thread.join()

    return address, running


def test_a_camera_that_drops_is_reconnected_and_its_gap_is_an_event(camera, trained, caplog):
    (address, running), scenes = camera, []
    detector = hoikit.load(trained("duet"), threshold=0, phrases="waving")

    def watch(offline, count):
        while sum(scene.offline == offline for scene in scenes[-count:]) < count:
            scenes.append(next(stream))

    with running():
        with pytest.raises(HoikitError, match=r"(?i)door: .*unauthorized") as refusal:
            next(detector.stream(address.replace("secret", "wrong")))
        assert "wrong" not in str(refusal.value)
        stream = detector.stream(address, rate=4)
        watch(False, 5)
    watch(True, 2)
    with running():
        watch(False, 5)
        stream.close()
    (gap,) = (event for event in find_events(scenes) if event.verb == "camera offline")
    others = [event for event in find_events(scenes) if event.phrase]
    assert gap.end - gap.start > 0.5 and gap.clock and gap.person_track is None
    assert {e.end <= gap.start + 0.01 for e in others} == {True, False}
    assert all(e.end <= gap.start + 0.01 or e.start >= gap.end - 0.01 for e in others)
    assert "is offline" in caplog.text and "is back" in caplog.text and "secret" not in caplog.text
    with pytest.raises(HoikitError, match="door: Connection refused"):
        next(detector.stream(address))
