import itertools
import json
import os
import signal
import threading
import time
from fractions import Fraction

import av
import numpy as np
import pytest
import tiny

import hoikit
from hoikit import HoikitError, Instance, Scene, Video
from hoikit.apps.batch.filming import between, filmed
from hoikit.apps.batch.job import DetectionJob
from hoikit.inference.watching import predictions
from hoikit.models.folder import MODELS
from hoikit.models.prediction import Prediction
from hoikit.video import Sampling, find_videos, is_video
from hoikit.video.encoding import recording


def film(path, times=None, size=(96, 64), rotation=0, mirrored=False):
    """Each frame is one shade of grey, lighter than the last, with a red top left corner."""
    times = times or [Fraction(n, 10) for n in range(20)]
    options = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=options) as file:
        stream = file.add_stream("libx264", 10)
        stream.cctx.width, stream.cctx.height = size
        stream.cctx.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        stream.cctx.time_base = Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        random = np.random.default_rng(0)
        for number, seconds in enumerate(times):
            pixels = random.integers(0, 40, (*size[::-1], 3), np.uint8) + np.uint8(10 * number)
            pixels[:16, :16] = 255, 0, 0
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = int(seconds * 1000), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def shade(picture):
    return round((np.asarray(picture)[20:, 20:].mean() - 16) / 10)


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_gives_a_scene_a_frame(trained, model, tmp_path):
    detector = hoikit.load(trained(model), threshold=0)
    scenes = list(detector.stream(film(tmp_path / "a.mp4"), stride=3))
    assert [(s.frame, s.time) for s in scenes] == [(n, n / 10) for n in range(0, 20, 3)]
    assert {(s.image, s.width, s.height) for s in scenes} == {(str(tmp_path / "a.mp4"), 96, 64)}
    assert any(scene.interactions for scene in scenes)


@pytest.mark.parametrize(("rotation", "corner"), [(0, (4, 4)), (90, (4, 91)), (-90, (59, 4))])
def test_phone_videos_are_turned_upright(tmp_path, rotation, corner):
    photo = next(Video(film(tmp_path / "a.mov", rotation=rotation)).frames()).photo
    assert photo.pixels.size == (photo.width, photo.height) == ((64, 96) if rotation else (96, 64))
    assert photo.pixels.getpixel(corner)[0] > 200 > 60 > photo.pixels.getpixel(corner)[1]


def test_a_mirrored_video_is_shown_mirrored(tmp_path):
    photo = next(Video(film(tmp_path / "a.mov", mirrored=True)).frames()).photo
    assert photo.pixels.getpixel((91, 4))[0] > 200


def test_a_scene_file_opens_no_camera(detector, tmp_path):
    hoikit.write_scenes([Scene("camera:0", 9, 9, [], [], 0, 0)], tmp_path / "s.jsonl")
    with pytest.raises(HoikitError, match="came from camera:0"):
        next(detector.stream(tmp_path / "s.jsonl"))


def test_a_signal_ends_a_live_source_with_its_files_complete(detector, tmp_path, monkeypatch):
    def camera():
        for number in itertools.count():
            if number == 30:
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.02)
            yield tiny.photo(0)

    monkeypatch.setattr("hoikit.apps.batch.job.expand", lambda *_: [Video(camera(), live=True)])
    job = DetectionJob([], detector.choices, tmp_path / "s.jsonl", tmp_path / "drawn")
    job.run()
    (drawn,) = (tmp_path / "drawn").iterdir()
    assert (
        len(list(hoikit.read_scenes(tmp_path / "s.jsonl"))) == len(list(Video(drawn).frames())) > 0
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_scene_draws_on_its_own_frame(tmp_path, name):
    path = film(tmp_path / name)
    for frame in Video(path).frames(None, Sampling(6)):
        assert shade(Scene(str(path), 96, 64, [], [], 0, frame.time).draw()) == frame.number


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("steps", [[100] * 14, [40, 300, 70, 100, 33, 500, 100] * 2])
def test_the_drawn_video_keeps_every_frame_and_its_time(detector, tmp_path, steps, stride):
    times = [Fraction(t, 1000) for t in itertools.accumulate(steps, initial=0)]
    video = Video(film(tmp_path / "odd.mp4", times, (97, 65)))
    scenes = list(
        filmed(
            detector.stream(video, stride=stride, threshold=1),
            video,
            tmp_path / "b.mp4",
            0,
            pytest.fail,
        )
    )
    assert [scene.time for scene in scenes] == list(map(float, times[::stride]))
    drawn = list(Video(tmp_path / "b.mp4").frames())
    assert [(f.time, shade(f.photo.pixels)) for f in drawn] == [
        (float(t), n) for n, t in enumerate(times)
    ]
    with av.open(str(tmp_path / "b.mp4")) as file:
        stream = file.streams.video[0]
        assert (stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt) == (98, 66, "yuv420p")
        if len({*steps}) == 1:
            assert (stream.average_rate, file.duration) == (10, 1_500_000)
        assert 0 < file.duration / 1e6 - times[-1] < 0.11


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cut_off_file_gives_its_frames_and_an_error(detector, tmp_path, name):
    data = film(tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    scenes = []
    with pytest.raises(HoikitError, match=f"{name}: is cut off"):
        scenes.extend(detector.stream(tmp_path / name))
    assert 3 < len(scenes) < 20


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile real.mp4\n"])
def test_what_is_no_video_is_named_and_a_playlist_is_not_followed(detector, tmp_path, content):
    film(tmp_path / "real.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(HoikitError, match=r"a\.mp4: .*not a video"):
        list(detector.stream(tmp_path / "a.mp4"))


def test_metadata_that_is_not_utf8_does_no_harm(tmp_path):
    data = film(tmp_path / "a.mkv").read_bytes()
    (tmp_path / "a.mkv").write_bytes(data.replace(b"Lavf", b"\xe9\xff\xfeL"))
    assert len(list(Video(tmp_path / "a.mkv").frames())) == 20


def test_a_drawing_that_fails_loses_no_scene(detector, tmp_path):
    video, errors = Video(film(tmp_path / "a.mp4")), []
    scenes = filmed(detector.stream(video), video, tmp_path / "a.mp4/b.mp4", 0, errors.append)
    assert len(list(scenes)) == 20 and "could not be drawn" in str(*errors)


def test_a_cameras_password_stays_out_of_its_name():
    assert Video("rtsp://me:p@ss@127.0.0.1/door?key=1").name == "rtsp://127.0.0.1/door"


def test_frames_are_read_only_a_little_ahead_and_the_reader_stops(detector):
    made, threads = itertools.count(), threading.active_count()
    scenes = detector.stream(Video((tiny.photo(0) for _ in made), rate=5))
    assert [scene.time for scene in itertools.islice(scenes, 3)] == [0, 0.2, 0.4]
    scenes.close()
    assert next(made) < 12 and threading.active_count() == threads


def test_a_live_source_drops_frames():
    taken, sent = threading.Event(), threading.Event()

    def camera():
        yield tiny.photo(0)
        taken.wait()
        yield from map(tiny.photo, range(30))
        sent.set()

    frames = Video(camera(), live=True).frames()
    assert next(frames).number == 0
    taken.set()
    sent.wait()
    time.sleep(0.01)
    assert [frame.number for frame in frames] == [30]


def test_any_container_opens_whatever_its_suffix_and_a_whole_file_is_whole(tmp_path):
    for name, container, codec in ("a.asf", "asf", "wmv2"), ("b.cam", "nut", "mpeg4"):
        with av.open(str(tmp_path / name), "w", container) as file:
            stream = file.add_stream(codec, 2)
            stream.cctx.width, stream.cctx.height = 96, 64
            for seed in range(2):
                file.mux(stream.encode(av.VideoFrame.from_image(tiny.photo(seed))))
            file.mux(stream.encode())
        assert is_video(tmp_path / name) and len(list(Video(tmp_path / name).frames())) == 2
    tiny.photo(0).save(tmp_path / "photo.cam", "JPEG")
    (tmp_path / "notes.nfo").write_text("A line of text.\n" * 999)
    assert [path.name for path in find_videos(tmp_path)] == ["a.asf", "b.cam"]


@pytest.mark.parametrize(("moving", "people", "looks"), [(1, 1, 24), (0, 1, 2), (1, 0, 12)])
def test_a_rate_spends_little_on_a_still_picture_or_an_empty_one(tmp_path, moving, people, looks):
    with recording(tmp_path / "a.mp4", Fraction(10)) as add:
        for number in range(120):
            add(tiny.photo(number * moving), number / 10)
    rows, seen = (np.zeros((0, 2), int), np.array([], str), np.zeros(0)), []
    found = Prediction(np.ones((1, 4)), np.array(["person"]), np.array([people]), *rows)

    def look(photo, number):
        return seen.append(number) or found

    results = list(predictions(Video(tmp_path / "a.mp4"), Sampling(rate=2), 64, look, None))
    assert [frame.number for frame, _ in results] == [*range(0, 120, 5), 119]
    assert len(seen) == looks and all(each is found for _, each in results)


def test_drawn_boxes_move_between_looks():
    first, second = (
        Scene("a", 9, 9, [Instance((x, 0, x + 2, 2), "person", track=1)], [], 0, x) for x in (0, 4)
    )
    assert between(first, second, 1).instances[0].box == (1, 0, 3, 2)


def test_the_commands(cli, trained, detector, tmp_path):
    film(tmp_path / "clip.mp4")
    model = "--model", trained("duet"), "--threshold", "0"
    found = cli("detect", "clip.mp4", *model, "--output", "s.jsonl", "--draw", "out", cwd=tmp_path)
    assert (found.returncode, found.stderr) == (0, "")
    assert len(list(Video(tmp_path / "out/clip.mp4").frames())) == 20
    options = "--json", "--stride", 1, "--timeline", "t.png"
    watched = cli("events", "clip.mp4", *model, *options, cwd=tmp_path)
    assert json.loads(watched.stdout) and (tmp_path / "t.png").exists()
    assert cli("events", "s.jsonl", *model, "--json", cwd=tmp_path).stdout == watched.stdout
    assert (
        "must end with .csv" in cli("events", "clip.mp4", "--output", "e.txt", cwd=tmp_path).stderr
    )
