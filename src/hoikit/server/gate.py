"""What a request must pass before its body is read, and while it is."""

import asyncio
import ipaddress
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_SECONDS = 120  # or a stalled client would hold its place in the queue for ever
FORM_BYTES = 1 << 16  # allowed for the other fields, beside the photo


class Gate:
    def __init__(self, app: ASGIApp, max_upload_mb: float, max_queue: int, local: bool) -> None:
        self.app, self.max_queue, self.local, self.queued = app, max_queue, local, 0
        self.max_bytes = max_upload_mb * 1e6 + FORM_BYTES
        self.too_large = HTTPException(413, f"the upload is over the limit of {max_upload_mb:g} MB")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        posted = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), posted):
            response = JSONResponse(
                {"detail": refusal.detail}, refusal.status_code, refusal.headers
            )
            return await response(scope, receive, send)
        self.queued += posted
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self.queued -= posted

    def _refusal(self, headers: Headers, posted: bool) -> HTTPException | None:
        host = headers.get("host", "")
        # Any web page that the user visits can send to loopback, under its own name or by a form.
        if self.local and not _is_loopback(host):
            return HTTPException(
                403, "this server answers only to localhost and loopback addresses"
            )
        # A browser says whether the page is ours, which holds behind a proxy that rewrites Host.
        ours = headers.get("sec-fetch-site") == "same-origin"
        if posted and not ours and headers.get("origin", f"://{host}").partition("://")[2] != host:
            return HTTPException(403, "pages from other sites may not use this server")
        if int(headers.get("content-length", 0)) > self.max_bytes:
            return self.too_large
        if posted and self.queued >= self.max_queue:
            return HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        return None

    def _limited(self, receive: Receive) -> Receive:
        received, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload took over {UPLOAD_SECONDS} s") from None
            received += len(message.get("body", b""))
            if received > self.max_bytes:  # a chunked upload states no length
                raise HTTPException(413, self.too_large.detail)
            return message

        return limited


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
