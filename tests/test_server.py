"""The real server, on loopback."""

import io
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import tiny
from playwright.sync_api import expect
from serving import HOSTILE, browsing, serving

import hoikit
from hoikit import HoikitError
from hoikit.server import listen


@pytest.fixture(scope="module")
def detector(trained):
    return hoikit.load(trained("duet"), threshold=0)


@pytest.fixture(scope="module")
def client(detector):
    with serving(detector) as client:
        yield client


def png(seed):
    tiny.photo(seed).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_every_client_gets_its_own_result(client, detector):
    def ask(seed):
        data = {"phrase": ["hold cup", "ride horse"][: 1 + seed % 2]}
        scene = detector.detect(tiny.photo(seed), phrases=data["phrase"])
        scene.image = f"{seed}{HOSTILE}"
        answer = client.post("/detect", files={"image": (scene.image, png(seed))}, data=data)
        return answer.content == msgspec.json.encode(scene), answer.headers["content-type"]

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(ask, range(32))) == {(True, "application/json")}


@pytest.mark.parametrize(
    ("content", "data", "status", "cause"),
    [
        (bytes(2_000_000), {}, 413, "limit of 1 MB"),
        (png(0)[:150], {}, 422, "a.png: .*truncated"),
        (b"text", {}, 422, "a.png: not an image"),
        (b"", {}, 422, "empty"),
        (png(0), {"phrase": "dog riding a horse"}, 422, "about a dog"),
        (png(0), {"phrase": ["hold cup"] * 101}, 422, "at most 100"),
        (png(0), {"phrases": "hold cup"}, 422, "unknown field 'phrases'"),
        (png(0), {"phrase": "x" * 201}, 422, "longer than 200"),
        (png(0), {"threshold": "nan"}, 422, "threshold"),
    ],
    ids=range(9),
)
def test_a_bad_upload_is_told_why(client, content, data, status, cause):
    answer = client.post("/detect", files={"image": ("a.png", content)}, data=data)
    assert answer.status_code == status and re.search(cause, answer.text)


def test_an_upload_of_unstated_length_is_limited(client):
    start = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    body = iter([start, *[bytes(100_000)] * 12])
    assert client.post("/detect", content=body, headers=headers).status_code == 413


def test_a_path_is_never_opened_and_other_sites_are_refused(client, tmp_path):
    (path := tmp_path / "a.png").write_bytes(png(0))
    assert client.post("/detect", data={"image": str(path)}).status_code == 422
    assert client.post("/detect", files={"image": (str(path), b"")}).status_code == 422
    for header in ({"host": "other.example"}, {"origin": "http://other.example"}):
        assert client.post("/detect", files={"image": png(0)}, headers=header).status_code == 403


def test_overload_is_refused_while_health_answers(detector, monkeypatch):
    started, release, detect = threading.Event(), threading.Event(), detector.detect

    def slow(*arguments, **options):
        started.set()
        release.wait(60)
        return detect(*arguments, **options)

    monkeypatch.setattr(detector, "detect", slow)
    with serving(detector, max_queue=1) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/detect", files={"image": png(0)})
        started.wait(60)
        second, health = client.post("/detect", files={"image": png(0)}), client.get("/health")
        release.set()
        assert [r.status_code for r in (first.result(), second, health)] == [200, 503, 200]


def test_the_schema_describes_the_scene_and_a_busy_port_is_named(client):
    schema = client.get("/openapi.json").json()
    assert "interactions" in schema["components"]["schemas"]["Scene"]["properties"]
    assert "Scene" in json.dumps(schema["paths"]["/detect"]) and client.get("/docs").is_success
    with pytest.raises(HoikitError, match="is in use"):
        listen("127.0.0.1", client.base_url.port)


def test_running_out_of_memory_is_the_servers_fault(client, monkeypatch):
    def exhausted(_):
        raise MemoryError

    monkeypatch.setattr("hoikit.media._to_rgb", exhausted)
    answer = client.post("/detect", files={"image": png(0)})
    assert answer.status_code == 503 and "out of memory" in answer.text


def test_the_page(client, tmp_path):
    with browsing(client.base_url) as page:
        expect(page.get_by_role("slider", name="Threshold")).to_have_value("0.01")
        place = page.locator("#run").bounding_box()
        script = """([bytes, names]) => {
            const data = new DataTransfer();
            for (const name of names) data.items.add(new File([new Uint8Array(bytes)], name));
            return data;
        }"""
        dropped = page.evaluate_handle(script, [list(png(1)), [HOSTILE]])
        page.dispatch_event("#stage", "drop", {"dataTransfer": dropped})
        expect(page.locator("#status")).to_contain_text(f"in {HOSTILE}")
        assert page.locator("#run").bounding_box() == place
        assert page.locator("#photo").bounding_box()["width"] > 500
        page.locator("#found li").first.hover()
        expect(page.locator("#overlay g.lit")).to_have_count(1)

        page.fill("#phrases", "holding a cup\ndog riding a <b>bold</b>")
        dropped = page.evaluate_handle(script, [list(png(1)), ["one.png", "two.png"]])
        page.dispatch_event("#stage", "drop", {"dataTransfer": dropped})
        page.click("#next")
        expect(page.locator("#status")).to_contain_text("in two.png, for “holding a cup”.")
        expect(page.locator("#refused")).to_contain_text("<b>bold</b>")
        expect(page.locator("#found")).not_to_contain_text("horse")
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(tmp_path / download.value.suggested_filename)
        (scene,) = hoikit.read_scenes(tmp_path / "two.jsonl")
        assert len(scene.interactions) == page.locator("#found p").count()
        page.fill("#threshold", "1")
        expect(page.locator("#found li")).to_have_count(0)
        assert page.locator("img, #status *, #refused *").count() == 1

        (tmp_path / "same.png").write_bytes(png(2))
        for words, fail in {
            "status 500": lambda route: route.fulfill(status=500, body="<html>"),
            "does not answer": lambda route: route.abort(),
        }.items():
            page.route("**/detect", fail)
            page.set_input_files("#file", tmp_path / "same.png")
            expect(page.locator("#status.failed")).to_contain_text(words)

        page.unroute("**/detect")
        page.goto(f"{client.base_url}/docs")
        page.set_input_files("input[name=image]", tmp_path / "same.png")
        page.get_by_role("button", name="Send").first.click()
        expect(page.locator("pre").first).to_contain_text('"image":"same.png"')
