import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hoikit
from hoikit import HoikitError
from hoikit.apps.search import Index, index, ranking
from hoikit.apps.search.moments import distinct
from hoikit.models.folder import MODELS


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos/sub").mkdir(parents=True)
    for seed in range(6):
        tiny.photo(seed).save(tmp_path / "photos" / ("sub" * (seed % 2)) / f"{seed}.png")
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0)


def best_scores(scenes):
    best = ((s.image, s.interactions[0].score) for s in scenes if s.interactions)
    return {image: pytest.approx(score, rel=5e-3) for image, score in best}


def scores_of(scenes):
    return {scene.image: scene.interactions[0].score for scene in scenes}


@pytest.fixture
def passes(detector, monkeypatch):
    """A list of the photos that the detector is run on."""
    kind, seen = type(detector.model.predictor.detector), []
    call = kind.__call__
    monkeypatch.setattr(kind, "__call__", lambda *a: seen.append(a[1]) or call(*a))
    return seen


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        *((m, "hold horse") for m in MODELS),
        *(("duet", p) for p in ("feed cup", "Not smoking", "girl riding a horse without a hat")),
    ],
)
def test_search_ranks_by_what_detection_would_say(trained, photos, model, phrase):
    detector, before = hoikit.load(trained(model), threshold=0), sorted(photos.rglob("*"))
    found = hoikit.search(phrase, photos, model=detector)
    scores = [scene.interactions[0].score for scene in found]
    assert found and scores == sorted(scores, reverse=True)
    assert {link.phrase for scene in found for link in scene.interactions} == {phrase}
    assert scores_of(found) == best_scores(detector.stream(photos, phrases=phrase))
    assert sorted(photos.rglob("*")) == before


def test_the_index_follows_the_folder_and_a_new_phrase_reads_no_photo(
    detector, photos, passes, monkeypatch
):
    hoikit.search("ride horse", photos, model=detector)
    facts = (photos / "0.png").stat()
    tiny.photo(50).save(photos / "0.png")
    os.utime(photos / "0.png", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    tiny.photo(51).save(photos / "new.png")
    (photos / "2.png").unlink()
    (photos / "4.png").write_text("no longer a photo")
    errors = []
    hoikit.search("ride horse", photos, model=detector, on_error=errors.append)
    assert len(passes) == 6 + 2 and ["4.png" in str(error) for error in errors] == [True]
    (photos / "4.png").unlink()
    monkeypatch.setattr(index, "read_photo", None)
    found = hoikit.search("waving", photos, model=detector)
    assert scores_of(found) == best_scores(detector.stream(photos, phrases="waving"))


def test_only_a_shortlist_gets_a_close_look_unless_it_is_thorough(
    detector, photos, passes, monkeypatch, caplog
):
    monkeypatch.setattr(ranking, "SHORTLIST", 2)
    caplog.set_level("INFO", "hoikit")
    first, again = (hoikit.search("waving", photos, model=detector, top=1) for _ in "ab")
    assert first == again and len(passes) == 2 and "closely at 2 of 6" in caplog.text
    (best,) = hoikit.search("waving", photos, model=detector, top=1, thorough=True)
    assert len(passes) == 6 and "closely at 6 of 6" in caplog.text
    assert hoikit.search("waving", photos, model=detector, top=1) == [best]


@pytest.mark.parametrize("text", ["waving", "not waving", "waving without a hat", "cooking"])
def test_an_estimate_is_the_person_heads_answer_for_the_whole_photo(detector, text):
    from hoikit.media import read_photo
    from hoikit.models.duet.people import Framing, People

    retriever, predictor, phrase = (
        detector.retriever(),
        detector.model.predictor,
        detector.parse(text),
    )
    photo = read_photo(tiny.photo(1))
    image, present = predictor.embed_whole(photo)
    people = People(np.float32([[image, image, 0 * image]]), np.array([Framing.ALONE]))
    exact = present * predictor.answers([phrase]).chances(lambda _: people)[0]
    estimate = retriever.estimator(phrase, None)(retriever.summarise(photo))
    assert np.log(estimate) == pytest.approx(np.log(exact), abs=0.5)


def test_an_interrupted_index_goes_on(detector, photos):
    (photos / "3.png").write_text("")

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hoikit.search("ride horse", photos, model=detector, on_error=stop)
    (photos / "3.png").unlink()
    with Index(photos, detector) as found:
        found.scan()
        assert len(found.waiting) == 4


def moments(count):
    return np.column_stack([np.arange(count), np.zeros(count), np.arange(count)])


@pytest.mark.parametrize(
    ("scores", "results"),
    [
        ([0.1, 0.6, 0.9, 0.7, 0.95, 0.3, 0.1, 0.02], [4]),
        ([0.9, 0.0, 0.8], [0]),  # a short dip
        ([0.9, 0.8, 0.01, 0.01, 0.01, 0.01, 0.6, 0.7], [0, 7]),
    ],
)
def test_neighbouring_moments_count_as_one(scores, results):
    order = np.argsort(scores)[::-1].tolist()
    assert list(distinct(order, np.array(scores), moments(len(scores)))) == results


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=40))
def test_two_results_of_one_video_never_lie_within_two_seconds(scores):
    order = np.argsort(scores)[::-1].tolist()
    results = list(distinct(order, np.array(scores), moments(len(scores))))
    assert results[0] == order[0] and (np.diff(sorted(results)) > 2).all()


def test_a_video_gives_a_moment_and_is_counted_without_its_extra(
    detector, photos, monkeypatch, caplog
):
    tiny.video(photos / "clip.mp4")
    found = hoikit.search("waving", photos, model=detector, thorough=True)
    (moment,) = (scene for scene in found if scene.time is not None)
    looks = detector.stream(photos / "clip.mp4", phrases="waving", stride=4)
    assert (moment.frame, moment.time) in {(scene.frame, scene.time) for scene in looks}
    frame = hoikit.Video(photos / "clip.mp4").frame_at(moment.time)
    same = detector.detect(frame, phrases="waving").interactions[0].score
    assert moment.interactions[0].score == pytest.approx(same, rel=5e-3)
    monkeypatch.setattr(index, "find_spec", lambda _: None)
    assert len(hoikit.search("waving", photos, model=detector)) == 6
    assert "left out 1 video" in caplog.text


def test_two_searches_at_once_agree_and_a_damaged_index_is_rebuilt(detector, photos):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(
            lambda _: hoikit.search("ride horse", photos, model=detector), "ab"
        )
    with Index(photos, detector) as found:
        found.store.path.write_bytes(b"damaged" * 999)
    with pytest.raises(HoikitError, match="search again"):
        hoikit.search("ride horse", photos, model=detector)
    assert first == second == hoikit.search("ride horse", photos, model=detector)


@pytest.mark.parametrize("family", [tiny.yolos, tiny.owl])
def test_search_and_training_take_any_detector(family, small, labels, trained, photos, tmp_path):
    other = family(tmp_path / "other")
    hoikit.train(
        "duet", data=labels, output=tmp_path / "run", settings=small["duet"], detector=other
    )
    phrase = "feed wheelbarrow" if family is tiny.owl else "hold horse"
    found = hoikit.search(phrase, photos, model=trained("duet"), detector=other)
    loaded = hoikit.load(trained("duet"), detector=other, threshold=0)
    assert found and scores_of(found) == best_scores(loaded.stream(photos, phrases=phrase))
    shutil.rmtree(other)  # the trained folder has its own copy
    assert hoikit.search(phrase, photos, model=tmp_path / "run")
    with pytest.raises(HoikitError, match="cannot be exported"):
        hoikit.export(tmp_path / "run", output=tmp_path / "export")


def test_the_command_names_what_it_left_out_and_fails(cli, trained, photos):
    tiny.photo(1).save(os.fsdecode(os.fsencode(photos) + b"/latin\xe9.png"))
    result = cli("search", "ride horse", photos, "--model", trained("duet"))
    assert result.returncode == 1 and "latin" in result.stderr and "ride" in result.stdout


def test_the_command(cli, trained, detector, photos, tmp_path):
    command = "search", "Riding_a_horse", photos, "--model", trained("duet"), "--top", 4
    tiny.video(photos / "clip.mp4")
    result = cli(*command, "--preset", "fast", "--sheet", tmp_path / "sheet.jpg")
    links = [json.loads(line)["interactions"][0] for line in result.stdout.splitlines()]
    assert [link["phrase"] for link in links] == ["Riding_a_horse"] * 4
    assert Image.open(tmp_path / "sheet.jpg").width > 800
    assert "among the photos" in cli(*command, "--sheet", photos / "0.png").stderr
