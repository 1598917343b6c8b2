import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
from PIL import Image

import hoikit
from hoikit import HoikitError
from hoikit.apps.search import Index, index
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


def only(phrase):
    return hoikit.Vocabulary([phrase.split()])


def ranking(scenes):
    best = ((s.image, s.interactions[0].score) for s in scenes if s.interactions)
    return {image: pytest.approx(score, rel=1e-3) for image, score in best}


@pytest.mark.parametrize(
    ("model", "phrase"), [*((m, "hold horse") for m in MODELS), ("duet", "feed cup")]
)
def test_search_ranks_by_what_detection_would_say(trained, photos, model, phrase):
    detector, before = hoikit.load(trained(model), threshold=0), sorted(photos.rglob("*"))
    found = hoikit.search(phrase, photos, model=detector)
    scores = [scene.interactions[0].score for scene in found]
    assert found and scores == sorted(scores, reverse=True)
    assert {s.image: s.interactions[0].score for s in found} == ranking(
        detector.stream(photos, vocabulary=only(phrase))
    )
    assert sorted(photos.rglob("*")) == before


def test_the_index_follows_the_folder_and_a_new_phrase_reads_no_photo(
    detector, photos, monkeypatch
):
    with Index(photos, detector, ("feed", "horse")) as found:
        assert (found.update(), found.update()) == (6, 0)
        facts = (photos / "0.png").stat()
        tiny.photo(50).save(photos / "0.png")
        os.utime(photos / "0.png", ns=(facts.st_atime_ns, facts.st_mtime_ns))
        tiny.photo(51).save(photos / "new.png")
        (photos / "2.png").unlink()
        (photos / "4.png").write_text("no longer a photo")
        errors = []
        assert found.update(errors.append) == 3 and "4.png" in str(errors[0])
        monkeypatch.setattr(index, "read_photo", None)
        result = {s.image: s.interactions[0].score for s in found.query()}
    assert result == ranking(
        detector.stream(photos, vocabulary=only("feed horse"), on_error=errors.append)
    )


def test_a_shortlist_bounds_the_photos_that_a_new_phrase_is_scored_on(
    detector, photos, monkeypatch
):
    monkeypatch.setattr(index, "SHORTLIST", 2)
    with Index(photos, detector, ("feed", "horse")) as found:
        found.update()
        read, features = [], found.store.features
        found.store.features = lambda photo: read.append(photo) or features(photo)
        assert (len(found.query(top=1)), len(read)) == (1, 3)


def test_an_interrupted_index_goes_on(detector, photos):
    (photos / "3.png").write_text("")

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hoikit.search("ride horse", photos, model=detector, on_error=stop)
    (photos / "3.png").unlink()
    with Index(photos, detector, ("feed", "horse")) as found:
        assert found.update() == 4


def test_two_searches_at_once_agree_and_a_damaged_index_is_rebuilt(detector, photos):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(
            lambda _: hoikit.search("ride horse", photos, model=detector), "ab"
        )
    with Index(photos, detector, ("feed", "horse")) as found:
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
    assert found and ranking(found) == {
        s.image: s.interactions[0].score
        for s in loaded.stream(photos, vocabulary=only(phrase))
        if s.interactions
    }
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
    result = cli(*command, "--sheet", tmp_path / "sheet.jpg")
    assert [json.loads(line)["interactions"][0]["verb"] for line in result.stdout.splitlines()] == [
        "ride"
    ] * 4
    assert Image.open(tmp_path / "sheet.jpg").width > 800
    assert "among the photos" in cli(*command, "--sheet", photos / "0.png").stderr
