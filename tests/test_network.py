"""hoikit talks to the model hub, here a mock on loopback, and to nothing else."""

import errno
import hashlib
import json
import os
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiny

from hoikit import HoikitError, pretrained

COMMIT = "1" * 40

# Loaded by every Python process of the run. It records each look-up and connection, and stops those
# that would leave loopback before they happen.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        place = arguments[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        place = arguments[:2]
    elif event == "exec" and "openvino_telemetry" in getattr(arguments[0], "co_filename", ""):
        place = ("openvino_telemetry",)
    else:
        return
    with open(os.environ["CONTACTS"], "a") as log:
        print(*place, sep=":", file=log)
    if place[0] != "127.0.0.1":
        raise OSError("stopped by the test")

sys.addaudithook(watch)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        parts = self.path.split("/")
        path = self.server.repositories.get("/".join(parts[1:3]), self.server.nowhere) / parts[-1]
        if isinstance(self.server.fault, int):
            return self.send_error(self.server.fault)
        if self.server.fault == "missing" or not path.is_file():
            return self.send_error(404)
        body = path.read_bytes()
        self.send_response(200)
        if self.server.fault == "login page":
            body = b"<html>Please sign in</html>"
        else:
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        if self.server.fault == "cut off" and self.command == "GET":
            body = body[:-10]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny_detr, tiny_siglip, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories = {"mock/detr": tiny_detr, "mock/siglip": tiny_siglip}
        server.fault, server.nowhere = None, tmp_path / "nowhere"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def detect(cli, hub, trained, tmp_path):
    """Detect as a new user would, with empty caches. Returns the result and who was contacted."""
    model = shutil.copytree(trained("duet"), tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    config["features"]["detector"]["source"] = f"mock/detr@{COMMIT}"
    config["features"]["encoder"] = f"mock/siglip@{COMMIT}"
    (model / "config.json").write_text(json.dumps(config))
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    (tmp_path / "home").mkdir()
    tiny.photo(0).save(tmp_path / "photo.jpg")
    contacts = tmp_path / "contacts"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(tmp_path),
        "CONTACTS": str(contacts),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
    }

    def run():
        contacts.write_text("")
        result = cli("detect", tmp_path / "photo.jpg", "--model", model, env=environment)
        return result, set(contacts.read_text().split())

    return run


def test_a_cold_run_contacts_only_the_hub_and_a_warm_run_nobody(detect, hub, tmp_path):
    cold, contacted = detect()
    assert cold.returncode == 0, cold.stderr
    assert contacted == {f"127.0.0.1:{hub.server_port}"}
    assert [path.name for path in (tmp_path / "home").iterdir()] == [".cache"]
    warm, contacted = detect()
    assert (warm.stdout, contacted) == (cold.stdout, set())


@pytest.mark.parametrize("fault", ["missing", "login page", "cut off"])
def test_a_failed_download_is_one_line(detect, hub, fault):
    hub.fault = fault
    result, _ = detect()
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert "mock/detr" in result.stderr and "could not be downloaded" in result.stderr


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (404, "no such model"),
        (401, "no such model, or no permission"),
        (403, "no permission;"),
        ("closed", "no network"),
        ("full", "No space left"),
    ],
)
def test_a_hub_error_keeps_its_cause(hub, fault, cause, tmp_path, monkeypatch):
    import huggingface_hub

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    hub.fault, endpoint = fault, f"http://127.0.0.1:{hub.server_port}"
    if fault == "closed":
        hub.shutdown(), hub.server_close()
    if fault == "full":
        monkeypatch.setattr("huggingface_hub.file_download.http_get", full)
    download = partial(huggingface_hub.hf_hub_download, endpoint=endpoint, cache_dir=tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    with pytest.raises(HoikitError, match=f"mock/detr: .*{cause}"):
        pretrained.fetch("mock/detr", "config.json")
