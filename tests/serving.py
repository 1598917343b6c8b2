"""The real server on loopback, and a real browser."""

import os
import shutil
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from hoikit.server import listen
from hoikit.server.app import create_app

HOSTILE = "=<img src=x onerror=alert(1)>.png"


@contextmanager
def serving(detector, max_queue=32, library=None):
    app = create_app(detector, max_upload_mb=1, max_queue=max_queue, library=library)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def browsing(address):
    """A page, which must raise no error and load nothing from elsewhere."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := os.environ.get("HOIKIT_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("no Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(str(address))
        yield page
        assert not problems and all(url.startswith((str(address), "data:")) for url in requests)
