"""`hoikit serve FOLDER`: its endpoints, its marks, and its page in a browser."""

import csv
import io
import json
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import tiny
from PIL import Image
from playwright.sync_api import expect
from serving import HOSTILE, browsing, serving

import hoikit
from hoikit import HoikitError
from hoikit.apps.library.library import Library
from hoikit.apps.library.marks import Marks


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOIKIT_DATA", str(tmp_path / "data"))
    (tmp_path / "photos").mkdir()
    for number in range(10):
        tiny.lit(number).save(tmp_path / f"photos/{number}.png")
    return tmp_path / "photos"


@contextmanager
def served(detector, folder):
    with Library(detector, Marks(folder)) as library, serving(detector, library=library) as client:
        yield client


def until(client, path, done, **asked):
    for _ in range(600):
        if done(answer := client.get(f"/library/{path}", params=asked).json()):
            return answer
        time.sleep(0.05)
    raise AssertionError(answer)


def results(client, phrase="glowing"):
    until(
        client,
        "status",
        lambda s: s["scanned"] and s["extracted"] == s["entries"] > s["waiting"] == 0,
    )
    return until(client, "search", lambda found: not found["pending"], phrase=phrase)["results"]


def mark(client, result, right, phrase="glowing"):
    verdict = {"id": result["id"], "phrase": phrase, "box": result["person"], "right": right}
    return client.post("/library/marks", json=verdict)


def is_light(result):
    return int(Path(result["name"]).stem) % 2 == 1


def test_marks_teach_survive_a_restart_and_are_saved(detector, trained, folder, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}
    with served(detector, folder) as client:
        assert "nothing to teach" in client.post("/library/teach").text
        other, untaught = results(client, "waving"), results(client)
        # The marks go against the order that the model gives by itself.
        wanted = {r["name"]: is_light(r) != is_light(untaught[0]) for r in untaught}
        for result in sorted(untaught, key=lambda r: r["name"])[:7]:
            mark(client, result, wanted[result["name"]]).raise_for_status()
        assert client.post("/library/undo").json()["name"] == "6.png"
        assert client.post("/library/teach").json() == {"used": 6, "unused": 0}
        taught = results(client)
        assert [wanted[r["name"]] for r in taught] == [True] * 5 + [False] * 5
        assert results(client, "waving") == other

        model = client.post("/library/model").json()["folder"]
        zipfile.ZipFile(io.BytesIO(client.get("/library/model.zip").content)).extractall(tmp_path)
        for saved in (model, tmp_path / "taught"):
            best = (
                hoikit.load(saved, threshold=0).detect(folder / taught[0]["name"]).interactions[0]
            )
            assert (best.verb, best.score) == (
                "glowing",
                pytest.approx(taught[0]["score"], rel=0.01),
            )
        (tmp_path / "marks.jsonl").write_bytes(client.get("/library/marks.jsonl").content)
        labels = {Path(s.image).name: str(s) for s in hoikit.read_scenes(tmp_path / "marks.jsonl")}
        assert labels == {
            f"{n}.png": f"person {'not ' * (not wanted[f'{n}.png'])}glowing" for n in range(6)
        }
    assert {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]} == before
    with served(detector, folder) as client:
        assert results(client) == taught and any(result["mark"] for result in taught)
        assert client.get("/library/status").json()["marks"] == 6


@pytest.mark.parametrize("right", [True, False])
def test_marks_that_all_agree_move_their_scores_that_way(detector, folder, right):
    with served(detector, folder) as client:
        marked = {r["id"]: r for r in results(client)[:3]}
        for result in marked.values():
            mark(client, result, right)
        client.post("/library/teach").raise_for_status()
        moved = [
            r["score"] - marked[r["id"]]["score"] for r in results(client) if r["id"] in marked
        ]
        assert len(moved) == 3 and all(change * (1 if right else -1) > 0 for change in moved)


def test_a_moved_photo_keeps_its_mark_and_a_deleted_one_is_said_to_be_gone(detector, folder):
    with served(detector, folder) as client:
        moved, deleted, *_ = results(client)
        mark(client, moved, True), mark(client, deleted, False)
        (folder / moved["name"]).rename(folder / "moved.png")
        (folder / deleted["name"]).unlink()
        for answer in (
            client.get(f"/library/media/{deleted['id']}/small"),
            mark(client, deleted, True),
        ):
            assert answer.status_code == 404 and "moved, changed or deleted" in answer.text
        until(client, "status", lambda state: state["files"] == state["entries"] == 9)
        marks = {r["name"]: r["mark"] for r in results(client) if r["mark"] is not None}
        assert marks == {"moved.png": True}
        assert client.post("/library/teach").json() == {"used": 1, "unused": 1}


def test_only_media_inside_the_folder_is_given_out_and_only_to_our_page(detector, folder, tmp_path):
    tiny.photo(1).save(tmp_path / "outside.png")
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    hoikit.search("waving", folder, model=detector)  # which follows links, and shares the index
    tiny.photo(2).save(folder / "scan.tif")
    tiny.photo(3).save(folder / HOSTILE)
    shutil.copy(Path(__file__).parent / "files/rotated.heic", folder)
    with served(detector, folder) as client:
        found = {result["name"]: result["id"] for result in results(client)}
        assert "link.png" not in found
        for name in ("scan.tif", "rotated.heic"):
            picture = client.get(f"/library/media/{found[name]}/large").content
            assert Image.open(io.BytesIO(picture)).format == "JPEG"
        for name in ("1", "0.png", "..%2Foutside.png", "9" * 30, found["0.png"] + "0"):
            assert client.get(f"/library/media/{name}/small").status_code == 404
        assert client.get(f"/library/media/{found['0.png']}/video").status_code == 404
        for header in ({"sec-fetch-site": "cross-site"}, {"origin": "http://other.example"}):
            for path in ("status", f"media/{found['0.png']}/small"):
                assert client.get(f"/library/{path}", headers=header).status_code == 403
        table = client.get("/library/results.csv", params={"phrase": "glowing"}).content
        rows = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
        assert [row["file"] for row in rows] == [n.replace("=", "'=", 1) for n in found]


def test_an_empty_folder_is_said_to_be_empty(detector, folder):
    (empty := folder / "empty").mkdir()
    with served(detector, empty) as client:
        assert "holds no images" in until(client, "status", lambda s: s["notes"])["notes"][0]
        assert client.get("/library/search?phrase=waving").json() == {"results": [], "pending": 0}


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 2}', "newer hoikit"), ("x", "no file of")]
)
def test_a_file_that_is_not_understood_is_never_replaced(folder, tmp_path, text, cause):
    (tmp_path / "marks.json").write_text(text)
    with pytest.raises(HoikitError, match=cause):
        Marks(folder, tmp_path / "marks.json")


def test_a_kill_while_it_indexes_and_teaches_loses_no_mark(detector, trained, folder):
    with served(detector, folder) as client:
        found = results(client)
    for number in range(10, 300):
        tiny.lit(number).save(folder / f"{number}.png")
    words = [
        sys.executable,
        "-m",
        "hoikit",
        "serve",
        folder,
        "--port",
        "0",
        "--model",
        trained("duet"),
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            client = httpx.Client(base_url=server.stderr.readline().split()[-1], trust_env=False)
            for result in found:
                mark(client, result, is_light(result)).raise_for_status()
            with pytest.raises(httpx.TimeoutException):
                client.post("/library/teach", timeout=httpx.Timeout(5, read=0.01))
        finally:
            server.kill()
    stored = json.loads(Marks(folder).path.read_text())
    assert stored["format"] == 1 and len(stored["history"]) == 10
    with served(detector, folder) as client:
        until(client, "status", lambda state: state["scanned"])
        assert client.post("/library/teach").json() == {"used": 10, "unused": 0}


def test_the_page_by_keyboard_and_mouse(detector, folder, tmp_path):
    tiny.photo(3).save(folder / HOSTILE)
    tiny.video(folder / "old.avi", "mpeg4")
    with served(detector, folder) as client, browsing(client.base_url) as page:
        results(client)
        expect(page.locator("#coverage")).to_have_text("12 files · 14 of 14 looked at closely")
        page.keyboard.type("glowing\n")
        expect(page.locator("#grid svg .person")).to_have_count(12)
        expect(page.locator("#grid")).to_contain_text(HOSTILE)
        for key in ("ArrowDown", "y", "n", "y"):
            page.keyboard.press(key)
        expect(page.locator("#grid [aria-pressed=true]")).to_have_count(3)
        page.keyboard.press("u")
        expect(page.locator("#grid [aria-pressed=true]")).to_have_count(2)
        page.locator("#grid .wrong").last.click()
        expect(page.locator("#teach")).to_have_text("Teach (3)")
        page.keyboard.press("t")
        expect(page.locator("#status")).to_have_text("Taught from 3 marks")

        page.locator("#grid .picture:has(.time)").click()
        page.wait_for_function("() => document.querySelector('video').videoWidth === 96")
        assert page.locator("video").get_attribute("src").startswith("blob:")
        page.keyboard.press("Escape")
        expect(page.locator("#grid .picture:has(.time)")).to_be_focused()

        page.set_viewport_size({"width": 390, "height": 800})
        page.reload()
        expect(page.locator("#grid [aria-pressed=true]")).to_have_count(3)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 390
        page.click("#saving summary")
        with page.expect_download() as download:
            page.click("#save-results")
        assert download.value.suggested_filename == "glowing.csv"
        page.fill("#phrase", "dog riding a <b>horse</b>")
        page.keyboard.press("Enter")
        expect(page.locator("#status.failed")).to_contain_text("<b>horse</b>")
